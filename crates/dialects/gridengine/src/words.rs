//! The command line of a command that acts on what it names, such as `qdel`, as text. Its order is kept.

use std::ffi::{OsStr, OsString};

use anyhow::Result;
use bstr::BStr;

use crate::options::notation;
use crate::scanner::{Item, scan};
use crate::usage::{Flag, HELP};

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
    let text = |word: &'a OsStr| notation::text(BStr::new(word.as_encoded_bytes()));
    let mut words = Vec::new();
    for item in scan(arguments, flags)? {
        words.push(match item {
            Item::Flag(flag, operands) => Word::Flag(flag.name, text(operands.first().copied().unwrap_or_default())?),
            Item::Operand(word) => Word::Operand(text(word)?),
        });
    }
    Ok(words)
}
