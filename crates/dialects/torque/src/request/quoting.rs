//! The words of a directive, or of `-F`.

use model::Bytes;
use model::text::{Quoting, Words, split_words};

/// Splits at blanks as a shell does, up to a word that begins with `comment`. Nothing is expanded.
pub fn words(text: &[u8], comment: Option<char>) -> Result<Vec<Bytes>, String> {
    let Words { words, unclosed_quote } = split_words(text, Quoting::Shell, comment);
    match unclosed_quote {
        Some(quote) => Err(format!("a {quote} is not closed")),
        None => Ok(words),
    }
}
