//! What each command accepts, and the mistakes on its command line in Torque's words.

use std::ffi::OsString;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;

use bstr::ByteSlice;
use frontend::flag::{Flag, Operand};
use frontend::getopt::{self, Order};
use model::Bytes;

use crate::fault::Fault;

/// Whether it has nothing but what separates names.
pub(crate) fn is_blank(word: &[u8]) -> bool {
    word.iter().all(|byte| byte.is_ascii_whitespace() || b",:+".contains(byte))
}

/// What a command accepts. Its man page and its completions are made from this too.
#[derive(Debug)]
pub struct Syntax {
    /// From the command's name on.
    pub usage: &'static str,
    pub flags: &'static [Flag],
    /// The letters that the original has and Gridmill does not.
    pub(crate) refused: &'static str,
    pub(crate) operands: Operands,
    /// The exit status of a mistake.
    pub(crate) status: u8,
}

/// How many operands a command takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operands {
    None,
    AtMostOne,
    One,
    OneOrMore,
    Any,
    /// A program and its own arguments, among which there are no flags of ours.
    Command,
}

/// A command line that has been read.
#[derive(Debug)]
pub struct Arguments {
    syntax: &'static Syntax,
    /// In the order given. A flag that takes no value has an empty one.
    pub options: Vec<(char, Bytes)>,
    pub operands: Vec<Bytes>,
}

impl Syntax {
    pub(crate) fn mistake(&self, problem: impl Display) -> Fault {
        Fault::new(self.status, format_args!("{problem}\nusage: {}", self.usage))
    }

    pub(crate) fn read(&'static self, arguments: &[OsString]) -> Result<Arguments, Fault> {
        let line = self.split(words(arguments)).map_err(|problem| self.mistake(problem))?;
        for (letter, value) in &line.options {
            if is_blank(value) && self.flag(*letter).is_some_and(|flag| flag.takes == [Operand::Name]) {
                return Err(self.mistake(format_args!("option -{letter} needs a value, and this one is empty")));
            }
        }
        match (self.operands, &line.operands[..]) {
            (Operands::AtMostOne | Operands::One, [only]) if is_blank(only) => {
                Err(self.mistake("the operand is empty"))
            }
            (Operands::One | Operands::OneOrMore, []) => Err(self.mistake("nothing is named")),
            (Operands::Command, []) => Err(self.mistake("no program is named")),
            (Operands::None, [extra, ..]) | (Operands::AtMostOne | Operands::One, [_, extra, ..]) => {
                Err(self.mistake(format_args!("\"{extra}\" is one operand too many")))
            }
            _ => Ok(line),
        }
    }

    /// Tells options from operands, however many of those there are.
    pub(crate) fn split(&'static self, words: Vec<Bytes>) -> Result<Arguments, String> {
        let order = if self.operands == Operands::Command { Order::OptionsFirst } else { Order::Anywhere };
        let line = getopt::split(words, self.flags, order).map_err(|error| match &error {
            getopt::Error::Unknown(name) if letter_of(name).is_some_and(|letter| self.refused.contains(letter)) => {
                format!("option {name} is not supported")
            }
            _ => error.to_string(),
        })?;
        let options = line.options.into_iter().filter_map(|(flag, value)| Some((letter_of(flag.name)?, value)));
        Ok(Arguments { syntax: self, options: options.collect(), operands: line.operands })
    }

    fn flag(&self, letter: char) -> Option<&Flag> {
        self.flags.iter().find(|flag| letter_of(flag.name) == Some(letter))
    }
}

/// Each of Torque's flags is one letter.
fn letter_of(name: &str) -> Option<char> {
    name.strip_prefix('-')?.parse().ok()
}

pub(crate) fn words(arguments: &[OsString]) -> Vec<Bytes> {
    arguments.iter().map(|word| word.as_bytes().into()).collect()
}

impl Arguments {
    pub(crate) fn has(&self, flag: char) -> bool {
        self.options.iter().any(|(given, _)| *given == flag)
    }

    pub(crate) fn has_any(&self, flags: &str) -> bool {
        flags.chars().any(|flag| self.has(flag))
    }

    /// Which was given, of flags that exclude each other.
    pub(crate) fn choice(&self, flags: &str) -> Result<Option<char>, Fault> {
        let mut given = flags.chars().filter(|&flag| self.has(flag));
        match (given.next(), given.next()) {
            (Some(one), Some(other)) => Err(self.mistake(format_args!("conflicting options -{one} and -{other}"))),
            (only, _) => Ok(only),
        }
    }

    /// The last that was given.
    pub(crate) fn value(&self, flag: char) -> Option<String> {
        self.options.iter().rfind(|(given, _)| *given == flag).map(|(_, value)| value.to_str_lossy().into())
    }

    /// A value that `read` rejects is a mistake.
    pub(crate) fn parsed<T>(
        &self,
        flag: char,
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, Fault> {
        self.value(flag).map(|text| read(&text).map_err(|problem| self.mistake(problem))).transpose()
    }

    pub(crate) fn number<T: FromStr>(&self, flag: char) -> Result<Option<T>, Fault> {
        self.parsed(flag, |text| text.parse().map_err(|_| format!("-{flag} {text} is not a count")))
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.operands.iter().map(|word| word.to_str_lossy().into()).collect()
    }

    /// The first operand, or the empty string.
    pub(crate) fn name(&self) -> String {
        self.names().into_iter().next().unwrap_or_default()
    }

    pub(crate) fn mistake(&self, problem: impl Display) -> Fault {
        self.syntax.mistake(problem)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::request::options::SYNTAX;

    #[test]
    fn flags_are_joined_glued_and_may_follow_operands() {
        let split = |line: &str| SYNTAX.split(line.split(' ').map(Bytes::from).collect());
        let read = split("-hVlnodes=2 job.pbs -N x -- -h").unwrap();
        assert_eq!(
            read.options,
            [('h', ""), ('V', ""), ('l', "nodes=2"), ('N', "x")].map(|(it, text)| (it, text.into()))
        );
        assert_eq!(read.names(), ["job.pbs", "-h"]);
        assert_eq!(split("-N").unwrap_err(), "option -N needs a value");
        assert_eq!(split("-h:").unwrap_err(), "unknown option -:");
        assert_eq!(split("-hX").unwrap_err(), "option -X is not supported");
    }

    #[test]
    fn every_flag_that_a_usage_line_offers_is_declared() {
        for command in crate::COMMANDS {
            let flags = (command.help.flags)();
            for offered in command.help.synopsis.split([' ', '\n', '[', ']']).filter(|word| word.starts_with('-')) {
                assert!(flags.iter().any(|flag| flag.name == offered), "{} {offered}", command.name);
            }
            assert!(flags.iter().all(|flag| letter_of(flag.name).is_some()), "{}", command.name);
        }
    }
}
