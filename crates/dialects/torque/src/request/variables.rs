//! `-v`. A value arrives byte for byte; only what keeps a comma in it is taken away.

use bstr::ByteSlice;
use model::Bytes;

fn is_name(text: &[u8]) -> bool {
    text.first().is_some_and(|first| !first.is_ascii_digit())
        && text.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
}

/// Whether this could be the rest of a list, so that a comma before it ends a value.
fn starts_entry(text: &[u8]) -> bool {
    text.is_empty() || is_name(text[..text.find_byteset(b"=,").unwrap_or(text.len())].trim_ascii_start())
}

/// Each name, with its value unless that is to come from the environment.
pub fn read(mut list: &[u8]) -> Result<Vec<(Bytes, Option<Bytes>)>, String> {
    let mut entries = Vec::new();
    while !list.is_empty() {
        let (name, rest) = list.split_at(list.find_byteset(b"=,").unwrap_or(list.len()));
        let name = name.trim_ascii();
        if !is_name(name) {
            return Err(format!("\"{}\" is not the name of a variable", name.as_bstr()));
        }
        let (value, rest) =
            rest.strip_prefix(b"=").map(value).map_or((None, rest), |(value, rest)| (Some(value), rest));
        entries.push((name.into(), value));
        list = rest.strip_prefix(b",").unwrap_or(rest);
    }
    Ok(entries)
}

fn value(text: &[u8]) -> (Bytes, &[u8]) {
    if let [quote @ (b'"' | b'\''), inside @ ..] = text
        && let Some((quoted, rest)) = inside.split_once_str(&[*quote])
        && quoted.contains(&b',')
        && matches!(rest, [] | [b',', ..])
    {
        return (quoted.into(), rest);
    }
    let ends = |&at: &usize| !text[..at].ends_with(b"\\") && starts_entry(&text[at + 1..]);
    let (value, rest) = text.split_at(text.find_iter(",").find(ends).unwrap_or(text.len()));
    (value.replace("\\,", ",").into(), rest)
}
