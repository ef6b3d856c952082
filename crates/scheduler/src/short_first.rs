//! The short-first policy: among jobs of equal priority, those that are likely to be small and short go first.

use std::collections::{BTreeMap, VecDeque};

use model::config::SchedulerConfig;
use model::{Span, ValueType};

use crate::class::Class;
use crate::share::AccountId;

/// After this long a job goes by its age alone, unless `params MAX_WAIT=` says otherwise.
const MAX_WAIT: Span = Span::from_seconds(48 * 3600);
const REMEMBERED: usize = 2;

#[derive(Debug, Default)]
pub(crate) struct RunTimes {
    /// The logarithms of each account's latest run times, the newest first.
    recent: BTreeMap<AccountId, VecDeque<f64>>,
}

fn log_seconds(span: Span) -> f64 {
    span.seconds_f64().max(1.0).ln()
}

impl RunTimes {
    pub fn learn(&mut self, class: &Class, ran_for: Span) {
        let recent = self.recent.entry(class.standing.account).or_default();
        recent.push_front(log_seconds(ran_for));
        recent.truncate(REMEMBERED);
    }

    /// The greater goes first.
    pub fn promptness(&self, class: &Class, waited: Span, config: &SchedulerConfig) -> i64 {
        let max_wait = config.param("MAX_WAIT").and_then(|text| ValueType::Time.parse_amount(text).ok());
        if waited >= max_wait.map_or(MAX_WAIT, |amount| amount.to_span()) {
            return i64::MAX;
        }
        let limit = log_seconds(class.wish.run_time);
        let recent = self.recent.get(&class.standing.account).into_iter().flatten();
        let (sum, count) = recent.fold((limit, 1.0), |(sum, count), time| (sum + time.min(limit), count + 1.0));
        -((sum / count + 0.5 * f64::from(class.wish.fewest_slots()).ln()) * 1e6) as i64
    }
}
