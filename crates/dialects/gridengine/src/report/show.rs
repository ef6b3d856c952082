//! How Grid Engine's reports write times, sizes, ranges and resources.

use std::fmt::Display;

use frontend::clock;
use itertools::join;
use model::api::{Level, ResourceView, Source};
use model::job::SlotRange;
use model::{TaskRange, TaskSet, Timestamp, Value, ValueType};

use crate::options::notation::OPEN_END;
use crate::text::shown;

/// `Tue Nov 14 22:13:20 2023`
pub fn long_time(time: Timestamp) -> impl Display {
    clock::local(time).strftime("%a %b %e %T %Y")
}

/// `11/14/2023 22:13:20`
pub fn table_time(time: Timestamp) -> impl Display {
    clock::local(time).strftime("%m/%d/%Y %T")
}

/// `2023-11-14T22:13:20`
pub fn xml_time(time: Timestamp) -> impl Display {
    clock::local(time).strftime("%FT%T")
}

/// `hh:mm:ss`, after the days if there are any or `always_days` is set.
pub fn duration(seconds: u64, always_days: bool) -> String {
    let days = if always_days || seconds >= 86_400 { format!("{}:", seconds / 86_400) } else { String::new() };
    format!("{days}{:02}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60)
}

/// Bytes under the largest binary prefix that leaves at least 1: `1.500G`.
pub fn size(bytes: f64, decimals: usize) -> String {
    let power = (1..=4).rev().find(|&power| bytes.abs() >= 1024f64.powi(power)).unwrap_or(0);
    format!("{:.decimals$}{}", bytes / 1024f64.powi(power), ["", "K", "M", "G", "T"][power as usize])
}

pub fn slot_ranges(ranges: &[SlotRange]) -> impl Display {
    let range = |&SlotRange { min, max }| {
        shown(move |f| if min == max { write!(f, "{min}") } else { write!(f, "{min}-{}", max.min(OPEN_END)) })
    };
    join(ranges.iter().map(range), ",")
}

/// `1-4:1,6,7,11-19:2`: three or more tasks at equal distances fold into a range, whatever the array's own step.
pub fn tasks(set: &TaskSet) -> impl Display {
    let mut folded: Vec<TaskRange> = Vec::new();
    for range in set.ranges() {
        match range.count() {
            1 => match folded[..] {
                [.., ref mut last] if last.count() > 2 && range.first - last.last == last.step => {
                    last.last = range.last
                }
                [.., a, b] if a.count() + b.count() == 2 && b.first - a.first == range.first - b.first => {
                    folded.truncate(folded.len() - 2);
                    folded.push(TaskRange { first: a.first, last: range.first, step: b.first - a.first });
                }
                _ => folded.push(range),
            },
            2 => folded.extend([range.first, range.last].map(TaskRange::single)),
            _ => folded.push(range),
        }
    }
    shown(move |f| {
        let one =
            |&range: &TaskRange| shown(move |f| if range.count() == 1 { range.first.fmt(f) } else { range.fmt(f) });
        join(folded.iter().map(one), ",").fmt(f)
    })
}

/// `qstat` writes an integer as `2`, and `qhost` as `2.000000`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Integers {
    Bare,
    WithDecimals,
}

pub fn value(kind: ValueType, value: &Value, integers: Integers) -> String {
    match (value, kind) {
        (Value::Text(text), _) => text.to_string(),
        (Value::Number(amount), _) if amount.is_infinite() => "infinity".into(),
        (Value::Number(amount), ValueType::Memory) => size(amount.to_f64(), 3),
        (Value::Number(amount), ValueType::Time) => amount.to_span().to_string(),
        (Value::Number(amount), ValueType::Int | ValueType::Map) if integers == Integers::Bare => amount.to_string(),
        (Value::Number(amount), _) => format!("{:.6}", amount.to_f64()),
    }
}

/// The two letters that say where a value comes from, such as `hc`.
pub fn dominance(resource: &ResourceView) -> String {
    let level = match resource.level {
        Level::Global => 'g',
        Level::Host => 'h',
        Level::Queue => 'q',
    };
    let source = match resource.source {
        Source::Fixed => 'f',
        Source::Consumable => 'c',
        Source::Load => 'l',
    };
    String::from_iter([level, source])
}

/// `hc:scratch=6.500G`
pub fn resource(resource: &ResourceView, integers: Integers) -> String {
    format!("{}:{}={}", dominance(resource), resource.name, value(resource.kind, &resource.value, integers))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_fold_as_grid_engine_folds_them() {
        let folded = |members: &[u32]| tasks(&members.iter().copied().collect()).to_string();
        assert_eq!(folded(&[1, 2, 3, 4, 6, 7, 11, 13, 15, 17, 19]), "1-4:1,6,7,11-19:2");
        assert_eq!(folded(&[1, 3, 5, 7, 8, 10, 11, 15, 18, 20]), "1-5:2,7,8,10,11,15,18,20");
        assert_eq!(folded(&[1, 5, 6, 7]), "1,5-7:1");
        assert_eq!(folded(&[1, 3]), "1,3");
    }

    #[test]
    fn sizes_and_durations_carry_their_units() {
        assert_eq!([size(500.0, 3), size(6.5 * 1024f64.powi(3), 3), size(0.0, 1)], ["500.000", "6.500G", "0.0"]);
        assert_eq!([duration(61, false), duration(61, true)], ["00:01:01", "0:00:01:01"]);
        assert_eq!(duration(90 * 86_400 + 3600, false), "90:01:00:00");
    }
}
