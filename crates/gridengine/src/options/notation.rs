//! How the operands of options are written. What a notation shows, it reads back.

use std::fmt::Display;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::{BStr, ByteSlice};
use client::clock;
use model::job::{CheckpointWhen, HoldKinds, HostPath, Mail, Shape, SlotRange, Variable};
use model::{Bytes, Name, ReservationId, Setting, Span, TaskRange, Timestamp, ValueType};

use super::Validation;

pub struct Notation<T> {
    /// A list adds to what is there; anything else replaces it.
    pub read: fn(&mut T, &BStr) -> Result<()>,
    /// Empty for a value that is not set.
    pub show: fn(&T) -> Bytes,
}

/// Grid Engine's stand-in for the open end of a range of slots.
pub const OPEN_END: u32 = 9_999_999;

pub fn text(bytes: &BStr) -> Result<&str> {
    bytes.to_str().map_err(|_| anyhow!("{bytes:?} is not UTF-8 text"))
}

/// The items of a list that commas or blanks separate.
pub fn items(bytes: &BStr) -> Result<impl Iterator<Item = &str>> {
    Ok(text(bytes)?.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty()))
}

fn put<T>(place: &mut T, value: Result<T>) -> Result<()> {
    value.map(|value| *place = value)
}

pub fn joined<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

fn optional<T: Display>(value: &Option<T>) -> Bytes {
    joined(value).into()
}

fn unless_zero<T: Display + Default + PartialEq>(value: &T) -> Bytes {
    optional(&Some(value).filter(|value| !model::is_default(*value)))
}

