//! Times, sizes and dates as Torque writes them.

use frontend::clock::{self, PartialDate};
use jiff::civil::{Date, DateTime, Time};
use model::{Span, Timestamp};

use crate::ids::digits;

const PREFIXES: [&str; 6] = ["", "k", "m", "g", "t", "p"];
const WORD_BYTES: u64 = 8;

/// `[[[DD:]HH:]MM:]SS[.fraction]`, in seconds.
pub fn time(text: &str) -> Result<u64, String> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let fields: Vec<&str> = whole.rsplit(':').collect();
    let add = |sum: u64, (field, unit): (&&str, u64)| sum.checked_add(digits::<u64>(field)?.checked_mul(unit)?);
    let seconds = fields.iter().zip([1, 60, 3600, 86_400]).try_fold(0, add);
    let is_sound = fields.len() <= 4 && digits::<u128>(fraction).is_some();
    let seconds = seconds.filter(|&seconds| is_sound && seconds < 1 << 40);
    let rounded = |seconds| seconds + u64::from(fraction >= "5");
    seconds.map(rounded).ok_or_else(|| format!("\"{text}\" is not a time; write [[[DD:]HH:]MM:]SS"))
}

pub fn show_time(seconds: u64) -> String {
    Span::from_seconds(seconds.try_into().unwrap_or(i64::MAX)).to_string()
}

/// In bytes.
pub fn size(text: &str) -> Result<u64, String> {
    let lower = text.to_ascii_lowercase();
    let (count, unit) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit()).unwrap_or(lower.len()));
    let (prefix, each) =
        unit.strip_suffix('w').map_or((unit.strip_suffix('b').unwrap_or(unit), 1), |it| (it, WORD_BYTES));
    let power = PREFIXES.iter().chain(&["e"]).position(|known| *known == prefix);
    let bytes = || digits::<u64>(count)?.checked_mul(1 << (10 * power?))?.checked_mul(each);
    bytes().ok_or_else(|| format!("\"{text}\" is not a size; write a whole number and a unit, such as 1500mb"))
}

/// As it was typed, in lower case and with its unit spelled out.
pub fn normal_size(text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    if lower.ends_with(['b', 'w']) { lower } else { lower + "b" }
}

/// In the largest unit that it is a whole number of.
pub fn show_size(bytes: u64) -> String {
    let power = if bytes == 0 { 0 } else { (bytes.trailing_zeros() as usize / 10).min(PREFIXES.len() - 1) };
    format!("{}{}b", bytes >> (10 * power), PREFIXES[power])
}

pub fn kilobytes(bytes: u64) -> String {
    format!("{}kb", bytes >> 10)
}

/// `Mon Mar  4 09:58:00 2024`
pub fn ctime(time: Timestamp) -> String {
    clock::local(time).strftime("%a %b %e %T %Y").to_string()
}

/// `03/04/2024 09:58:00`
pub const LOG_TIME: &str = "%m/%d/%Y %T";

pub fn log_time(time: Timestamp) -> String {
    clock::local(time).strftime(LOG_TIME).to_string()
}

pub fn instant(local: DateTime) -> Option<Timestamp> {
    Some(Timestamp(clock::zone().to_timestamp(local).ok()?.as_millisecond()))
}

/// `[[[[CC]YY]MM]DD]hhmm[.SS]`. What is left out is filled in so that the date is in the future.
pub fn date(text: &str, now: DateTime) -> Result<DateTime, String> {
    let read = || {
        let (main, second) = text.split_once('.').unwrap_or((text, "00"));
        digits::<u64>(main)?;
        if !matches!(main.len(), 4 | 6 | 8 | 10 | 12) || second.len() != 2 {
            return None;
        }
        let field = |from_end: usize| digits::<i8>(main.get(main.len().checked_sub(2 * from_end + 2)?..)?.get(..2)?);
        let time = Time::new(field(1)?, field(0)?, digits(second)?, 0).ok()?;
        let partial = match (field(5), field(4), field(3), field(2)) {
            (century, Some(year), Some(month), Some(day)) => {
                let century = century.unwrap_or(if year < 69 { 20 } else { 19 });
                return Some(Date::new(i16::from(century) * 100 + i16::from(year), month, day).ok()?.to_datetime(time));
            }
            (.., Some(month), Some(day)) => PartialDate::MonthAndDay(month, day),
            (.., Some(day)) => PartialDate::Day(day),
            _ => PartialDate::AnyDay,
        };
        partial.dates_from(now.date()).map(|day| day.to_datetime(time)).find(|date| *date >= now)
    };
    read().ok_or_else(|| format!("\"{text}\" is not a date; write [[[[CC]YY]MM]DD]hhmm[.SS]"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_count_from_the_right() {
        let times = [("3600", 3600), ("45:00", 2700), ("1:0:0", 3600), ("00:10:00:00", 36_000), ("90:00.6", 5401)];
        for (text, seconds) in times {
            assert_eq!(time(text), Ok(seconds), "{text}");
        }
        assert!(
            ["", "1h", "1::0", "1:1:1:1:1", "-5", "1.x", "99999999999999999999"].iter().all(|it| time(it).is_err())
        );
        assert_eq!(show_time(720 * 3600), "720:00:00");
    }

    #[test]
    fn sizes_are_powers_of_1024_in_any_case() {
        assert_eq!(["8g", "8gb", "8GB", "1gw"].map(size), [0; 4].map(|_| Ok(8 << 30)));
        assert!(["1.5gb", "gb", "4 gb", "1x", "99eb"].iter().all(|text| size(text).is_err()));
        assert_eq!([normal_size("8G"), show_size(3 << 20), show_size(1025)], ["8gb", "3mb", "1025b"]);
    }

    #[test]
    fn a_partial_date_lies_ahead() {
        let read = |text| date(text, jiff::civil::datetime(2024, 3, 4, 10, 0, 0, 0)).map(|date| date.to_string());
        assert_eq!(read("0930").unwrap(), "2024-03-05T09:30:00");
        assert_eq!(read("011200.05").unwrap(), "2024-04-01T12:00:05");
        assert_eq!(read("202001020304").unwrap(), "2020-01-02T03:04:00");
        assert_eq!(read("02291200").unwrap(), "2028-02-29T12:00:00");
        let on_the_last_of_january = jiff::civil::datetime(2025, 1, 31, 10, 0, 0, 0);
        assert_eq!(date("301200", on_the_last_of_january).unwrap().to_string(), "2025-03-30T12:00:00");
        assert!(["930", "2561", "1200.5"].iter().all(|text| read(text).is_err()));
    }
}
