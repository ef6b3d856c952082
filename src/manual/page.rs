//! What a dialect's command says of its own use, and its man page.

use anyhow::Context;
use clap_mangen::roff::{Roff, bold, italic, roman};
use model::job::DialectName;
use torque::arguments::{Flag, Syntax};

pub struct Page {
    pub name: &'static str,
    synopsis: String,
    pub options: Vec<Entry>,
}

#[derive(Debug, PartialEq)]
pub struct Entry {
    /// With its dash.
    pub flag: String,
    pub operand: String,

    pub meaning: String,
}

impl Page {
    pub fn all(dialect: DialectName) -> anyhow::Result<Vec<Self>> {
        let helped = |&(name, main): &(&'static str, gridengine::Main)| {
            let mut help = Vec::new();
            main(&["-help".into()], &mut help)?;
            Self::of_help(name, &String::from_utf8(help)?).with_context(|| format!("cannot read {name} -help"))
        };
        match dialect {
            DialectName::FIRST => gridengine::COMMANDS.iter().map(helped).collect(),
            _ => Ok(torque::SYNTAXES.iter().map(|(name, syntax)| Self::of_syntax(name, syntax)).collect()),
        }
    }

    fn of_help(name: &'static str, help: &str) -> Option<Self> {
        let mut lines = help.lines().skip(1);
        let synopsis = lines.next()?.strip_prefix("usage: ")?.into();
        let entry = |line: &str| {
            let (form, meaning) = bracketed(line.trim_start().strip_prefix('[')?)?;
            let (flag, operand) = form.split_once(' ').unwrap_or((form, ""));
            Some(Entry { flag: flag.into(), operand: operand.into(), meaning: meaning.trim().into() })
        };
        Some(Self { name, synopsis, options: lines.map(entry).collect::<Option<_>>()? })
    }

    fn of_syntax(name: &'static str, syntax: &Syntax) -> Self {
        let entry = |flag: &Flag| Entry {
            flag: format!("-{}", flag.letter),
            operand: flag.value.into(),
            meaning: flag.meaning.into(),
        };
        Self { name, synopsis: syntax.usage.into(), options: syntax.flags.iter().map(entry).collect() }
    }

    pub fn roff(&self, dialect: DialectName) -> String {
        let (origin, env, document) = match dialect {
            DialectName::FIRST => ("Grid Engine", "gridmill env", "compatibility.md"),
            _ => ("Torque or Maui", "gridmill env --torque", "torque.md"),
        };
        let mut page = Roff::new();
        page.control("TH", [&self.name.to_uppercase(), "1", "\"\"", &format!("Gridmill {}", wire::VERSION)]);
        page.control("SH", ["NAME"]).text([roman(format!("{} - Gridmill's version of a {origin} command", self.name))]);
        page.control("SH", ["SYNOPSIS"]);
        for line in self.synopsis.lines().map(str::trim) {
            if line.starts_with(self.name) {
                page.control("br", []);
            }
            page.text([roman(line)]);
        }
        page.control("SH", ["DESCRIPTION"]).text([
            bold(format!("eval \"$({env})\"")),
            roman(format!(" puts this command on PATH. What it does, and where that differs from {origin}, is in ")),
            italic(format!("share/doc/gridmill/{document}")),
            roman(" under /usr or /usr/local."),
        ]);
        if !self.options.is_empty() {
            page.control("SH", ["OPTIONS"]);
            for Entry { flag, operand, meaning } in &self.options {
                page.control("TP", []).text([bold(flag), roman(" "), italic(operand)]).text([roman(meaning)]);
            }
        }
        page.control("SH", ["SEE ALSO"]).text([bold("gridmill"), roman("(1)")]).render()
    }
}

/// What lies before and after the bracket that closes an open one.
fn bracketed(text: &str) -> Option<(&str, &str)> {
    let mut depth = 1;
    let end = text.find(|letter| {
        depth += i32::from(letter == '[') - i32::from(letter == ']');
        depth == 0
    })?;
    Some((&text[..end], &text[end + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn option(dialect: DialectName, command: &str, flag: &str) -> Option<Entry> {
        let page = Page::all(dialect).unwrap().into_iter().find(|page| page.name == command).unwrap();
        page.options.into_iter().find(|option| option.flag == flag)
    }

    #[test]
    fn every_commands_help_is_read_with_its_nested_brackets() {
        let start = option(DialectName::FIRST, "qsub", "-a").unwrap();
        assert_eq!([start.operand, start.meaning], ["[[CC]YY]MMDDhhmm[.SS]", "start no earlier than this"]);
    }

    #[test]
    fn every_option_is_described_in_words_that_a_shell_can_quote() {
        for dialect in [DialectName::FIRST, DialectName::TORQUE] {
            for page in Page::all(dialect).unwrap() {
                assert_eq!(page.roff(dialect).matches(".TP\n").count(), page.options.len(), "{}", page.name);
                for Entry { flag, meaning, .. } in &page.options {
                    assert!(!meaning.is_empty() && !meaning.contains('\\'), "{} {flag}", page.name);
                }
            }
        }
    }

    #[test]
    fn torques_refused_letters_are_not_offered() {
        assert_eq!(option(DialectName::TORQUE, "qdel", "-W").unwrap().operand, "seconds");
        assert_eq!(option(DialectName::TORQUE, "qdel", "-p").unwrap().operand, "");
        assert_eq!(option(DialectName::TORQUE, "qdel", "-m"), None);
    }
}
