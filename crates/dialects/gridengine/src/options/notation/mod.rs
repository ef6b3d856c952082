//! How the operands of options are written. What a notation shows, it reads back.

mod letters;
mod lists;
mod ranges;
mod time;

use std::ffi::OsStr;
use std::fmt::Display;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::{BStr, ByteSlice};
use itertools::join;
use model::{Bytes, Name, ReservationId};

pub use letters::{CHECKPOINT_WHEN, HOLDS, MAIL, VALIDATION};
pub use lists::{ADDRESSES, CONTEXT, NAMES, PATHS, RESOURCES, VARIABLES, set_variable, variable_list};
pub use ranges::{OPEN_END, PARALLEL, TASKS, show_slots, task_range};
pub use time::{DURATION, INSTANT};

use crate::text::chosen;

/// How a value is read from an operand, and shown as one.
pub struct Notation<T> {
    /// A list adds to what is there; anything else replaces it.
    pub read: fn(&mut T, &BStr) -> Result<()>,
    /// Empty for a value that is not set.
    pub show: fn(&T) -> Bytes,
}

pub fn text(bytes: &BStr) -> Result<&str> {
    bytes.to_str().map_err(|_| anyhow!("{bytes:?} is not UTF-8 text"))
}

/// The items of a list that commas or blanks separate.
pub fn items(bytes: &BStr) -> Result<impl Iterator<Item = &str>> {
    Ok(text(bytes)?.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty()))
}

/// As [`items`], where an empty list would come to mean all or none. It is most often a variable that was not set.
pub fn names(bytes: &BStr) -> Result<impl Iterator<Item = &str>> {
    ensure!(items(bytes)?.next().is_some(), "the list is empty");
    items(bytes)
}

fn put<T>(place: &mut T, value: Result<T>) -> Result<()> {
    value.map(|value| *place = value)
}

fn optional<T: Display>(value: &Option<T>) -> Bytes {
    join(value, ",").into()
}

fn unless_zero<T: Display + Default + PartialEq>(value: &T) -> Bytes {
    optional(&Some(value).filter(|value| !model::is_default(*value)))
}

fn letters<const N: usize>(choices: [(bool, char); N]) -> Bytes {
    chosen::<_, String>(choices).into()
}

fn number<T: FromStr>(bytes: &BStr) -> Result<T> {
    text(bytes)?.parse().map_err(|_| anyhow!("{bytes:?} is not a whole number of 0 or more"))
}

pub fn yes_or_no(bytes: &BStr) -> Result<bool> {
    match &*bytes.to_ascii_lowercase() {
        b"y" | b"yes" => Ok(true),
        b"n" | b"no" => Ok(false),
        _ => bail!("{bytes:?} is neither yes nor no"),
    }
}

pub const YES: Notation<bool> =
    Notation { read: |value, bytes| put(value, yes_or_no(bytes)), show: |&value| letters([(value, 'y')]) };

/// For a field that says the opposite of its option.
pub const NO: Notation<bool> = Notation {
    read: |value, bytes| put(value, yes_or_no(bytes).map(|yes| !yes)),
    show: |&value| letters([(value, 'n')]),
};

pub const CHOICE: Notation<Option<bool>> = Notation {
    read: |value, bytes| put(value, yes_or_no(bytes).map(Some)),
    show: |value| optional(&value.map(|yes| if yes { 'y' } else { 'n' })),
};

pub const COUNT: Notation<u32> = Notation { read: |value, bytes| put(value, number(bytes)), show: unless_zero };

/// 0 is no limit.
pub const LIMIT: Notation<Option<u32>> =
    Notation { read: |value, bytes| put(value, number(bytes).map(|n| (n > 0).then_some(n))), show: optional };

pub const RESERVATION: Notation<Option<ReservationId>> = Notation {
    read: |value, bytes| put(value, number(bytes).map(|id| (id > 0).then_some(ReservationId(id)))),
    show: optional,
};

pub const PRIORITY: Notation<i32> = Notation {
    read: |value, bytes| {
        let priority = text(bytes)?.parse().map_err(|_| anyhow!("{bytes:?} is no priority; a project takes -P"))?;
        ensure!((-1023..=1024).contains(&priority), "the priority {priority} is not between -1023 and 1024");
        put(value, Ok(priority))
    },
    show: unless_zero,
};

/// What sge_types(5) keeps out of a name, and blanks, which would shift the columns that clients read.
pub fn is_barred_in_names(c: char) -> bool {
    c.is_control() || c.is_whitespace() || "/:@\\*?".contains(c)
}

pub const JOB_NAME: Notation<Name> = Notation {
    read: |value, bytes| {
        let name = text(bytes)?;
        if let Some(barred) = name.chars().find(|&c| is_barred_in_names(c)) {
            bail!("the name {bytes:?} holds {barred:?}, which no name may");
        }
        ensure!(!name.is_empty(), "the name is empty");
        ensure!(!name.bytes().all(|byte| byte.is_ascii_digit()), "the name {bytes:?} could be taken for an id");
        put(value, Ok(name.into()))
    },
    show: |name| name.as_str().into(),
};

pub const WORD: Notation<Option<Name>> = Notation {
    read: |value, bytes| put(value, text(bytes).map(|word| (!word.is_empty()).then(|| word.into()))),
    show: optional,
};

/// The name of an object, or `NONE`.
pub const OBJECT: Notation<Option<Name>> = Notation {
    read: |value, bytes| (WORD.read)(value, if bytes.eq_ignore_ascii_case(b"none") { BStr::new("") } else { bytes }),
    show: optional,
};

/// A relative directory is resolved here. `~` and `$HOME` are left to the job's host.
pub const DIRECTORY: Notation<Option<Bytes>> = Notation {
    read: |directory, bytes| {
        let path = match bytes.first() {
            Some(b'/' | b'~' | b'$') => bytes.to_vec(),
            _ => {
                let path = std::path::absolute(OsStr::from_bytes(bytes));
                path.with_context(|| format!("cannot resolve the directory {bytes:?}"))?.into_os_string().into_vec()
            }
        };
        put(directory, Ok(Some(path.into())))
    },
    show: |directory| directory.clone().unwrap_or_default(),
};
