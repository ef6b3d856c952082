//! Percent escapes, which let the configuration's files hold any note or comment.

use model::Name;
use percent_encoding::{percent_decode_str, percent_encode_byte};

/// Any text as a value that a file of the configuration can hold. `also` has more characters to escape.
pub fn escaped(text: &str, also: &str) -> Name {
    let mut escaped = String::new();
    for c in text.chars() {
        // The crate's own sets would escape every letter that is not ASCII, and the files are read by people.
        if "%#\\()".contains(c) || c.is_control() || (c.is_whitespace() && c != ' ') || also.contains(c) {
            escaped.extend(c.encode_utf8(&mut [0; 4]).bytes().map(percent_encode_byte));
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

pub fn unescaped(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}
