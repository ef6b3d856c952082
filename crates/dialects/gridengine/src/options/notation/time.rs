//! Operands that are instants and lengths of time.

use anyhow::Context;
use frontend::clock;
use model::{Span, Timestamp, ValueType};

use super::{Notation, optional, put, text};

/// `[[CC]YY]MMDDhhmm[.SS]`, in local time.
fn instant(typed: &str) -> Option<Timestamp> {
    let (digits, seconds) = typed.split_once('.').unwrap_or((typed, "00"));
    let well_formed = seconds.len() == 2 && digits.bytes().chain(seconds.bytes()).all(|byte| byte.is_ascii_digit());
    if !well_formed {
        return None;
    }
    let (year, rest) = digits.split_at_checked(digits.len().checked_sub(8)?)?;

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
