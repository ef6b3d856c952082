//! What one line or block of a listing is about.

use frontend::reasons;
use model::api::JobDetail;

use crate::jobs::{Entry, State};

/// One job, array or member of a listing.
pub(super) struct Row<'a> {
    pub(super) entry: Entry<'a>,
    pub(super) detail: &'a JobDetail,
}

impl Row<'_> {
    /// Why it waits, or why it did not simply run to its end.
    pub(super) fn comment(&self) -> Option<String> {
        match (self.entry.state, self.entry.record) {
            (State::Complete, Some(record)) => {
                record.failure.as_ref().map(|why| reasons::failure(self.entry.words(), why))
            }
            (State::Complete, None) => self.entry.job().dropped_by.as_ref().map(|by| format!("deleted by {by}")),
            (State::Running | State::Suspended | State::Exiting, _) => None,
            (State::Queued | State::Waiting | State::Held, _) => {
                reasons::of_job(self.detail).into_iter().next().map(|why| format!("Not Running: {why}"))
            }
        }
    }
}
