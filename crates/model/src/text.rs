//! Making a user's text safe to show. A control code could drive the reader's terminal, and a newline forge a line.

use std::borrow::Cow;

use bstr::ByteSlice;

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
    fn every_kind_of_control_code_is_spelled_out_and_nothing_else() {
        assert_eq!(one_line("né \\ שלום\n\r\t\x1b\x7f\u{9b}\u{202e}"), r"né \ שלום\n\r\t\u001b\u007f\u009b\u202e");
        assert_eq!(one_line_of_bytes(b"caf\xe9 \x9b2J").as_bstr(), b"caf\xe9 \\x9b2J".as_bstr());
        assert_eq!(printable(b"a\tb\n\x07").as_bstr(), "a\tb\n\\u0007");
    }
}
