//! Hosts' reports of usage that wait to be taken in.
//!
//! Each figure is a total so far, so a host's later report replaces one that still waits, and nothing is lost. On a very
//! large cluster that keeps them from taking the time of all else.

use std::collections::{BTreeMap, VecDeque};

use model::accounting::Usage;
use model::{Name, Span, StepId, Timestamp};

const PERIOD: Span = Span(100);
/// They take a few milliseconds. Up to 40,000 running tasks, it keeps up with a report every 10 s.
const SAMPLES_PER_PERIOD: usize = 400;

pub type Samples = Vec<(StepId, Usage)>;

#[derive(Default)]
pub struct UsageReports {
    waiting: BTreeMap<Name, Samples>,
    /// The hosts in `waiting`, in the order of their turns.
    turns: VecDeque<Name>,
    period_start: Timestamp,
    taken_in_period: usize,
}

impl UsageReports {
    pub fn add(&mut self, host: &Name, samples: Samples) {
        if self.waiting.insert(host.clone(), samples).is_none() {
            self.turns.push_back(host.clone());
        }
    }

    /// Nothing if none waits, or this period has had its share.
    pub fn next(&mut self, now: Timestamp) -> Option<(Name, Samples)> {
        // The clock may also have been set back.
        if !(self.period_start..self.period_start + PERIOD).contains(&now) {
            self.period_start = now;
            self.taken_in_period = 0;
        }
        if self.taken_in_period >= SAMPLES_PER_PERIOD {
            return None;
        }
        let (host, samples) = self.waiting.remove_entry(&self.turns.pop_front()?)?;
        self.taken_in_period += samples.len();
        Some((host, samples))
    }

    /// One host's, out of turn.
    pub fn take(&mut self, host: &str) -> Samples {
        self.waiting.get_mut(host).map(std::mem::take).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        if self.is_empty() { None } else { Some(self.period_start + PERIOD) }
    }
}

#[cfg(test)]
mod tests {
    use model::{AttemptId, JobId};

    use super::*;

    fn samples(count: usize, cpu_us: u64) -> Samples {
        let step = AttemptId { job: JobId(1), task: 1, number: 0 }.main_step();
        vec![(step, Usage { cpu_us, ..Usage::default() }); count]
    }

    #[test]
    fn a_report_past_the_share_waits_and_a_later_one_takes_its_place() {
        let mut reports = UsageReports::default();
        let now = Timestamp(1000);
        reports.add(&"a".into(), samples(SAMPLES_PER_PERIOD, 1));
        reports.add(&"c".into(), samples(1, 1));
        reports.add(&"b".into(), samples(1, 1));
        assert_eq!(reports.next(now).unwrap().0, "a");
        assert_eq!((reports.next(now), reports.next_due()), (None, Some(now + PERIOD)));

        reports.add(&"c".into(), samples(1, 2));
        assert_eq!(reports.take("b"), samples(1, 1));
        assert_eq!(reports.next(now + PERIOD), Some(("c".into(), samples(1, 2))));
        assert_eq!(reports.next(now + PERIOD), Some(("b".into(), Vec::new())));
        assert_eq!(reports.next_due(), None);
    }
}
