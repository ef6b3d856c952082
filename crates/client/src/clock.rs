//! The time as the user's own clock shows it.

use std::path::Path;
use std::sync::OnceLock;
use std::time::SystemTime;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use model::Timestamp;

pub fn now() -> Timestamp {
    SystemTime::now().into()
}

/// `$TZ`, else the machine's zone, else UTC.
pub fn zone() -> &'static TimeZone {
    static ZONE: OnceLock<TimeZone> = OnceLock::new();
    ZONE.get_or_init(|| read_zone().unwrap_or(TimeZone::UTC))
}

/// Reads one file. `TimeZone::system` would first list the whole database, and a command lives for milliseconds.
fn read_zone() -> Option<TimeZone> {
    let variable = std::env::var("TZ").unwrap_or_else(|_| "/etc/localtime".into());
    let name = variable.strip_prefix(':').unwrap_or(&variable);
    let database = std::env::var_os("TZDIR").unwrap_or_else(|| "/usr/share/zoneinfo".into());
    let file = std::fs::read(Path::new(&database).join(name)).ok();
    file.and_then(|bytes| TimeZone::tzif(name, &bytes).ok()).or_else(|| TimeZone::posix(name).ok())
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
