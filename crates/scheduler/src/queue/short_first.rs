//! The short-first policy: among jobs of equal priority, those that are likely to be small and short go first.

use std::collections::{BTreeMap, VecDeque};

use model::Span;

use crate::ids::AccountId;
use crate::request::CompiledRequest;

/// A job goes by its age alone once it has waited as long as the longest job has run, and after this at the latest.
/// The setting `max_wait` overrides both.
const MAX_WAIT: Span = Span::from_seconds(36 * 3600);
/// How many of an account's run times the guess is made from.
const REMEMBERED: usize = 2;

#[derive(Debug, Default)]
pub(crate) struct RunTimes {
    /// The logarithms of each account's latest run times, the newest first.
    recent: BTreeMap<AccountId, VecDeque<f64>>,
    longest: Option<Span>,
}

fn log_seconds(span: Span) -> f64 {
    span.seconds_f64().max(1.0).ln()
}

impl RunTimes {
    pub fn learn(&mut self, account: AccountId, ran_for: Span) {
        self.longest = self.longest.max(Some(ran_for));
        let recent = self.recent.entry(account).or_default();
        recent.push_front(log_seconds(ran_for));
        recent.truncate(REMEMBERED);
    }

    /// The greater goes first. The guess at a run time is the geometric mean of the limit and the latest ones.
    pub fn shortness(
        &self,
        request: &CompiledRequest,
        account: AccountId,
        waited: Span,
        max_wait: Option<Span>,
    ) -> i64 {
        let usual_wait = self.longest.unwrap_or(MAX_WAIT).min(MAX_WAIT);
        if waited >= max_wait.unwrap_or(usual_wait) {
            return i64::MAX;
        }
        let limit = log_seconds(request.run_time);
        let mut sum = limit;
        let mut count = 1.0;
        for time in self.recent.get(&account).into_iter().flatten() {
            sum += time.min(limit);
            count += 1.0;
        }
        -((sum / count + 0.5 * f64::from(request.min_slots()).ln()) * 1e6) as i64
    }
}
