//! Calendars: when a queue is open, closed or suspended.

use serde::{Deserialize, Serialize};

use crate::Name;
use crate::Spelled;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calendar {
    pub calendar_name: Name,
    /// Days are counted from 1970-01-01. A day that these entries name ignores `week`.
    pub year: Spelled<Vec<CalendarEntry>>,
    /// Days are counted from Monday, 0.
    pub week: Spelled<Vec<CalendarEntry>>,
}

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
