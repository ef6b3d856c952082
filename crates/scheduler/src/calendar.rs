//! What a calendar says at an instant, and until when. Its times are those of the wall clock in the master's zone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp as Instant};
use model::config::{Calendar, CalendarEntry, CalendarState};
use model::{Name, Timestamp};

use crate::Scheduler;

/// How far ahead a change is looked for, in days. The search begins again from there.
const HORIZON: usize = 400;
/// How many of a calendar's open and closed periods a forecast looks through.
const PERIODS_AHEAD: usize = 64;

/// The state at `time`, and when it is next worth asking.
pub(crate) fn period(calendar: &Calendar, zone: &TimeZone, time: Timestamp) -> (CalendarState, Option<Timestamp>) {
    let Ok(now) = Instant::from_millisecond(time.0) else { return (CalendarState::On, None) };
    let state = state_at(calendar, zone, now);
    let entries = || calendar.year.value.iter().chain(&calendar.week.value);
    let edges: Vec<u32> =
        entries().flat_map(|entry| &entry.times).flat_map(|&(from, until)| [from, until]).chain([0]).collect();
    let days = if calendar.year.value.is_empty() { 9 } else { HORIZON };
    // The wall clock also crosses an edge when it is set back or forward.
    let shifts: Vec<Instant> = zone.following(now).take(3).map(|transition| transition.timestamp()).collect();

    let mut last = now;
    for day in zone.to_datetime(now).date().series(jiff::Span::new().days(1)).take(days) {
        let wall = edges
            .iter()
            .filter_map(|&edge| day.to_datetime(Time::MIN).checked_add(SignedDuration::from_secs(edge.into())).ok());
        let instants = wall
            .flat_map(|wall| [zone.to_ambiguous_timestamp(wall).earlier(), zone.to_ambiguous_timestamp(wall).later()]);
        let shifts = shifts.iter().copied().filter(|&shift| zone.to_datetime(shift).date() == day);
        let candidates: Vec<Instant> = instants.flatten().chain(shifts).filter(|&instant| instant > now).collect();
        last = candidates.iter().copied().fold(last, Instant::max);
        if let Some(change) = candidates.into_iter().filter(|&instant| state_at(calendar, zone, instant) != state).min()
        {
            return (state, Some(Timestamp(change.as_millisecond())));
        }
    }
    (
        state,
        (days == HORIZON && state != CalendarState::On || has_later_dates(calendar, zone, last))
            .then(|| Timestamp(last.as_millisecond())),
    )
}

/// The next times at which the calendar opens.
fn openings(calendar: &Calendar, zone: &TimeZone, now: Timestamp) -> Vec<Timestamp> {
    let mut openings = Vec::new();
    let (_, mut next) = period(calendar, zone, now);
    for _ in 0..PERIODS_AHEAD {
        let Some(time) = next else { break };
        let (state, until) = period(calendar, zone, time);
        if state == CalendarState::On {
            openings.push(time);
        }
        next = until;
    }
    openings
}

/// The openings of all calendars, in order.
#[derive(Debug, Default)]
pub(crate) struct Openings {
    times: Arc<[Timestamp]>,
    /// The periods that the calendars were in when `times` was worked out.
    periods: BTreeMap<Name, (CalendarState, Option<Timestamp>)>,
}

impl Scheduler {
    pub(crate) fn calendar_openings(&mut self) -> Arc<[Timestamp]> {
        let known = &mut self.calendar_openings;
        if known.periods != self.availability.calendars {
            let calendars = self.config.calendars.values();
            let times: BTreeSet<Timestamp> = calendars.flat_map(|it| openings(it, &self.zone, self.now)).collect();
            *known = Openings { times: times.into_iter().collect(), periods: self.availability.calendars.clone() };
        }
        known.times.clone()
    }
}

fn has_later_dates(calendar: &Calendar, zone: &TimeZone, after: Instant) -> bool {
    let day = day_number(zone.to_datetime(after).date());
    calendar.year.value.iter().flat_map(|entry| &entry.days).any(|&(_, last)| last >= day)
}

