//! What has happened since the master started. It is kept as it happens, so that asking never walks the queue.

use model::api::TrendPoint;
use model::histogram::Histogram;
use model::{Span, Timestamp};

/// None of it is stored.
#[derive(Default)]
pub struct Figures {
    /// From submission to the first start.
    pub waits: Histogram,
    /// The run times of attempts.
    pub successes: Histogram,
    pub failures: Histogram,
    pub trend: Trend,
}

/// Use and backlog over time: fine for the last while, and coarser the older it is.
#[derive(Default)]
pub struct Trend {
    points: Vec<TrendPoint>,
    sampled: Timestamp,
}

impl Trend {
    const INTERVAL: Span = Span::from_seconds(1);
    const KEPT: Span = Span::from_seconds(7 * 86_400);
    const MOST_POINTS: usize = 1024;
    /// A point is thinned out once the next is nearer than this part of its age.
    const FINENESS: i64 = 64;

    pub fn points(&self) -> &[TrendPoint] {
        &self.points
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        (now - self.sampled).0.abs() >= Self::INTERVAL.0
    }

    pub fn add(&mut self, point: TrendPoint) {
        self.sampled = point.time;
        if self.points.last().is_none_or(|last| *last != TrendPoint { time: last.time, ..point }) {
            self.points.push(point);
        }
        if self.points.len() > Self::MOST_POINTS {
            self.thin(point.time);
        }
    }

    /// Joined points keep the mean of the slots in use, and the peak of the backlog.
    fn thin(&mut self, now: Timestamp) {
        let old = std::mem::take(&mut self.points);
        let ends = old.iter().skip(1).map(|next| next.time).chain([now]);
        for (point, end) in old.iter().zip(ends) {
            if now - end > Self::KEPT {
                continue;
            }
            match self.points.last_mut() {
                Some(last) if (end - last.time).0 <= (now - end).0.max(0) / Self::FINENESS => {
                    let weight = (end - point.time).0 as f64 / (end - last.time).0.max(1) as f64;
                    last.used += (point.used - last.used) * weight;
                    last.slots = last.slots.max(point.slots);
                    last.waiting_tasks = last.waiting_tasks.max(point.waiting_tasks);
                }
                _ => self.points.push(*point),
            }
        }
        // Whatever the clock has done, a quarter of the room is free again.
        self.points.drain(..self.points.len().saturating_sub(Self::MOST_POINTS * 3 / 4));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_of_changes_keeps_a_week_with_its_mean_and_its_peak() {
        let mut trend = Trend::default();
        let end = 30 * 86_400;
        for second in (0..end).step_by(10) {
            let waiting_tasks = if second == end - 5 * 86_400 { 999 } else { 1 };
            let used = (second % 20) as f64;
            trend.add(TrendPoint { time: Timestamp::from_seconds(second), slots: 10, used, waiting_tasks });
            assert!(trend.points.len() <= Trend::MOST_POINTS);
        }
        let oldest = trend.points[0];
        assert!((7 * 86_400..8 * 86_400).contains(&(end - oldest.time.seconds())), "{oldest:?}");
        assert!((oldest.used - 5.0).abs() < 0.1, "{oldest:?}");
        assert_eq!(trend.points.iter().filter(|point| point.waiting_tasks == 999).count(), 1);
    }
}
