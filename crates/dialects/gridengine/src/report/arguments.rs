//! A reporting command's options, and the forms of their operands. A list's members may also be separate words.

use std::ffi::{OsStr, OsString};

use anyhow::{Context, Result, bail};
use model::{Name, NameValue};

use crate::scanner::{Item, scan};
use crate::usage::{Flag, HELP};
use crate::users::own_name;

pub const XML: Flag = Flag::switch("-xml", "print XML");
pub const JSON: Flag = Flag::switch("--json", "print JSON");

/// A flag as it was given, with the members of a list joined by commas.
#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub flag: &'static str,
    pub operand: Option<OsString>,
}

/// The form of a report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Text,
    Xml,
    Json,
}

/// Refuses any word that belongs to no flag.
pub fn parse(words: &[OsString], flags: &'static [Flag]) -> Result<Vec<Argument>> {
    let (arguments, loose) = parse_with_loose_words(words, flags)?;
    match loose.first() {
        Some(word) => bail!("\"{word}\" belongs to no option; -help lists the options"),
        None => Ok(arguments),
    }
}

pub fn parse_with_loose_words(words: &[OsString], flags: &'static [Flag]) -> Result<(Vec<Argument>, Vec<String>)> {
    let mut arguments = Vec::new();
    let mut loose = Vec::new();
    for item in scan(words, flags)? {
        match item {
            Item::Operand(word) => loose.push(word.to_string_lossy().into_owned()),
            Item::Flag(flag, operands) => {
                let operand = if operands.is_empty() { None } else { Some(operands.join(OsStr::new(","))) };
                let argument = Argument { flag: flag.name, operand };
                argument.refuse_if_empty()?;
                arguments.push(argument);
            }
        }
    }
    Ok((arguments, loose))
}

pub fn wants_help(arguments: &[Argument]) -> bool {
    arguments.iter().any(|argument| argument.flag == HELP.name)
}

impl Argument {
    /// An empty operand is most often a variable that was not set. Taken for none, it would pick everything.
    fn refuse_if_empty(&self) -> Result<()> {
        let Some(text) = self.name() else { return Ok(()) };
        if text.chars().all(|c| c == ',' || c.is_whitespace()) {
            bail!("{}: the value is empty", self.flag);
        }
        match self.list().iter().find(|request| self.flag == "-l" && request.ends_with('=')) {
            Some(request) => bail!("-l: \"{request}\" is not of the form resource=value"),
            None => Ok(()),
        }
    }

    pub fn name(&self) -> Option<Name> {
        self.operand.as_ref().map(|operand| operand.to_string_lossy().into())
    }

    pub fn text(&self) -> Name {
        self.name().unwrap_or_default()
    }

    pub fn list(&self) -> Vec<Name> {
        self.text()
            .split(|c: char| c == ',' || c.is_whitespace())
            .filter(|member| !member.is_empty())
            .map(Name::from)
            .collect()
    }

    /// A resource without a value is asked to be true.
    pub fn requests(&self) -> Vec<NameValue> {
        let request = |text: &Name| {
            let (name, value) = text.split_once('=').unwrap_or((text, "true"));
            NameValue::new(name, value)
        };
        self.list().iter().map(request).collect()
    }

    /// Users, with `$user` for the caller. Galaxy's quotes around `*` arrive as part of the word.
    pub fn users(&self) -> Result<Vec<Name>> {
        let user = |name: &Name| if name == "$user" { own_name() } else { Ok(name.trim_matches('"').into()) };
        self.list().iter().map(user).collect()
    }

    pub fn number<T: std::str::FromStr>(&self) -> Result<Option<T>> {
        let parse = |text: Name| text.parse().ok().with_context(|| format!("{}: \"{text}\" is no number", self.flag));
        self.name().map(parse).transpose()
    }

    /// Single letters, each of which must be in `known`.
    pub fn letters(&self, known: &str) -> Result<String> {
        let letters = self.text().replace([',', '|'], "");
        match letters.chars().find(|letter| !known.contains(*letter)) {
            Some(letter) => bail!("{}: \"{letter}\" is none of the letters {known}", self.flag),
            None => Ok(letters),
        }
    }
}
