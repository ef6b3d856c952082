//! Durations, dates and lists as Maui writes them.

use frontend::clock;
use model::{Span, Timestamp};

pub const NONE: &str = "[NONE]";
const DAY: u64 = 86_400;

/// `[-][D:]H:MM:SS`. A job with no limit has none of these, and shows as `INFINITY`.
pub fn duration(span: impl Into<Option<Span>>) -> String {
    let span = span.into().unwrap_or(Span::FOREVER);
    let sign = if span.seconds() < 0 { "-" } else { "" };
    let all = span.seconds().unsigned_abs();
    let rest = format!("{:02}:{:02}", all / 60 % 60, all % 60);
    match (all / DAY, all % DAY / 3600) {
        (100.., _) => format!("{sign}INFINITY"),
        (0, hours @ 1..) => format!("{sign}{hours}:{rest}"),
        (0, _) => format!("{sign}00:{rest}"),
        (days, hours) => format!("{sign}{days}:{hours:02}:{rest}"),
    }
}

/// `Mon Mar  4 10:00:00`
pub fn date(time: Timestamp) -> String {
    clock::local(time).strftime("%a %b %e %T").to_string()
}

/// `[a][b]`
pub fn bracketed(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    Some(items.into_iter().map(|item| format!("[{item}]")).collect::<String>())
        .filter(|text| !text.is_empty())
        .unwrap_or(NONE.into())
}

pub fn percent(part: impl Into<f64>, whole: impl Into<f64>) -> f64 {
    let whole = whole.into();
    if whole > 0.0 { 100.0 * part.into() / whole } else { 0.0 }
}

/// A blank where there is no plural, so that columns stay put.
pub fn plural(count: usize) -> char {
    if count == 1 { ' ' } else { 's' }
}

pub fn megabytes(bytes: u64) -> u64 {
    bytes >> 20
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hour_has_one_digit_only_when_it_leads() {
        let shown = [600, -600, 7200, 36_000, 93_600, 8_640_000].map(|seconds| duration(Span::from_seconds(seconds)));
        assert_eq!(shown, ["00:10:00", "-00:10:00", "2:00:00", "10:00:00", "1:02:00:00", "INFINITY"]);
    }
}
