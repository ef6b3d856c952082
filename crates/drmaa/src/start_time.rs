//! `[[[[CC]YY/]MM/]DD] hh:mm[:ss] [{-|+}UU:uu]`: the first such time that has not passed.

use bstr::{BStr, ByteSlice};
use frontend::clock::{self, PartialDate};
use jiff::civil::{Date, Time};
use jiff::tz::{Offset, TimeZone};
use model::Timestamp;

use crate::error::{Code, Result};

pub fn resolve(text: &BStr, now: Timestamp, local: &TimeZone) -> Result<Timestamp> {
    let form = "[[[[CC]YY/]MM/]DD] hh:mm[:ss] [{-|+}UU:uu]";
    let time = text.to_str().ok().and_then(|text| first_match(text, now, local));
    time.ok_or_else(|| Code::AttributeFormat.because(format_args!("{text:?} is no start time; write {form}")))
}

fn numbers(text: &str, separator: char) -> Option<Vec<i16>> {
    let number = |part: &str| if part.bytes().all(|byte| byte.is_ascii_digit()) { part.parse().ok() } else { None };
    text.split(separator).map(number).collect()
}

fn small(number: i16) -> Option<i8> {
    number.try_into().ok()
}

fn fixed_zone(sign: i32, text: &str) -> Option<TimeZone> {
    let [hours, minutes @ 0..60] = numbers(text.trim(), ':')?[..] else { return None };
    let seconds = sign * (i32::from(hours) * 3600 + i32::from(minutes) * 60);
    Some(TimeZone::fixed(Offset::from_seconds(seconds).ok()?))
}

fn first_match(text: &str, now: Timestamp, local: &TimeZone) -> Option<Timestamp> {
    let (text, zone) = match text.split_once(['+', '-']) {
        Some((before, offset)) => (before, fixed_zone(if text.contains('-') { -1 } else { 1 }, offset)?),
        None => (text, local.clone()),
    };
    let (date, time) = match text.split_whitespace().collect::<Vec<_>>()[..] {
        [time] => (Vec::new(), time),
        [date, time] => (numbers(date, '/')?, time),
        _ => return None,
    };
    let (hour, minute, second) = match numbers(time, ':')?[..] {
        [hour, minute] => (hour, minute, 0),
        // A leap second is allowed, and the clock has none.
        [hour, minute, second @ 0..=61] => (hour, minute, second.min(59)),
        _ => return None,
    };
    let time = Time::new(small(hour)?, small(minute)?, small(second)?, 0).ok()?;
    let today = zone.to_datetime(clock::instant(now)).date();
    let at = |date: Date| Some(Timestamp(zone.to_timestamp(date.to_datetime(time)).ok()?.as_millisecond()));
    let partial = match date[..] {
        [] => PartialDate::AnyDay,
        [day] => PartialDate::Day(small(day)?),
        [month, day] => PartialDate::MonthAndDay(small(month)?, small(day)?),
        [year @ ..100, month, day] => PartialDate::WithoutCentury(year, small(month)?, small(day)?),
        [year, month, day] => return at(Date::new(year, small(month)?, small(day)?).ok()?),
        _ => return None,
    };
    partial.dates_from(today).filter_map(at).find(|time| time.seconds() >= now.seconds())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(text: &str) -> Option<String> {
        let now = Timestamp("2030-01-31T12:00:00Z".parse::<jiff::Timestamp>().unwrap().as_millisecond());
        resolve(text.into(), now, &TimeZone::UTC).ok().map(|time| clock::instant(time).to_string())
    }

    #[test]
    fn what_is_left_out_comes_from_the_next_occasion() {
        let cases = [
            ("12:00", "2030-01-31T12:00:00Z"),
            ("11:59:59", "2030-02-01T11:59:59Z"),
            ("30 08:00", "2030-03-30T08:00:00Z"),
            ("02/29 08:00", "2032-02-29T08:00:00Z"),
            ("31/05/06 07:08:09", "2031-05-06T07:08:09Z"),
            ("2002/09/03 16:47:27 -07:00", "2002-09-03T23:47:27Z"),
            ("13:30 +02:00", "2030-02-01T11:30:00Z"),
        ];
        for (text, time) in cases {
            assert_eq!(resolved(text).as_deref(), Some(time), "{text}");
        }
    }

    #[test]
    fn what_is_no_time_is_refused() {
        for text in ["", "noon", "24:00", "32 08:00", "2031/02/29 08:00", "1/2/3/4 08:00", "08:00 +1", "08:00 +99:00"] {
            assert_eq!(resolved(text), None, "{text}");
        }
    }
}
