//! A user's text: splitting it into words, and making it safe to show.
//!
//! A control code could drive the reader's terminal, and a newline forge a line.

use std::borrow::Cow;

use bstr::ByteSlice;

use crate::Bytes;

/// The rules by which a line is split into words. Under both, quotes group and nothing is expanded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quoting {
    /// Any white space separates, a backslash is an ordinary character, and a comment may start within a word.
    Plain,
    /// As a shell: ASCII's white space separates, a backslash protects the next character, and a comment starts a word.
    Shell,
}

/// A line that has been split.
#[derive(Debug, Default)]
pub struct Words {
    pub words: Vec<Bytes>,
    /// The quote that the last word lacks.
    pub unclosed_quote: Option<char>,
}

/// Splits a line at blanks, up to any `comment` character outside quotes.
pub fn split_words(line: &[u8], quoting: Quoting, comment: Option<char>) -> Words {
    let is_shell = quoting == Quoting::Shell;
    let is_blank = |c: char| if is_shell { c.is_ascii_whitespace() } else { c.is_whitespace() };
    let mut words = Vec::new();
    let mut word: Option<Bytes> = None;
    let mut quote = None;
    let mut characters = line.char_indices();
    while let Some((start, end, c)) = characters.next() {
        match (quote, c) {
            (Some(open), _) if open == c => quote = None,
            (None | Some('"'), '\\') if is_shell => {
                let (start, end, _) = characters.next().unwrap_or_default();
                word.get_or_insert_default().extend_from_slice(&line[start..end]);
            }
            (None, '"' | '\'') => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            (None, _) if Some(c) == comment && (!is_shell || word.is_none()) => break,
            (None, _) if is_blank(c) => words.extend(word.take()),
            _ => word.get_or_insert_default().extend_from_slice(&line[start..end]),
        }
    }
    words.extend(word);
    Words { words, unclosed_quote: quote }
}

/// C0, DEL and C1, Unicode's line breaks, and the codes that reorder the text after them.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out all that is unprintable. The notation is JSON's, so a JSON document keeps its meaning.
pub fn one_line(text: &str) -> Cow<'_, str> {
    match one_line_of_bytes(text.as_bytes()) {
        Cow::Borrowed(_) => Cow::Borrowed(text),
        Cow::Owned(bytes) => Cow::Owned(bytes.to_str_lossy().into_owned()),
    }
}

/// As [`one_line`], for text that need not be UTF-8.
pub fn one_line_of_bytes(text: &[u8]) -> Cow<'_, [u8]> {
    spell_out(text, b"")
}

/// As [`one_line_of_bytes`], but for the newlines and tabs that a program lays its output out with.
pub fn printable(text: &[u8]) -> Cow<'_, [u8]> {
    spell_out(text, b"\n\t")
}

fn spell_out<'a>(text: &'a [u8], kept: &[u8]) -> Cow<'a, [u8]> {
    let is_plain = |byte: &u8| matches!(byte, b' '..=b'~') || kept.contains(byte);
    if text.iter().all(is_plain) {
        return Cow::Borrowed(text);
    }
    let mut safe = Vec::with_capacity(text.len());
    for chunk in <[u8]>::utf8_chunks(text) {
        for c in chunk.valid().chars() {
            match c {
                _ if !is_unprintable(c) || c.is_ascii() && kept.contains(&(c as u8)) => {
                    safe.extend(c.encode_utf8(&mut [0; 4]).bytes())
                }
                '\n' => safe.extend(b"\\n"),
                '\r' => safe.extend(b"\\r"),
                '\t' => safe.extend(b"\\t"),
                _ => safe.extend(format!("\\u{:04x}", u32::from(c)).bytes()),
            }
        }
        for &byte in chunk.invalid() {
            match byte {
                // To a terminal that is not in UTF-8 mode, these are C1.
                0x80..=0x9f => safe.extend(format!("\\x{byte:02x}").bytes()),
                _ => safe.push(byte),
            }
        }
    }
    Cow::Owned(safe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_shells_rules_know_backslashes_and_keep_a_hash_within_a_word() {
        let line = "a\\ b\u{a0}c '' \"d\\\\ #\" e#f # g".as_bytes();
        assert_eq!(split_words(line, Quoting::Plain, Some('#')).words, ["a\\", "b", "c", "", "d\\\\ #", "e"]);
        assert_eq!(split_words(line, Quoting::Shell, Some('#')).words, ["a b\u{a0}c", "", "d\\ #", "e#f"]);
        let open = split_words(b"# 'caf\xe9", Quoting::Plain, None);
        assert_eq!((open.words, open.unclosed_quote), (vec!["#".into(), b"caf\xe9".into()], Some('\'')));
    }

    #[test]
    fn every_kind_of_control_code_is_spelled_out_and_nothing_else() {
        assert_eq!(one_line("né \\ שלום\n\r\t\x1b\x7f\u{9b}\u{202e}"), r"né \ שלום\n\r\t\u001b\u007f\u009b\u202e");
        assert_eq!(one_line_of_bytes(b"caf\xe9 \x9b2J").as_bstr(), b"caf\xe9 \\x9b2J".as_bstr());
        assert_eq!(printable(b"a\tb\n\x07").as_bstr(), "a\tb\n\\u0007");
    }
}
