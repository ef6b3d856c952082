//! The short-first policy: among jobs of equal priority, those that are likely to be small and short go first.

use std::collections::{BTreeMap, VecDeque};

use model::Span;
use model::config::{SchedulerConfig, parameters};

use crate::class::Class;
use crate::share::AccountId;

/// A job goes by its age alone once it has waited as long as the longest job has run, and after this at the latest.
/// `params MAX_WAIT=` overrides both.
const MAX_WAIT: Span = Span::from_seconds(36 * 3600);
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
    pub fn learn(&mut self, class: &Class, ran_for: Span) {
        self.longest = self.longest.max(Some(ran_for));
        let recent = self.recent.entry(class.standing.account).or_default();
        recent.push_front(log_seconds(ran_for));
        recent.truncate(REMEMBERED);
    }

    /// The greater goes first.
    pub fn promptness(&self, class: &Class, waited: Span, config: &SchedulerConfig) -> i64 {
        let usual_wait = self.longest.unwrap_or(MAX_WAIT).min(MAX_WAIT);
        if waited >= parameters::MAX_WAIT.get(&config.params).unwrap_or(usual_wait) {
            return i64::MAX;
        }
        let limit = log_seconds(class.wish.run_time);
        let recent = self.recent.get(&class.standing.account).into_iter().flatten();
        let (sum, count) = recent.fold((limit, 1.0), |(sum, count), time| (sum + time.min(limit), count + 1.0));
        -((sum / count + 0.5 * f64::from(class.wish.fewest_slots()).ln()) * 1e6) as i64
    }
}
