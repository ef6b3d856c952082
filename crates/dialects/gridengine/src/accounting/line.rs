//! An entry as one line of an accounting file, written and read.

use std::fmt::{self, Display};
use std::str::FromStr;

use itertools::Itertools;
use model::Name;

use super::entry::{Entry, RUSAGE};
use crate::text::shown;

/// Before advance reservations, a line ended after `maxvmem`.
const FEWEST_FIELDS: usize = 43;
/// No time in seconds reaches this before the year 5000, and every time in milliseconds has since 1973.
const LEAST_MILLISECONDS: i64 = 100_000_000_000;

/// Whether a line of a file is blank or a comment.
pub fn holds_no_entry(line: &str) -> bool {
    line.trim().is_empty() || line.starts_with('#')
}

/// The format has no escapes, so whatever could end a field or a line becomes `_`.
fn field(text: &str) -> impl Display {
    let breaks = |c: char| c == ':' || model::text::is_unprintable(c);
    text.split(breaks).format("_")
}

impl Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let real = |number: f64| shown(move |f| write!(f, "{number:.6}"));
        let counts = RUSAGE.iter().zip(self.rusage).map(|(&name, count)| {
            shown(move |f| write!(f, "{count:.*}", if matches!(name, "ru_maxrss" | "ru_inblock") { 6 } else { 0 }))
        });
        let fields: [&dyn Display; 31] = [
            &field(&self.queue),
            &field(&self.host),
            &field(&self.group),
            &field(&self.owner),
            &field(&self.name),
            &self.job,
            &field(&self.account),
            &self.priority,
            &self.submitted,
            &self.started,
            &self.ended,
            &self.failed,
            &self.exit_status,
            &self.wallclock,
            &real(self.user_time),
            &real(self.system_time),
            &counts.format(":"),
            &field(&self.project),
            &field(&self.department),
            &field(&self.pe),
            &self.slots,
            &self.task,
            &real(self.cpu),
            &real(self.mem),
            &real(self.io),
            &field(&self.category),
            &real(self.io_wait),
            &field(&self.step),
            &real(self.max_vmem),
            &self.reservation,
            &self.reservation_submitted,
        ];
        fields.iter().format(":").fmt(f)
    }
}

/// Why a line is no entry.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadLine {
    #[error("it has {0} fields, not at least {FEWEST_FIELDS}")]
    TooShort(usize),
    #[error("field {field} is \"{text}\", not a number")]
    NotANumber { field: usize, text: String },
}

/// A line's fields, counted from 1 as accounting(5) counts them. Those that an old line lacks are 0.
struct Fields<'a>(Vec<&'a str>);

impl Fields<'_> {
    fn text(&self, field: usize) -> Name {
        self.0[field - 1].into()
    }

    fn number<T: FromStr>(&self, field: usize) -> Result<T, BadLine> {
        let text = self.0.get(field - 1).map_or("0", |text| text.trim());
        text.parse().map_err(|_| BadLine::NotANumber { field, text: text.into() })
    }

    fn time(&self, field: usize) -> Result<i64, BadLine> {
        self.number(field).map(|time: i64| if time >= LEAST_MILLISECONDS { time / 1000 } else { time })
    }
}

/// Later Grid Engines add fields at the end, and give times in milliseconds.
impl FromStr for Entry {
    type Err = BadLine;

    fn from_str(line: &str) -> Result<Self, BadLine> {
        let fields = Fields(line.split(':').collect());
        if fields.0.len() < FEWEST_FIELDS {
            return Err(BadLine::TooShort(fields.0.len()));
        }
        let mut rusage = [0.0; RUSAGE.len()];
        for (index, count) in rusage.iter_mut().enumerate() {
            *count = fields.number(17 + index)?;
        }
        Ok(Self {
            queue: fields.text(1),
            host: fields.text(2),
            group: fields.text(3),
            owner: fields.text(4),
            name: fields.text(5),
            job: fields.number(6)?,
            account: fields.text(7),
            priority: fields.number(8)?,
            submitted: fields.time(9)?,
            started: fields.time(10)?,
            ended: fields.time(11)?,
            failed: fields.number(12)?,
            exit_status: fields.number(13)?,
            wallclock: fields.number(14)?,
            user_time: fields.number(15)?,
            system_time: fields.number(16)?,
            rusage,
            project: fields.text(32),
            department: fields.text(33),
            pe: fields.text(34),
            slots: fields.number(35)?,
            task: fields.number(36)?,
            cpu: fields.number(37)?,
            mem: fields.number(38)?,
            io: fields.number(39)?,
            category: fields.0[39].into(),
            io_wait: fields.number(41)?,
            step: fields.text(42),
            max_vmem: fields.number(43)?,
            reservation: fields.number(44)?,
            reservation_submitted: fields.time(45)?,
        })
    }
}
