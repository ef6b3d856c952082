//! What changes from moment to moment: load, calendars, the states of queues, and which are open for work.

pub(crate) mod availability;
pub(crate) mod calendar;
mod conditions;
mod load;
pub(crate) mod open;
pub(crate) mod state;
mod subordination;
