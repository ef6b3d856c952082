//! The `#PBS` lines at the head of a script.

use bstr::ByteSlice;
use model::Bytes;

use super::options::SYNTAX;
use super::quoting::words;
use crate::arguments::Arguments;

pub const PREFIX: &str = "#PBS";

/// One directive, with the lines that continue it.
pub struct Directive {
    /// The line on which it begins, from 1.
    pub line: usize,
    /// Its operands are stray words.
    pub read: Result<Arguments, String>,
}

/// The directives of a script.
#[derive(Default)]
pub struct Head {
    pub directives: Vec<Directive>,
    /// The lines of those that come after the first command, and so do not count.
    pub too_late: Vec<usize>,
}

pub fn read(script: &[u8], prefix: &[u8]) -> Head {
    let mut head = Head::default();
    let mut has_begun = false;
    if prefix.is_empty() {
        return head;
    }
    let mut lines = script.lines().map(<[u8]>::trim_ascii).zip(1..);
    while let Some((text, line)) = lines.next() {
        let is_whole_word =
            |rest: &&[u8]| !rest.first().is_some_and(|next| next.is_ascii_alphanumeric() || *next == b'_');
        match text.strip_prefix(prefix).filter(is_whole_word) {
            Some(_) if has_begun => head.too_late.push(line),
            Some(rest) => {
                let mut text = rest.to_vec();
                while text.pop_if(|last| *last == b'\\').is_some() {
                    let next = lines.next().map_or(&[][..], |(next, _)| next);
                    text.extend(next.strip_prefix(prefix).unwrap_or(next));
                }
                head.directives
                    .push(Directive { line, read: directive_words(&text).and_then(|words| SYNTAX.split(words)) });
            }
            None => has_begun |= !matches!(text, [] | [b'#' | b':', ..]),
        }
    }
    head
}

fn directive_words(text: &[u8]) -> Result<Vec<Bytes>, String> {
    // Text that was copied from a web page has no-break spaces.
    words(&text.replace("\u{a0}", " "), Some('#'))
}
