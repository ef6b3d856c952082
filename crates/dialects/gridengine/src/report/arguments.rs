//! Splits a reporting command's words into flags and their operands.
//!
//! A flag's help text says what it takes: an operand in brackets may be left out, and one with `,...` is a list,
//! whose members may also be separate words.

use std::ffi::{OsStr, OsString};

use anyhow::{Context, Result, bail};
use model::{Name, NameValue};

use crate::usage::{self, Flag, HELP};
use crate::users::own_name;

pub const XML: Flag = Flag::new("-xml", "", "print XML");
pub const JSON: Flag = Flag::new("--json", "", "print JSON");

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub flag: &'static str,
    pub operand: Option<OsString>,
}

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
    let is_operand = |word: &&OsString| !word.as_encoded_bytes().starts_with(b"-");
    let (mut words, mut arguments, mut loose) = (words.iter().peekable(), Vec::new(), Vec::new());
    while let Some(word) = words.next() {
        let typed = word.to_string_lossy();
        if is_operand(&word) {
            loose.push(typed.into_owned());
            continue;
        }
        let name = match &*typed {
            "--help" => HELP.name,
            "-json" => JSON.name,
            other => other,
        };
        let flag = flags.iter().find(|flag| flag.name == name).ok_or_else(|| usage::unknown_flag(&typed, flags))?;
        let mut operand = match flag.operand {
            "" => None,
            optional if optional.starts_with('[') => words.next_if(is_operand).cloned(),
            _ => {
                let word = words.next_if(|word| is_operand(word) || *word == "-");
                Some(word.ok_or_else(|| usage::missing_operand(flag))?.clone())
            }
        };
        if let Some(list) = operand.as_mut().filter(|_| flag.operand.contains(",...")) {
            while let Some(more) = words.next_if(is_operand) {
                list.extend([OsStr::new(","), more]);
            }
        }
        let argument = Argument { flag: flag.name, operand };
        argument.refuse_if_empty()?;
        arguments.push(argument);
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
