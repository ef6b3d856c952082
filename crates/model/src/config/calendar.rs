//! Calendars: when a queue is open, closed or suspended.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::rules::object_name;
use super::{Attribute, Notation, Problem, Typed, is_none, record, words, written};
use crate::{Name, Spelled};

record! {
    /// When the queues that name it are off or suspended.
    pub struct Calendar: Attribute::PLAIN => {
        calendar_name: Name = "template".into() => must_be(object_name),
        /// Days are counted from 1970-01-01. A day that these entries name ignores `week`.
        year: Spelled<Vec<CalendarEntry>> = written("NONE") => must_be(year_entries),
        /// Days are counted from Monday, 0.
        week: Spelled<Vec<CalendarEntry>> = written("NONE") => must_be(week_entries),
    }
}

fn year_entries(text: &str) -> Result<(), Problem> {
    entries(text, date)?;
    Ok(())
}

fn week_entries(text: &str) -> Result<(), Problem> {
    entries(text, weekday)?;
    Ok(())
}

/// The state of some days, at some times.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CalendarEntry {
    /// Inclusive ranges. None means every day.
    pub days: Vec<(i32, i32)>,
    /// Seconds of the local day, from and until. None means all day; one that ends before it begins wraps midnight.
    pub times: Vec<(u32, u32)>,
    pub state: CalendarState,
}

/// Where entries overlap, the greater state wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum CalendarState {
    Off,
    Suspended,
    On,
}

words!(CalendarState {
    Off = "off",
    Suspended = "suspended",
    On = "on",
});

/// Only dates hold dots. Each attribute's own rule keeps the two kinds apart.
impl Typed for Vec<CalendarEntry> {
    fn parse(text: &str) -> Result<Self, Problem> {
        entries(text, if text.contains('.') { date } else { weekday })
    }
}

/// Reads a range of days, given its two ends.
type Days = fn(&str, &str) -> Result<Vec<(i32, i32)>, Problem>;

fn entries(text: &str, days: Days) -> Result<Vec<CalendarEntry>, Problem> {
    // A folded line has blanks after its commas.
    let tight = text.split(',').map(str::trim).collect::<Vec<_>>().join(",");
    tight.split_whitespace().filter(|word| !is_none(word)).map(|word| entry(word, days)).collect()
}

/// `[days=][times=][state]`
fn entry(word: &str, days: Days) -> Result<CalendarEntry, Problem> {
    let mut parts: Vec<&str> = word.split('=').collect();
    let state = match parts.last().map(|last| CalendarState::read(last)) {
        Some(Ok(state)) => parts.pop().map(|_| state),
        _ => None,
    };
    let is_times = |part: &mut &str| part.bytes().all(|byte| byte.is_ascii_digit() || b":-,".contains(&byte));
    let times = parts.pop_if(is_times).into_iter().flat_map(|list| list.split(',')).map(time_range);
    let mut entry = CalendarEntry {
        days: Vec::new(),
        times: times.collect::<Result<_, _>>()?,
        state: state.unwrap_or(CalendarState::Off),
    };
    if parts.len() > 1 {
        return Err(format!("\"{word}\" is not days=times=state, with a state of on, off or suspended"));
    }
    for range in parts.iter().flat_map(|list| list.split(',')) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        entry.days.extend(days(first, last)?);
    }
    Ok(entry)
}

fn time_range(range: &str) -> Result<(u32, u32), Problem> {
    let second = |time: &str| {
        let parts = time.split(':').map(|part| part.parse::<u8>().ok()).collect::<Option<Vec<_>>>()?;
        let second = parts.iter().zip([3600, 60, 1]).map(|(&part, unit)| u32::from(part) * unit).sum();
        (parts.len() <= 3 && parts[1..].iter().all(|&part| part < 60) && second <= 86400).then_some(second)
    };
    let ends = range.split_once('-').and_then(|(from, until)| second(from).zip(second(until)));
    ends.filter(|(from, until)| from != until)
        .ok_or_else(|| format!("\"{range}\" is not two different times of day, such as 6-20:30"))
}

fn position(names: &str, name: &str) -> Option<i8> {
    (0..).zip(names.split(' ')).find(|(_, known)| known.eq_ignore_ascii_case(name)).map(|(at, _)| at)
}

fn weekday(first: &str, last: &str) -> Result<Vec<(i32, i32)>, Problem> {
    let day = |name| {
        let found = position("mon tue wed thu fri sat sun", name).map(i32::from);
        found.ok_or_else(|| format!("\"{name}\" is not a day of the week; write mon, tue, ... sun"))
    };
    let first = day(first)?;
    let last = day(last)?;
    Ok(if first <= last { vec![(first, last)] } else { vec![(first, 6), (0, last)] })
}

fn date(first: &str, last: &str) -> Result<Vec<(i32, i32)>, Problem> {
    let number = |text: &str| {
        let [day, month, year] = text.split('.').collect::<Vec<_>>()[..] else { return None };
        let named = position("jan feb mar apr may jun jul aug sep oct nov dec", month).map(|at| at + 1);
        let date = Date::new(year.parse().ok()?, named.or(month.parse().ok())?, day.parse().ok()?).ok()?;
        Some(date.since(Date::constant(1970, 1, 1)).ok()?.get_days()).filter(|&days| days >= 0)
    };
    let day = |text| number(text).ok_or_else(|| format!("\"{text}\" is not a date; write day.month.year"));
    let range = (day(first)?, day(last)?);
    if range.0 <= range.1 { Ok(vec![range]) } else { Err(format!("{last} is before {first}")) }
}
