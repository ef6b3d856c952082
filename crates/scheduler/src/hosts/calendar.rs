//! What a calendar says at an instant, and until when. Its times are those of the wall clock in the master's zone.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp as Instant};
use model::config::{Calendar, CalendarEntry, CalendarState, Config};
use model::{Name, Timestamp};

/// How far ahead a change is looked for, in days. The search begins again from there.
const HORIZON: usize = 400;
/// A calendar with no dates repeats within this many days, daylight saving included.
const WEEK_HORIZON: usize = 9;
/// How many of a calendar's open and closed periods a forecast looks through.
const PERIODS_AHEAD: usize = 64;

/// A calendar's state, and when it is next worth asking.
pub(crate) type Period = (CalendarState, Option<Timestamp>);

/// The periods that all calendars are in.
pub(crate) struct Calendars {
    zone: TimeZone,
    periods: BTreeMap<Name, Period>,
    /// Worked out when a forecast first needs them, and good until a period ends.
    openings: OnceCell<Vec<Timestamp>>,
}

impl Calendars {
    pub fn new(zone: TimeZone) -> Self {
        Self { zone, periods: BTreeMap::new(), openings: OnceCell::new() }
    }

    pub fn clear(&mut self) {
        self.periods.clear();
        self.openings.take();
    }

    /// Returns whether any calendar has entered another period.
    pub fn update(&mut self, config: &Config, now: Timestamp) -> bool {
        let mut has_changed = false;
        for (name, calendar) in &config.calendars {
            let current = self.period_at(calendar, now);
            has_changed |= self.periods.insert(name.clone(), current) != Some(current);
        }
        if has_changed {
            self.openings.take();
        }
        has_changed
    }

    pub fn is_empty(&self) -> bool {
        self.periods.is_empty()
    }

    pub fn state(&self, name: &str) -> CalendarState {
        self.periods.get(name).map_or(CalendarState::On, |(state, _)| *state)
    }

    pub fn next_change(&self) -> Option<Timestamp> {
        self.periods.values().filter_map(|(_, until)| *until).min()
    }

    /// For now or a later time.
    pub fn period_at(&self, calendar: &Calendar, time: Timestamp) -> Period {
        match self.periods.get(&calendar.calendar_name) {
            Some(&(state, until)) if until.is_none_or(|until| time < until) => (state, until),
            _ => period(calendar, &self.zone, time),
        }
    }

    /// The next times at which any calendar opens, in order.
    pub fn openings(&self, config: &Config, now: Timestamp) -> &[Timestamp] {
        self.openings.get_or_init(|| {
            let times = config.calendars.values().flat_map(|calendar| openings(calendar, &self.zone, now));
            times.collect::<BTreeSet<_>>().into_iter().collect()
        })
    }
}

fn period(calendar: &Calendar, zone: &TimeZone, time: Timestamp) -> Period {
    let Ok(now) = Instant::from_millisecond(time.0) else { return (CalendarState::On, None) };
    let state = state_at(calendar, zone, now);
    let mut edges = vec![0];
    for entry in calendar.year.value.iter().chain(&calendar.week.value) {
        edges.extend(entry.times.iter().flat_map(|&(from, until)| [from, until]));
    }
    let has_dates = !calendar.year.value.is_empty();
    // The wall clock also crosses an edge when it is set back or forward.
    let shifts: Vec<Instant> = zone.following(now).take(3).map(|transition| transition.timestamp()).collect();

    let mut last = now;
    let days = zone.to_datetime(now).date().series(jiff::Span::new().days(1));
    for day in days.take(if has_dates { HORIZON } else { WEEK_HORIZON }) {
        let mut candidates = instants_of(zone, day, &edges);
        candidates.extend(shifts.iter().filter(|&&shift| zone.to_datetime(shift).date() == day));
        candidates.retain(|&instant| instant > now);
        candidates.sort_unstable();
        if let Some(change) = candidates.iter().find(|&&instant| state_at(calendar, zone, instant) != state) {
            return (state, Some(Timestamp(change.as_millisecond())));
        }
        last = candidates.into_iter().fold(last, Instant::max);
    }
    if (has_dates && state != CalendarState::On) || has_later_dates(calendar, zone, last) {
        return (state, Some(Timestamp(last.as_millisecond())));
    }
    (state, None)
}

/// When the wall clock shows these seconds of a day. Around a shift, that is twice or only nearly.
fn instants_of(zone: &TimeZone, day: Date, seconds: &[u32]) -> Vec<Instant> {
    let mut instants = Vec::new();
    for &second in seconds {
        if let Ok(wall) = day.to_datetime(Time::MIN).checked_add(SignedDuration::from_secs(second.into())) {
            instants.extend(zone.to_ambiguous_timestamp(wall).earlier());
            instants.extend(zone.to_ambiguous_timestamp(wall).later());
        }
    }
    instants
}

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
    let date = day_number(wall.date());
    // A day that the year's entries name is left to them alone.
    let (entries, day) = if calendar.year.value.iter().any(|entry| covers_day(entry, date)) {
        (&calendar.year.value, date)
    } else {
        (&calendar.week.value, wall.weekday().to_monday_zero_offset().into())
    };
    let current = entries.iter().filter(|entry| covers_day(entry, day) && covers_second(entry, second));
    current.map(|entry| entry.state).max().unwrap_or(CalendarState::On)
}

/// Here and below, a range that ends before it begins wraps round.
fn covers_day(entry: &CalendarEntry, day: i32) -> bool {
    let is_within = |&(first, last): &(i32, i32)| {
        if first <= last { first <= day && day <= last } else { first <= day || day <= last }
    };
    entry.days.is_empty() || entry.days.iter().any(is_within)
}

fn covers_second(entry: &CalendarEntry, second: u32) -> bool {
    let is_within = |&(from, until): &(u32, u32)| {
        if from < until { from <= second && second < until } else { from <= second || second < until }
    };
    entry.times.is_empty() || entry.times.iter().any(is_within)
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
