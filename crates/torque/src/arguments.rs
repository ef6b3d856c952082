//! Command lines as GNU getopt reads them: flags may be joined, glued to their values, and follow operands.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use model::Bytes;

use crate::fault::{Fault, USAGE_STATUS};

pub struct Syntax {
    /// A colon follows each letter that takes a value.
    pub letters: &'static str,
    /// From the command's name on.
    pub usage: &'static str,
    /// The exit status of a mistake.
    pub status: u8,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Arguments {
    /// In the order given. A flag that takes no value has an empty one.
    pub options: Vec<(char, Bytes)>,
    pub operands: Vec<Bytes>,
}

impl Syntax {
    pub const fn new(letters: &'static str, usage: &'static str) -> Self {
        Self { letters, usage, status: USAGE_STATUS }
    }

    /// For the commands whose mistakes give status 1.
    pub const fn plain(letters: &'static str, usage: &'static str) -> Self {
        Self { letters, usage, status: 1 }
    }

    pub fn mistake(&self, problem: impl std::fmt::Display) -> Fault {
        Fault::new(self.status, format_args!("{problem}\nusage: {}", self.usage))
    }

    pub fn read(&self, arguments: &[OsString]) -> Result<Arguments, Fault> {
        self.split(words(arguments), false).map_err(|problem| self.mistake(problem))
    }

    /// For a command that acts on its operands, and so needs one.
    pub fn read_with_operands(&self, arguments: &[OsString]) -> Result<Arguments, Fault> {
        let read = self.read(arguments)?;
        if read.operands.is_empty() { Err(self.mistake("nothing is named")) } else { Ok(read) }
    }

    /// With `options_first`, all that follows the first operand is operands.
    pub fn split(&self, words: Vec<Bytes>, options_first: bool) -> Result<Arguments, String> {
        let (mut read, mut words) = (Arguments::default(), words.into_iter());
        while let Some(word) = words.next() {
            let mut rest = match &word[..] {
                b"--" => break,
                [b'-', b'-', ..] => return Err(format!("unknown option {word}")),
                [b'-', flags @ ..] if !flags.is_empty() => flags,
                _ => {
                    read.operands.push(word);
                    if options_first { break } else { continue }
                }
            };
            while let [byte, tail @ ..] = rest {
                let flag = char::from(*byte);
                let at = self.letters.find(flag).filter(|_| flag != ':').ok_or(format!("unknown option -{flag}"))?;
                let value = match (self.letters[at + 1..].starts_with(':'), tail) {
                    (false, _) => Bytes::default(),
                    (true, []) => words.next().ok_or(format!("option -{flag} needs a value"))?,
                    (true, glued) => glued.into(),
                };
                rest = if value.is_empty() { tail } else { &[] };
                read.options.push((flag, value));
            }
        }
        read.operands.extend(words);
        Ok(read)
    }
}

pub fn words(arguments: &[OsString]) -> Vec<Bytes> {
    arguments.iter().map(|word| word.as_bytes().into()).collect()
}

impl Arguments {
    pub fn has(&self, flag: char) -> bool {
        self.options.iter().any(|(given, _)| *given == flag)
    }

    pub fn has_any(&self, flags: &str) -> bool {
        flags.chars().any(|flag| self.has(flag))
    }

    /// The last that was given.
    pub fn value(&self, flag: char) -> Option<String> {
        self.options.iter().rfind(|(given, _)| *given == flag).map(|(_, value)| value.to_str_lossy().into())
    }

    pub fn number<T: std::str::FromStr>(&self, flag: char, syntax: &Syntax) -> Result<Option<T>, Fault> {
        let read =
            |text: String| text.parse().map_err(|_| syntax.mistake(format_args!("-{flag} {text} is not a count")));
        self.value(flag).map(read).transpose()
    }

    pub fn names(&self) -> Vec<String> {
        self.operands.iter().map(|word| word.to_str_lossy().into()).collect()
    }

    /// Refuses by name the flags that the original has and Gridmill does not.
    pub fn refuse(&self, flags: &str, syntax: &Syntax) -> Result<(), Fault> {
        let given = flags.chars().find(|&flag| self.has(flag));
        given.map_or(Ok(()), |flag| Err(syntax.mistake(format_args!("option -{flag} is not supported"))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_joined_glued_and_may_follow_operands() {
        let split = |line: &str| Syntax::new("hVl:N:", "").split(line.split(' ').map(Bytes::from).collect(), false);
        let read = split("-hVlnodes=2 job.pbs -N x -- -h").unwrap();
        assert_eq!(
            read.options,
            [('h', ""), ('V', ""), ('l', "nodes=2"), ('N', "x")].map(|(it, text)| (it, text.into()))
        );
        assert_eq!(read.names(), ["job.pbs", "-h"]);
        assert_eq!(split("-N").unwrap_err(), "option -N needs a value");
        assert_eq!(split("-h:").unwrap_err(), "unknown option -:");
    }
}
