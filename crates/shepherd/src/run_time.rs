//! `s_rt` and `h_rt`, in terms of a job's age. That is read off the monotonic clock, so setting the date moves neither.

use std::time::Duration;

use model::exec::{Limit, LimitKind};

use crate::limits::Limits;

/// What a limit on run time calls for now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Due {
    Warning(Limit),
    End(Limit),
}

/// The ages at which a step is warned and ended.
pub struct RunTime {
    warn_at: Option<(Duration, Limit)>,
    end_at: Option<(Duration, Limit)>,
    /// How long a job lives on after its warning.
    notice: Duration,
}

impl RunTime {
    pub fn new(limits: Limits, notice: Duration) -> Self {
        let at = |hard| limits.get(LimitKind::RunTime, hard).map(|limit| (Duration::from_secs(limit.value), limit));
        Self { warn_at: at(false), end_at: at(true), notice }
    }

    /// In place of the hard limit that it had.
    pub fn end_after(&mut self, seconds: u64) {
        let limit = Limit { on: LimitKind::RunTime, hard: true, value: seconds, per_process: false };
        let after_notice = self.end_at.filter(|(_, limit)| !limit.hard);
        self.end_at = after_notice.into_iter().chain([(Duration::from_secs(seconds), limit)]).min_by_key(|(at, _)| *at);
    }

    /// The age at which something is next due.
    pub fn next(&self) -> Option<Duration> {
        self.warn_at.into_iter().chain(self.end_at).map(|(at, _)| at).min()
    }

    /// Each is due once.
    pub fn due(&mut self, age: Duration) -> Option<Due> {
        if let Some((_, soft)) = self.warn_at.take_if(|(at, _)| *at <= age) {
            let after_notice = (age.saturating_add(self.notice), soft);
            self.end_at = self.end_at.into_iter().chain([after_notice]).min_by_key(|(at, _)| *at);
            return Some(Due::Warning(soft));
        }
        self.end_at.take_if(|(at, _)| *at <= age).map(|(_, limit)| Due::End(limit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(hard: bool, value: u64) -> Limit {
        Limit { on: LimitKind::RunTime, hard, value, per_process: false }
    }

    /// What happens to a job that is looked at whenever something is due, and at what age.
    fn life(limits: &[Limit]) -> Vec<(u64, Due)> {
        let mut run_time = RunTime::new(Limits(limits), Duration::from_secs(60));
        let mut step = || {
            let age = run_time.next()?;
            assert_eq!(run_time.due(age - Duration::from_millis(1)), None);
            Some((age.as_secs(), run_time.due(age)?))
        };
        std::iter::from_fn(&mut step).collect()
    }

    #[test]
    fn only_age_brings_a_limit_about() {
        let soft = limit(false, 100);
        let hard = limit(true, 130);
        let late = limit(true, u64::MAX);
        assert_eq!(life(&[]), []);
        assert_eq!(life(&[hard]), [(130, Due::End(hard))]);
        assert_eq!(life(&[soft, hard]), [(100, Due::Warning(soft)), (130, Due::End(hard))]);
        assert_eq!(life(&[soft, late]), [(100, Due::Warning(soft)), (160, Due::End(soft))]);
    }
}
