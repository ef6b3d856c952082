//! Command lines as GNU getopt reads them: flags may be joined, glued to their values, and follow operands.

use std::ffi::OsString;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;

use bstr::ByteSlice;
use model::Bytes;

use crate::fault::Fault;

/// The kinds of value that pick something by name. An empty one, from a variable that was not set, would pick all or none.
const NAMING_VALUES: [&str; 10] =
    ["class", "classes", "feature", "features", "group", "groups", "node", "node[+node...]", "user", "users"];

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

#[derive(Debug)]
pub struct Flag {
    pub letter: char,
    /// What its value is called. Empty if it takes none.
    pub value: &'static str,
    pub meaning: &'static str,
}

pub(crate) const fn flag(letter: char, value: &'static str, meaning: &'static str) -> Flag {
    Flag { letter, value, meaning }
}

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
            if is_blank(value) && self.flag(*letter).is_ok_and(|flag| NAMING_VALUES.contains(&flag.value)) {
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
        let mut line = Arguments { syntax: self, options: Vec::new(), operands: Vec::new() };
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let mut letters = match &word[..] {
                b"--" => break,
                [b'-', b'-', ..] => return Err(format!("unknown option {word}")),
                [b'-', letters @ ..] if !letters.is_empty() => letters,
                _ => {
                    line.operands.push(word);
                    if self.operands == Operands::Command { break } else { continue }
                }
            };
            while let Some(&byte) = letters.split_off_first() {
                let letter = char::from(byte);
                let value = match self.flag(letter)?.value {
                    "" => Bytes::default(),
                    _ if letters.is_empty() => words.next().ok_or(format!("option -{letter} needs a value"))?,
                    _ => std::mem::take(&mut letters).into(),
                };
                line.options.push((letter, value));
            }
        }
        line.operands.extend(words);
        Ok(line)
    }

    fn flag(&self, letter: char) -> Result<&Flag, String> {
        match self.flags.iter().find(|flag| flag.letter == letter) {
            Some(flag) => Ok(flag),
            None if self.refused.contains(letter) => Err(format!("option -{letter} is not supported")),
            None => Err(format!("unknown option -{letter}")),
        }
    }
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
        for (name, syntax) in crate::SYNTAXES {
            for offered in syntax.usage.split([' ', '\n', '[', ']']).filter_map(|word| word.strip_prefix('-')) {
                assert!(syntax.flag(offered.parse().unwrap()).is_ok(), "{name} -{offered}");
            }
        }
    }
}
