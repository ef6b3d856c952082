//! Percent escapes, which let the configuration's files hold any note or comment.

use model::Name;

/// Any text as a value that a file of the configuration can hold. `also` has more characters to escape.
pub fn escaped(text: &str, also: &str) -> Name {
    let needs_escape =
        |c: char| "%#\\()".contains(c) || c.is_control() || c.is_whitespace() && c != ' ' || also.contains(c);
    let escape = |c: char| {
        if needs_escape(c) { c.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect() } else { c.to_string() }
    };
    text.chars().map(escape).collect::<String>().into()
}

pub fn unescaped(text: &str) -> String {
    let mut parts = text.split('%');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        match part.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(part[2..].bytes())),
            None => bytes.extend(format!("%{part}").bytes()),
        }
    }
    String::from_utf8_lossy(&bytes).into()
}
