//! Grid Engine's command lines: a flag is a whole word with one dash, and may take several words after it.

use std::ffi::{OsStr, OsString};

use anyhow::Result;
use frontend::flag::{Flag, Operand};

use crate::usage::{self, HELP};

/// The words of a command line that are still to be read.
pub struct Scanner<'a> {
    rest: &'a [OsString],
}

/// A part of a command line.
pub enum Item<'a> {
    /// With the words that it took.
    Flag(Flag, Vec<&'a OsStr>),
    /// A word that belongs to no flag.
    Operand(&'a OsStr),
}

/// A dash alone stands for standard input.
pub fn is_flag(word: &OsStr) -> bool {
    matches!(word.as_encoded_bytes(), [b'-', _, ..])
}

/// Splits a whole command line, in its order.
pub fn scan<'a>(words: &'a [OsString], flags: &[Flag]) -> Result<Vec<Item<'a>>> {
    let mut scanner = Scanner::new(words);
    let mut items = Vec::new();
    while let Some(word) = scanner.next_word() {
        if !is_flag(word) {
            items.push(Item::Operand(word));
            continue;
        }
        let Some(flag) = flags.iter().find(|flag| is_spelled(flag, word)) else {
            return Err(usage::unknown_flag(&word.to_string_lossy(), flags));
        };
        items.push(Item::Flag(*flag, scanner.operands(flag)?));
    }
    Ok(items)
}

/// `-help` and `--json` may each have one dash or two.
pub fn is_spelled(flag: &Flag, word: &OsStr) -> bool {
    word == flag.name || (word == "--help" && flag.name == HELP.name) || (word == "-json" && flag.name == "--json")
}

impl<'a> Scanner<'a> {
    pub fn new(words: &'a [OsString]) -> Self {
        Self { rest: words }
    }

    pub fn next_word(&mut self) -> Option<&'a OsStr> {
        self.next_if(|_| true)
    }

    /// Takes all that is left, flags too.
    pub fn take_rest(&mut self) -> &'a [OsString] {
        std::mem::take(&mut self.rest)
    }

    /// Takes the words that belong to a flag that has just been read.
    pub fn operands(&mut self, flag: &Flag) -> Result<Vec<&'a OsStr>> {
        let missing = || usage::missing_operand(flag);
        let mut words = Vec::new();
        for operand in flag.takes {
            match operand {
                Operand::Any | Operand::YesOrNo => words.push(self.next_word().ok_or_else(missing)?),
                Operand::Required | Operand::Name => words.push(self.next_operand().ok_or_else(missing)?),
                Operand::Optional => words.extend(self.next_operand()),
                Operand::Keyword(keywords) => words.extend(self.next_if(|word| keywords.iter().any(|it| word == *it))),
                Operand::Rest => {
                    while let Some(word) = self.next_operand() {
                        words.push(word);
                    }
                }
            }
        }
        Ok(words)
    }

    fn next_operand(&mut self) -> Option<&'a OsStr> {
        self.next_if(|word| !is_flag(word))
    }

    fn next_if(&mut self, is_wanted: impl Fn(&OsStr) -> bool) -> Option<&'a OsStr> {
        let (first, rest) = self.rest.split_first()?;
        if !is_wanted(first) {
            return None;
        }
        self.rest = rest;
        Some(first)
    }
}

#[cfg(test)]
mod tests {
    use frontend::flag::Operand::{Any, Keyword, Optional, Required, Rest};

    use super::*;

    const FLAGS: &[Flag] = &[
        HELP,
        Flag::new("-p", &[Any], "[looks optional]", ""),
        Flag::new("-j", &[Optional], "job", ""),
        Flag::new("-u", &[Required, Rest], "user", ""),
        Flag::new("-b", &[Keyword(&["env"]), Any], "how", ""),
    ];

    fn read(line: &str) -> String {
        let words: Vec<OsString> = line.split(' ').map(OsString::from).collect();
        let show = |item: &Item| match item {
            Item::Flag(flag, words) => format!("{}({})", flag.name, words.join(OsStr::new(" ")).display()),
            Item::Operand(word) => word.display().to_string(),
        };
        match scan(&words, FLAGS) {
            Ok(items) => items.iter().map(show).collect::<Vec<_>>().join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn a_flag_takes_what_it_declares_whatever_its_help_says() {
        assert_eq!(read("-p -5 x -j -u a b --help -j -"), "-p(-5) x -j() -u(a b) -help() -j(-)");
        assert_eq!(read("-b env x -b y z"), "-b(env x) -b(y) z");
        assert_eq!(read("-u -j"), "option -u must be followed by user");
        assert_eq!(read("-p"), "option -p must be followed by [looks optional]");
    }
}
