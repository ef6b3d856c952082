//! The time as the user's own clock shows it.

use std::path::Path;
use std::sync::OnceLock;
use std::time::SystemTime;

use jiff::ToSpan;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use model::Timestamp;

pub fn now() -> Timestamp {
    SystemTime::now().into()
}

/// When summer time begins and ends in a zone that names it and gives no rule. These are the C library's dates.
const USUAL_RULE: &str = ",M3.2.0,M11.1.0";

/// `$TZ`, else the machine's zone, else UTC. A zone that cannot be read is warned of, once.
pub fn zone() -> &'static TimeZone {
    static ZONE: OnceLock<TimeZone> = OnceLock::new();
    ZONE.get_or_init(|| {
        let name = match std::env::var_os("TZ") {
            Some(variable) => variable.to_string_lossy().into_owned(),
            None if Path::new("/etc/localtime").symlink_metadata().is_ok() => "/etc/localtime".into(),
            None => String::new(),
        };
        read_zone(&name).unwrap_or_else(|| {
            crate::command::warn(format_args!("the time zone {name:?} cannot be read, so times are in UTC"));
            TimeZone::UTC
        })
    })
}

/// Reads one file. `TimeZone::system` would first list the whole database, and a command lives for milliseconds. It
/// also refuses a zone such as `CET-1CEST`, which the C library accepts.
fn read_zone(variable: &str) -> Option<TimeZone> {
    let name = variable.strip_prefix(':').unwrap_or(variable);
    // These need no database, which a container may lack.
    if ["", "UTC", "GMT", "Etc/UTC"].contains(&name) {
        return Some(TimeZone::UTC);
    }
    let database = std::env::var_os("TZDIR").filter(|directory| !directory.is_empty());
    let file = Path::new(&database.unwrap_or_else(|| "/usr/share/zoneinfo".into())).join(name);
    if file.is_file()
        && let Ok(bytes) = std::fs::read(file)
        && let Ok(zone) = TimeZone::tzif(name, &bytes)
    {
        return Some(zone);
    }
    let with_rule = format!("{}{USUAL_RULE}", name.trim_end_matches(','));
    TimeZone::posix(name).or_else(|_| TimeZone::posix(&with_rule)).ok()
}

/// A time beyond the calendar's ends becomes the nearest end.
pub fn instant(time: Timestamp) -> jiff::Timestamp {
    let end = if time.0 < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
    jiff::Timestamp::from_millisecond(time.0).unwrap_or(end)
}

pub fn local(time: Timestamp) -> DateTime {
    zone().to_datetime(instant(time))
}

/// `2026-03-01 14:05:00`
pub fn show(time: Timestamp) -> String {
    local(time).strftime("%F %T").to_string()
}

/// What someone has typed of a date. The rest is filled in so that it is in the future.
#[derive(Clone, Copy, Debug)]
pub enum PartialDate {
    AnyDay,
    Day(i8),
    MonthAndDay(i8, i8),
    /// The last two digits of the year, the month and the day.
    WithoutCentury(i16, i8, i8),
}

impl PartialDate {
    /// The dates that fit, in order, from the day, month, year or century of `today` on. The first may have passed.
    pub fn dates_from(self, today: Date) -> impl Iterator<Item = Date> {
        // The 29th of February may be eight years away.
        (0..=8_i16).filter_map(move |step| match self {
            Self::AnyDay => today.checked_add(step.days()).ok(),
            Self::Day(day) => today.checked_add(step.months()).ok()?.with().day(day).build().ok(),
            Self::MonthAndDay(month, day) => Date::new(today.year() + step, month, day).ok(),
            Self::WithoutCentury(year, month, day) => {
                Date::new((today.year() / 100 + step) * 100 + year, month, day).ok()
            }
        })
    }
}
