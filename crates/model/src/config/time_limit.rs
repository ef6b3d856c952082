//! A queue's one limit on run time, which two of its attributes show.
//!
//! `h_rt` ends jobs, and backfill counts on it. `run_time` in the rule `most` also refuses a job that asks for more. A
//! queue may have `h_rt` alone. Where it has both they are equal, whichever of them a command has changed.

use super::Queue;
use crate::job::StandardResource::RunTime;
use crate::{Amount, Span, Spelled};

impl Queue {
    /// On the hosts that have no `h_rt` of their own. Release 0.1.0 let the two differ, and the lesser binds.
    pub fn time_limit(&self) -> Span {
        self.h_rt.default.value.min(self.most_run_time().unwrap_or(Span::FOREVER))
    }

    /// For a queue that comes whole, as from files. If the two differ, it takes the lesser and returns a warning.
    pub fn settle_time_limit(&mut self) -> Option<String> {
        let h_rt = self.h_rt.default.value;
        let most = self.most_run_time()?;
        if most.seconds() == h_rt.seconds() {
            return None;
        }
        let lesser = self.time_limit();
        self.set_time_limit(lesser);
        Some(format!("h_rt is {h_rt} and most has run_time={most}; they are one limit, so both become {lesser}"))
    }

    /// Lets the one that an edit has left alone follow the other. Otherwise as [`Self::settle_time_limit`].
    pub(super) fn keep_time_limit_in_step(&mut self, before: &Self) -> Option<String> {
        let h_rt = self.h_rt.default.value;
        let most = self.most_run_time()?;
        let h_rt_changed = h_rt != before.h_rt.default.value;
        let most_changed = Some(most) != before.most_run_time();
        if h_rt_changed && !most_changed {
            self.set_time_limit(h_rt);
        } else if most_changed && !h_rt_changed {
            self.set_time_limit(most);
        }
        self.settle_time_limit()
    }

    pub(super) fn most_run_time(&self) -> Option<Span> {
        let seconds = RunTime.find_in(&self.admission.as_ref()?.most)?;
        Some(Amount::whole(seconds).to_span())
    }

    /// What says so already keeps its spelling.
    pub(super) fn set_time_limit(&mut self, limit: Span) {
        if self.h_rt.default.value.seconds() != limit.seconds() {
            self.h_rt.default = Spelled::new(limit, limit.to_string());
        }
        if self.most_run_time().is_none_or(|most| most.seconds() == limit.seconds()) {
            return;
        }
        let Some(rules) = &mut self.admission else { return };
        if limit == Span::FOREVER {
            rules.most.retain(|entry| entry.name != RunTime.name());
        }
        for entry in &mut rules.most {
            if entry.name == RunTime.name() {
                entry.value = limit.to_string().into();
            }
        }
    }
}