fn letters(choices: &[(bool, char)]) -> String {
    choices.iter().filter(|(chosen, _)| *chosen).map(|(_, letter)| letter).collect()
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
    Notation { read: |value, bytes| put(value, yes_or_no(bytes)), show: |&value| letters(&[(value, 'y')]).into() };

/// For a field that says the opposite of its option.
pub const NO: Notation<bool> = Notation {
    read: |value, bytes| put(value, yes_or_no(bytes).map(|yes| !yes)),
    show: |&value| letters(&[(value, 'n')]).into(),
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

pub const NAMES: Notation<Vec<Name>> = Notation {
    read: |names, bytes| {
        for name in items(bytes)?.filter(|&name| name != "NONE") {
            if !names.iter().any(|known| known == name) {
                names.push(name.into());
            }
        }
        Ok(())
    },
    show: |names| joined(names).into(),
};

fn merge(settings: &mut Vec<Setting>, name: &str, value: &str) {
    settings.retain(|setting| setting.name != name);
    settings.push(Setting::new(name, value));
}

pub const RESOURCES: Notation<Vec<Setting>> = Notation {
    read: |requests, bytes| {
        for item in items(bytes)?.filter(|&item| item != "NONE") {
            let (name, value) = item.split_once('=').unwrap_or((item, "TRUE"));
            let value = value.trim_matches(['"', '\'']);
            ensure!(!name.is_empty() && !value.is_empty(), "\"{item}\" is not of the form resource=value");
            merge(requests, name, value);
        }
        Ok(())
    },
    show: |requests| joined(requests).into(),
};

pub const CONTEXT: Notation<Vec<Setting>> = Notation {
    read: |context, bytes| {
        for item in text(bytes)?.split(',').filter(|item| !item.is_empty()) {
            let (name, value) = item.split_once('=').unwrap_or((item, ""));
            ensure!(!name.is_empty(), "\"{item}\" has no name");
            merge(context, name, value);
        }
        Ok(())
    },
    show: |context| {
        let item = |item: &Setting| if item.value.is_empty() { item.name.to_string() } else { item.to_string() };
        joined(context.iter().map(item)).into()
    },
};

pub fn set_variable(variables: &mut Vec<Variable>, name: &[u8], value: &[u8]) {
    variables.retain(|variable| variable.name != name);
    variables.push(Variable::new(name, value));
}

/// Splits off a value that ends at a comma. Quotes protect its commas and, as in Grid Engine, stay in it.
fn variable_value(bytes: &[u8]) -> (&[u8], &[u8]) {
    if let [quote @ (b'"' | b'\''), inner @ ..] = bytes
        && let Some((value, rest @ ([] | [b',', ..]))) = inner.split_once_str(&[*quote])
    {
        return (&bytes[..value.len() + 2], rest);
    }
    bytes.split_once_str(",").unwrap_or((bytes, b""))
}

pub const VARIABLES: Notation<Vec<Variable>> = Notation {
    read: |variables, bytes| {
        let mut rest = bytes.as_bytes();
        while !rest.is_empty() {
            let (name, after) = rest.split_at(rest.find_byteset("=,").unwrap_or(rest.len()));
            let name = name.trim_ascii();
            if let Some(after) = after.strip_prefix(b"=") {
                ensure!(!name.is_empty(), "a variable in {bytes:?} has no name");
                let value;
                (value, rest) = variable_value(after);
                set_variable(variables, name, value);
            } else {
                rest = after.get(1..).unwrap_or_default();
                if !name.is_empty() {
                    let value = std::env::var_os(std::ffi::OsStr::from_bytes(name)).unwrap_or_default();
                    set_variable(variables, name, value.as_bytes());
                }
            }
        }
        Ok(())
    },
    show: |variables| {
        let item = |Variable { name, value }: &Variable| [name, &b"="[..], value].concat();
        bstr::join(",", variables.iter().map(item)).into()
    },
};

pub const PATHS: Notation<Vec<HostPath>> = Notation {
    read: |paths, bytes| {
        let entry = |item: &[u8]| {
            let (host, path) =
                item.split_once_str(":").filter(|(host, _)| !host.contains(&b'/')).unwrap_or((b"", item));
            ensure!(!path.is_empty(), "{bytes:?} lacks a path");
            let host = text(host.as_bstr())?;
            Ok(HostPath { host: (!host.is_empty()).then(|| wire::cell::short_host_name(host)), path: path.into() })
        };
        let entries: Vec<_> = bytes.split_str(",").map(entry).collect::<Result<_>>()?;
        paths.retain(|known| entries.iter().all(|entry| entry.host != known.host));
        paths.extend(entries);
        Ok(())
    },
    show: |paths| {
        let item = |HostPath { host, path }: &HostPath| {
            let colon = if host.is_some() || path.contains(&b':') { ":" } else { "" };
            [host.as_deref().unwrap_or_default().as_bytes(), colon.as_bytes(), path].concat()
        };
        bstr::join(",", paths.iter().map(item)).into()
    },
};

/// A relative directory is resolved here. `~` and `$HOME` are left to the job's host.
pub const DIRECTORY: Notation<Option<Bytes>> = Notation {
    read: |directory, bytes| {
        let path = match bytes.first() {
            Some(b'/' | b'~' | b'$') => bytes.to_vec(),
            _ => {
                let path = std::path::absolute(std::ffi::OsStr::from_bytes(bytes));
                path.with_context(|| format!("cannot resolve the directory {bytes:?}"))?.into_os_string().into_vec()
            }
        };
        put(directory, Ok(Some(path.into())))
    },
    show: |directory| directory.clone().unwrap_or_default(),
};

/// `[[CC]YY]MMDDhhmm[.SS]`, in local time.
fn instant(typed: &str) -> Option<Timestamp> {
    let (digits, seconds) = typed.split_once('.').unwrap_or((typed, "00"));
    let well_formed = seconds.len() == 2 && digits.bytes().chain(seconds.bytes()).all(|byte| byte.is_ascii_digit());
    let (year, rest) = digits.split_at_checked(digits.len().checked_sub(8).filter(|_| well_formed)?)?;

    let year = match (year.len(), year.parse::<i16>()) {
        (0, _) => clock::local(clock::now()).year(),
        (2, Ok(year)) => year + if year < 70 { 2000 } else { 1900 },
        (4, Ok(year)) => year,
        _ => return None,
    };
    let part = |at: usize| rest[at..at + 2].parse().ok();
    let civil = jiff::civil::DateTime::new(year, part(0)?, part(2)?, part(4)?, part(6)?, seconds.parse().ok()?, 0);
    Some(Timestamp(clock::zone().to_timestamp(civil.ok()?).ok()?.as_millisecond()))
}

pub const INSTANT: Notation<Option<Timestamp>> = Notation {
    read: |value, bytes| {
        let time = instant(text(bytes)?).with_context(|| format!("{bytes:?} is no time; write [[CC]YY]MMDDhhmm[.SS]"));
        put(value, time.map(Some))
    },
    show: |time| optional(&time.map(|time| clock::local(time).strftime("%Y%m%d%H%M.%S"))),
};

pub const DURATION: Notation<Option<Span>> = Notation {
    read: |value, bytes| put(value, Ok(Some(ValueType::Time.parse_amount(text(bytes)?)?.to_span()))),
    show: optional,
};

/// `n[-m[:s]]`. `n:m` is read as `n-m`, and a range that runs backwards is turned round.
pub fn task_range(typed: &str) -> Result<TaskRange> {
    let task = |word: &str| word.parse().ok().filter(|task| (1..=i32::MAX as u32).contains(task));
    let range = || {
        let (first, rest) = typed.split_once(['-', ':']).unwrap_or((typed, typed));
        let (last, step) = rest.split_once(':').unwrap_or((rest, "1"));
        let (first, last): (u32, u32) = (task(first)?, task(last)?);
        Some(TaskRange { first: first.min(last), last: first.max(last), step: task(step)? })
    };
    range().with_context(|| format!("\"{typed}\" is not one range n[-m[:s]] of numbers from 1 to {}", i32::MAX))
}

pub const TASKS: Notation<Option<TaskRange>> =
    Notation { read: |value, bytes| put(value, task_range(text(bytes)?).map(Some)), show: optional };

fn slot_range(typed: &str) -> Option<SlotRange> {
    let end = |word: &str, open| if word.is_empty() { Some(open) } else { word.parse().ok().filter(|&n| n > 0) };
    let (low, high) = typed.split_once('-').unwrap_or((typed, typed));
    let (low, high) = (end(low, 1)?, end(high, OPEN_END)?);
    let max = Some(low.max(high)).filter(|&max| max != OPEN_END).unwrap_or(u32::MAX);
    (typed != "-").then_some(SlotRange { min: low.min(high), max })
}

pub fn show_slots(slots: &[SlotRange]) -> String {
    joined(slots.iter().map(|&SlotRange { min, max }| match max {
        u32::MAX => format!("{min}-"),
        _ if min == max => min.to_string(),
        _ => format!("{min}-{max}"),
    }))
}

pub const PARALLEL: Notation<Shape> = Notation {
    read: |shape, bytes| {
        let (pe, ranges) = text(bytes)?.rsplit_once(' ').context("the number of slots is missing")?;
        if pe == "NONE" {
            return put(shape, Ok(Shape::Serial));
        }
        let slots: Option<Vec<_>> = items(BStr::new(ranges))?.map(slot_range).collect();
        let slots = slots.filter(|slots| !slots.is_empty());
        let slots = slots.with_context(|| format!("\"{ranges}\" is not a number of slots or a range such as 2-8"))?;
        put(shape, Ok(Shape::Parallel { pe: pe.into(), slots }))
    },
    show: |shape| match shape {
        Shape::Serial | Shape::Hosts(_) | Shape::Chunks { .. } => Bytes::default(),
        Shape::Parallel { pe, slots } => format!("{pe} {}", show_slots(slots)).into(),
    },
};

/// The occasions alone. The addresses are left as they are.
pub const MAIL: Notation<Mail> = Notation {
    read: |mail, bytes| {
        for letter in bytes.chars() {
            match letter {
                'b' => mail.begin = true,
                'e' => mail.end = true,
                'a' => mail.abort = true,
                's' => mail.suspend = true,
                'n' | ',' => {}
                _ => bail!("{bytes:?} is not made of the letters b, e, a, s and n; an address takes -M"),
            }
        }
        if bytes.contains(&b'n') {
            *mail = Mail { to: std::mem::take(&mut mail.to), ..Mail::default() };
        }
        Ok(())
    },
    show: |mail| letters(&[(mail.begin, 'b'), (mail.end, 'e'), (mail.abort, 'a'), (mail.suspend, 's')]).into(),
};

pub const CHECKPOINT_WHEN: Notation<Option<CheckpointWhen>> = Notation {
    read: |value, bytes| {
        let mut when = CheckpointWhen::default();
        if bytes.iter().all(|letter| b"nsmxr".contains(letter)) {
            [when.shutdown, when.periodic, when.suspend, when.reschedule] = b"smxr".map(|it| bytes.contains(&it));
        } else {
            (DURATION.read)(&mut when.interval, bytes).context("the occasions are n, s, m, x, r or an interval")?;
        }
        put(value, Ok(Some(when)))
    },
    show: |value| match value {
        None => Bytes::default(),
        Some(when) if when.interval.is_some() => optional(&when.interval),
        Some(when) if model::is_default(when) => "n".into(),
        Some(it) => letters(&[(it.shutdown, 's'), (it.periodic, 'm'), (it.suspend, 'x'), (it.reschedule, 'r')]).into(),
    },
};

pub const HOLDS: Notation<HoldKinds> = Notation {
    read: |holds, bytes| {
        ensure!(bytes.iter().all(|it| b"uosn,".contains(it)), "{bytes:?} is not made of the letters u, o and s");
        holds.user |= bytes.contains(&b'u');
        holds.operator |= bytes.contains(&b'o');
        holds.system |= bytes.contains(&b's');
        Ok(())
    },
    show: |holds| letters(&[(holds.user, 'u'), (holds.operator, 'o'), (holds.system, 's')]).into(),
};

const LEVELS: [(&str, Validation); 5] = [
    ("e", Validation::Error),
    ("w", Validation::Warn),
    ("n", Validation::Off),
    ("p", Validation::Poke),
    ("v", Validation::Verify),
];

pub const VALIDATION: Notation<Option<Validation>> = Notation {
    read: |value, bytes| {
        let level = LEVELS.iter().find(|(letter, _)| bytes == letter).map(|&(_, level)| Some(level));
        put(value, level.with_context(|| format!("{bytes:?} is none of e, w, n, p and v")))
    },
    show: |value| optional(&LEVELS.iter().find(|(_, level)| Some(*level) == *value).map(|(letter, _)| letter)),
};
