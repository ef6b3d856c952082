//! How often something took how long.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Durations, counted in fixed buckets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Histogram {
    /// One for each of [`Self::BOUNDS`], and one for what lies beyond.
    counts: [u64; Histogram::BOUNDS.len() + 1],
    pub sum_s: f64,
}

impl Histogram {
    /// In seconds: from a scheduling pass to a week in the queue.
    pub const BOUNDS: [f64; 20] = [
        0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 120.0, 600.0, 1800.0, 3600.0,
        14_400.0, 43_200.0, 86_400.0, 604_800.0,
    ];

    pub fn observe(&mut self, length: Duration) {
        let seconds = length.as_secs_f64();
        self.counts[Self::BOUNDS.partition_point(|&bound| bound < seconds)] += 1;
        self.sum_s += seconds;
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Each upper bound, with how many lie between it and the bound before.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        Self::BOUNDS.into_iter().chain([f64::INFINITY]).zip(self.counts)
    }

    /// The lowest bound that holds this fraction of the observations.
    pub fn bound_of(&self, fraction: f64) -> Option<f64> {
        let wanted = (self.count() as f64 * fraction).max(1.0);
        let mut seen = 0;
        self.buckets().find_map(|(bound, count)| {
            seen += count;
            (seen as f64 >= wanted).then_some(bound)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_holds_what_is_equal_to_it() {
        let mut histogram = Histogram::default();
        assert_eq!(histogram.bound_of(0.5), None);
        for seconds in [1, 1, 1, 2, 9_999_999] {
            histogram.observe(Duration::from_secs(seconds));
        }
        assert_eq!([0.5, 0.8, 1.0].map(|part| histogram.bound_of(part).unwrap()), [1.0, 3.0, f64::INFINITY]);
    }
}
