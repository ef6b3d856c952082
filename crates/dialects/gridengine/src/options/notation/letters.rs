//! Operands that are made of single letters, such as the `bea` of `-m`.

use anyhow::{Context, bail, ensure};
use bstr::ByteSlice;
use model::Bytes;
use model::job::{CheckpointWhen, HoldKinds, Mail};

use super::{DURATION, Notation, letters, optional, put};
use crate::options::Validation;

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
    show: |mail| letters([(mail.begin, 'b'), (mail.end, 'e'), (mail.abort, 'a'), (mail.suspend, 's')]),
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
        Some(it) => letters([(it.shutdown, 's'), (it.periodic, 'm'), (it.suspend, 'x'), (it.reschedule, 'r')]),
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
    show: |holds| letters([(holds.user, 'u'), (holds.operator, 'o'), (holds.system, 's')]),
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