fn day_number(date: Date) -> i32 {
    (date.duration_since(jiff::civil::date(1970, 1, 1)).as_secs() / 86_400) as i32
}

fn state_at(calendar: &Calendar, zone: &TimeZone, instant: Instant) -> CalendarState {
    let wall = zone.to_datetime(instant);
    let second = wall.time().duration_since(Time::MIN).as_secs() as u32;
    // A range that ends before it begins wraps round.
    let on_day = |entry: &CalendarEntry, day: i32| {
        let within = |&(first, last): &(i32, i32)| {
            if first <= last { first <= day && day <= last } else { first <= day || day <= last }
        };
        entry.days.is_empty() || entry.days.iter().any(within)
    };
    let at_second = |entry: &&CalendarEntry| {
        let within = |&(from, until): &(u32, u32)| {
            if from < until { from <= second && second < until } else { from <= second || second < until }
        };
        entry.times.is_empty() || entry.times.iter().any(within)
    };
    let (date, weekday) = (day_number(wall.date()), wall.weekday().to_monday_zero_offset().into());
    let is_special = calendar.year.value.iter().any(|entry| on_day(entry, date));
    let (entries, day) = if is_special { (&calendar.year.value, date) } else { (&calendar.week.value, weekday) };
    entries
        .iter()
        .filter(|entry| on_day(entry, day))
        .filter(at_second)
        .map(|entry| entry.state)
        .max()
        .unwrap_or(CalendarState::On)
}

#[cfg(test)]
mod tests {
    use CalendarState::*;
    use model::Spelled;

    use super::*;

    fn ask(year: Vec<CalendarEntry>, week: Vec<CalendarEntry>, time: &str) -> (CalendarState, String) {
        let calendar =
            Calendar { calendar_name: "c".into(), year: Spelled::new(year, ""), week: Spelled::new(week, "") };
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let (state, until) = period(&calendar, &zone, Timestamp(time.parse::<Instant>().unwrap().as_millisecond()));
        (state, until.map_or("never".into(), |until| Instant::from_millisecond(until.0).unwrap().to_string()))
    }

    fn daily(from: u32, until: u32) -> Vec<CalendarEntry> {
        vec![CalendarEntry { days: Vec::new(), times: vec![(from * 60, until * 60)], state: Off }]
    }

    #[test]
    fn edges_follow_the_wall_clock_across_daylight_saving() {
        let nights = || daily(20 * 60, 6 * 60);
        assert_eq!(ask(vec![], nights(), "2027-03-26T22:00Z"), (Off, "2027-03-27T05:00:00Z".into()));
        assert_eq!(ask(vec![], nights(), "2027-03-27T22:00Z"), (Off, "2027-03-28T04:00:00Z".into()));
        // 02:30 does not exist on that day, and comes twice in October.
        assert_eq!(ask(vec![], daily(150, 240), "2027-03-28T00:00Z"), (On, "2027-03-28T01:00:00Z".into()));
        assert_eq!(ask(vec![], daily(150, 240), "2027-10-31T00:45Z"), (Off, "2027-10-31T01:00:00Z".into()));
        assert_eq!(ask(vec![], daily(150, 240), "2027-10-31T01:00Z"), (On, "2027-10-31T01:30:00Z".into()));
    }

    #[test]
    fn a_day_of_the_year_overrides_the_week() {
        let day = day_number(jiff::civil::date(2027, 1, 1));
        let holiday = vec![CalendarEntry { days: vec![(day, day)], times: Vec::new(), state: On }];
        let always_off = || vec![CalendarEntry { days: vec![(0, 6)], times: Vec::new(), state: Off }];
        assert_eq!(ask(holiday, always_off(), "2027-01-01T12:00Z"), (On, "2027-01-01T23:00:00Z".into()));
        assert_eq!(ask(vec![], always_off(), "2027-01-01T12:00Z"), (Off, "never".into()));
    }
}
