//! Splits the words of a command that acts on what it names, such as `qdel`. Their order matters, and is kept.

use std::ffi::OsString;

use anyhow::Result;
use bstr::BStr;

use crate::options::notation;
use crate::usage::{self, Flag, HELP};

/// A word of a command line whose flags take at most one operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Word<'a> {
    /// A flag's name, and its operand or nothing.
    Flag(&'static str, &'a str),
    Operand(&'a str),
}

pub fn wants_help(words: &[Word]) -> bool {
    words.contains(&Word::Flag(HELP.name, ""))
}

pub fn split<'a>(arguments: &'a [OsString], flags: &[Flag]) -> Result<Vec<Word<'a>>> {
    let mut rest = arguments.iter().map(|word| notation::text(BStr::new(word.as_encoded_bytes())));
    let mut words = Vec::new();
    while let Some(word) = rest.next().transpose()? {
        let word = if word == "--help" { HELP.name } else { word };
        words.push(match flags.iter().find(|flag| flag.name == word) {
            Some(flag) if flag.operand.is_empty() => Word::Flag(flag.name, ""),
            Some(flag) => Word::Flag(flag.name, rest.next().ok_or_else(|| usage::missing_operand(flag))??),
            None if word.starts_with('-') => return Err(usage::unknown_flag(word, flags)),
            None => Word::Operand(word),
        });
    }
    Ok(words)
}
