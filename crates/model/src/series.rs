//! What an attempt used over time, at a size that does not grow with how long it runs.

use serde::{Deserialize, Serialize};

use crate::Span;
use crate::accounting::Usage;

/// Samples that fall in one interval share a point. When the points are too many, the interval doubles.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Series {
    /// The interval is 2 to this power, in milliseconds.
    halvings: u32,
    points: Vec<Point>,
}

/// All from the end of the point before until `until`. Totals stay exact and peaks stay peaks when points are joined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Row", into = "Row")]
pub struct Point {
    /// Since the attempt started.
    pub until: Span,
    pub total_cpu_us: u64,
    pub total_io_bytes: u64,
    /// The highest rates from one sample to the next.
    pub peak_cpu_us_per_s: u64,
    pub peak_io_bytes_per_s: u64,
    pub peak_rss_bytes: u64,
    pub peak_vmem_bytes: u64,
}

/// Field names would be most of a stored series.
type Row = (Span, u64, u64, u64, u64, u64, u64);

impl From<Row> for Point {
    fn from(row: Row) -> Self {
        let (until, total_cpu_us, total_io_bytes, peak_cpu_us_per_s, peak_io_bytes_per_s, ..) = row;
        let (.., peak_rss_bytes, peak_vmem_bytes) = row;
        Self {
            until,
            total_cpu_us,
            total_io_bytes,
            peak_cpu_us_per_s,
            peak_io_bytes_per_s,
            peak_rss_bytes,
            peak_vmem_bytes,
        }
    }
}

impl From<Point> for Row {
    fn from(it: Point) -> Self {
        let Point { until, total_cpu_us, total_io_bytes, peak_rss_bytes, peak_vmem_bytes, .. } = it;
        (
            until,
            total_cpu_us,
            total_io_bytes,
            it.peak_cpu_us_per_s,
            it.peak_io_bytes_per_s,
            peak_rss_bytes,
            peak_vmem_bytes,
        )
    }
}

impl Point {
    fn followed_by(self, later: Self) -> Self {
        Self {
            peak_cpu_us_per_s: self.peak_cpu_us_per_s.max(later.peak_cpu_us_per_s),
            peak_io_bytes_per_s: self.peak_io_bytes_per_s.max(later.peak_io_bytes_per_s),
            peak_rss_bytes: self.peak_rss_bytes.max(later.peak_rss_bytes),
            peak_vmem_bytes: self.peak_vmem_bytes.max(later.peak_vmem_bytes),
            ..later
        }
    }
}

impl Series {
    pub const MOST_POINTS: usize = 128;
    /// The kernel counts CPU time in ticks, so a rate over less time than this would be mostly rounding.
    const SHORTEST_RATE: Span = Span(100);

    pub fn points(&self) -> &[Point] {
        &self.points
    }

    pub fn record(&mut self, age: Span, usage: &Usage) {
        let last = self.points.last().copied().unwrap_or_default();
        let length = age.0.saturating_sub(last.until.0).max(Self::SHORTEST_RATE.0).unsigned_abs();
        let rate = |now: u64, before: u64| now.saturating_sub(before).saturating_mul(1000) / length;
        // A peak that the kernel noted between two samples belongs to the later one.
        let level = |now: u64, peak: u64, of: fn(&Point) -> u64| {
            if self.points.iter().all(|point| of(point) < peak) { peak.max(now) } else { now }
        };
        let point = Point {
            until: age.max(last.until),
            total_cpu_us: usage.cpu_us.max(last.total_cpu_us),
            total_io_bytes: usage.io_bytes.max(last.total_io_bytes),
            peak_cpu_us_per_s: rate(usage.cpu_us, last.total_cpu_us),
            peak_io_bytes_per_s: rate(usage.io_bytes, last.total_io_bytes),
            peak_rss_bytes: level(usage.rss_bytes, usage.max_rss_bytes, |point| point.peak_rss_bytes),
            peak_vmem_bytes: level(usage.vmem_bytes, usage.max_vmem_bytes, |point| point.peak_vmem_bytes),
        };
        self.add(point);
        while self.points.len() > Self::MOST_POINTS {
            self.halvings += 1;
            for point in std::mem::take(&mut self.points) {
                self.add(point);
            }
        }
    }

    fn add(&mut self, point: Point) {
        let interval = |point: &Point| point.until.0 >> self.halvings.min(63);
        match self.points.last_mut().filter(|last| interval(last) == interval(&point)) {
            Some(last) => *last = last.followed_by(point),
            None => self.points.push(point),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ninety_days_keep_their_totals_and_a_spike_of_one_sample() {
        let (mut series, mut usage, spike) = (Series::default(), Usage::default(), 77_777);
        for minute in 1..=90 * 24 * 60 {
            let (cores, rss_bytes) = if minute == spike { (64, 1 << 40) } else { (1, 1 << 30) };
            usage.advance(&Usage { cpu_us: usage.cpu_us + cores * 60_000_000, rss_bytes, ..usage });
            series.record(Span::from_seconds(minute * 60), &usage);
            assert!(series.points().len() <= Series::MOST_POINTS);
        }
        let points = series.points();
        assert!(points.len() >= Series::MOST_POINTS / 2);
        assert_eq!(points[points.len() - 1].total_cpu_us, usage.cpu_us);
        let at = points.partition_point(|point| point.until < Span::from_seconds(spike * 60));
        for (index, point) in points.iter().enumerate() {
            let expected = if index == at { (64_000_000, 1 << 40) } else { (1_000_000, 1 << 30) };
            assert_eq!((point.peak_cpu_us_per_s, point.peak_rss_bytes), expected);
        }
    }

    #[test]
    fn a_peak_between_samples_is_shown_once() {
        let mut series = Series::default();
        for (second, max_vmem_bytes) in [(1, 10), (2, 500), (3, 500)] {
            series.record(Span::from_seconds(second), &Usage { vmem_bytes: 10, max_vmem_bytes, ..Usage::default() });
        }
        assert_eq!(series.points().iter().map(|point| point.peak_vmem_bytes).collect::<Vec<_>>(), [10, 500, 10]);
    }
}
