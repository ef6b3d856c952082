//! Paths and variables as bytes, since a user's need not be UTF-8.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;
use model::Bytes;

/// The environment of a process.
pub type Variables = BTreeMap<Bytes, Bytes>;

pub fn bytes(path: &Path) -> Bytes {
    path.as_os_str().as_bytes().into()
}

pub fn path(bytes: &[u8]) -> &Path {
    Path::new(std::ffi::OsStr::from_bytes(bytes))
}

/// Replaces each `$NAME` that is in `values`. Nothing that is put in is looked at again.
pub fn substitute(text: &[u8], values: &[(&str, Bytes)]) -> Bytes {
    let mut parts = text.split_str("$");
    let mut result = Bytes::from(parts.next().unwrap_or_default());
    for part in parts {
        match values.iter().filter(|(name, _)| part.starts_with(name.as_bytes())).max_by_key(|(name, _)| name.len()) {
            Some((name, value)) => result.extend([value, &part[name.len()..]].concat()),
            None => result.extend([b"$", part].concat()),
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_filled_in_is_not_read_again() {
        let values = [("pe", "$job".into()), ("pe_slots", "4".into()), ("job", "x".into())];
        assert_eq!(substitute(b"$pe_slots/$pe_$other$", &values), "4/$job_$other$");
    }
}
