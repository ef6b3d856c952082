//! When a standing reservation is in force.

use std::ops::Range;

use super::syntax::Entry;
use crate::import::importer::inert;
use crate::units;

const DAY: u64 = 86_400;
const WEEK: u64 = 7 * DAY;
/// Maui's week begins on Sunday.
const DAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

/// Seconds from the start of the week. The last may run on into the next.
#[derive(Clone, Debug, Default)]
pub struct Week(pub Vec<Range<u64>>);

impl Week {
    /// Nothing if an entry cannot be read, which is then its verdict.
    pub fn read(entries: &[&Entry]) -> Option<Self> {
        let given = |attribute: &str| entries.iter().rfind(|entry| entry.attribute == attribute);
        let length = |text: &str| match &*text.to_ascii_uppercase() {
            "DAY" | "DAILY" => Ok(Some(DAY)),
            "WEEK" | "WEEKLY" => Ok(Some(WEEK)),
            "INFINITY" | "INFINITE" => Ok(None),
            _ => Err(format!("\"{text}\" is not DAY, WEEK or INFINITY")),
        };
        let Some(period) = given("PERIOD").map_or(Some(Some(DAY)), |entry| entry.read(length))? else {
            return Some(Self(Vec::from_iter(Some(0..WEEK))));
        };
        let time = |attribute: &str, usual| {
            let weekly = if period == WEEK { given(&format!("W{attribute}")) } else { None };
            if let (Some(weekly), Some(plain)) = (weekly, given(attribute)) {
                plain.judge(Ok(inert(format_args!("{} takes its place", weekly.attribute))));
            }
            weekly.or(given(attribute)).map_or(Some(usual), |entry| entry.read(units::time))
        };
        let start = time("STARTTIME", 0)? % period;
        let end = time("ENDTIME", period)?;
        let end = if end > start { end.min(start + period) } else { end + period };
        let mut days = Vec::new();
        for entry in entries.iter().filter(|entry| entry.attribute == "DAYS" && period == DAY) {
            days.extend(
                entry.read(|_| entry.list().map(days_named).collect::<Result<Vec<_>, _>>())?.into_iter().flatten(),
            );
        }
        let is_listed = |at: &u64| days.is_empty() || days.contains(at);
        Some(Self((0..WEEK / period).filter(is_listed).map(|at| at * period + start..at * period + end).collect()))
    }

    pub fn is_always(&self) -> bool {
        self.0.iter().map(|range| range.end - range.start).sum::<u64>() >= WEEK
    }

    /// As the `week` of a calendar that is off at these times.
    pub fn closed(&self) -> String {
        let clock = |seconds: u64| units::show_time(seconds);
        let pieces = self.0.iter().flat_map(|range| {
            (range.start / DAY..range.end.div_ceil(DAY)).map(move |day| {
                let from = range.start.saturating_sub(day * DAY);
                let until = (range.end - day * DAY).min(DAY);
                format!("{}={}-{}=off", DAYS[day as usize % 7], clock(from), clock(until))
            })
        });
        pieces.collect::<Vec<_>>().join(" ")
    }
}

fn days_named(word: &str) -> Result<Range<u64>, String> {
    let lower = word.to_ascii_lowercase();
    match (0..).zip(DAYS).find(|(_, day)| lower.starts_with(day)) {
        Some((at, _)) => Ok(at..at + 1),
        None if lower.contains("all") => Ok(0..7),
        None => Err(format!("\"{word}\" is not a day such as MON, or ALL")),
    }
}
