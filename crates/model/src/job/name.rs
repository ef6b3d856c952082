//! What a job or a reservation may be called.

const MAX_NAME_BYTES: usize = 512;

/// Any name must be able to be part of a file's.
pub fn check_name(name: &str) -> Result<(), String> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES {
        return Err(format!("a name has from 1 to {MAX_NAME_BYTES} bytes, and this one has {}", name.len()));
    }
    refuse_characters(name, |c| c.is_control() || c == '/')
}

/// For commands that take a name in place of an id. Such a name must look like neither an id nor a pattern.
pub fn check_selectable_name(name: &str) -> Result<(), String> {
    check_name(name)?;
    if name.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(format!("the name \"{name}\" would be taken for an id; it needs a character that is no digit"));
    }
    refuse_characters(name, |c| ":@\\*?".contains(c))
}

fn refuse_characters(name: &str, is_refused: impl Fn(char) -> bool) -> Result<(), String> {
    match name.chars().find(|&c| is_refused(c)) {
        Some(c) => Err(format!("the name {name:?} may not contain {c:?}")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_could_be_an_id_or_a_pattern_is_only_not_selectable() {
        for name in ["17", "a*", "me@head"] {
            assert!(check_name(name).is_ok() && check_selectable_name(name).is_err(), "{name}");
        }
        for name in ["", "a/b", "a\nb"] {
            assert!(check_name(name).is_err(), "{name:?}");
        }
    }
}
