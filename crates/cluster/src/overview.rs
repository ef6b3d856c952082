//! The cluster in figures. They are kept as things happen, so that asking for them never walks the queue.

use model::api::{Overview, StateCounts, TaskState, TrendPoint};
use model::histogram::Histogram;
use model::job::Job;
use model::{Span, Timestamp};

use crate::Cluster;

/// Waiting tasks by state, and the jobs that have any.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    jobs: StateCounts,
    tasks: StateCounts,
}

impl Tally {
    pub fn add(&mut self, job: &Job) {
        self.add_tasks(StateCounts::of_waiting(job));
    }

    pub fn remove(&mut self, job: &Job) {
        let tasks = StateCounts::of_waiting(job);
        (self.jobs, self.tasks) = (self.jobs.minus(tasks.at_most_one()), self.tasks.minus(tasks));
    }

    /// Those of one job.
    fn add_tasks(&mut self, tasks: StateCounts) {
        (self.jobs, self.tasks) = (self.jobs.plus(tasks.at_most_one()), self.tasks.plus(tasks));
    }
}

/// What has happened since the master started. None of it is stored.
#[derive(Default)]
pub(crate) struct Figures {
    pub waits: Histogram,
    pub successes: Histogram,
    pub failures: Histogram,
    trend: Trend,
}

/// Use and backlog over time: fine for the last while, and coarser the older it is.
#[derive(Default)]
struct Trend {
    points: Vec<TrendPoint>,
    sampled: Timestamp,
}

impl Trend {
    const INTERVAL: Span = Span::from_seconds(1);
    const KEPT: Span = Span::from_seconds(7 * 86_400);
    const MOST_POINTS: usize = 1024;
    /// A point is thinned out once the next is nearer than this part of its age.
    const FINENESS: i64 = 64;

    fn add(&mut self, point: TrendPoint) {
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
        for (point, end) in old.iter().zip(ends).filter(|(_, end)| now - *end <= Self::KEPT) {
            let is_near = |last: &&mut TrendPoint| (end - last.time).0 <= (now - end).0.max(0) / Self::FINENESS;
            match self.points.last_mut().filter(is_near) {
                Some(last) => {
                    let weight = (end - point.time).0 as f64 / (end - last.time).0.max(1) as f64;
                    last.used += (point.used - last.used) * weight;
                    last.slots = last.slots.max(point.slots);
                    last.waiting_tasks = last.waiting_tasks.max(point.waiting_tasks);
                }
                None => self.points.push(*point),
            }
        }
        // Whatever the clock has done, a quarter of the room is free again.
        self.points.drain(..self.points.len().saturating_sub(Self::MOST_POINTS * 3 / 4));
    }
}

impl Cluster {
    /// It takes what batches there are, and causes none.
    pub(crate) fn follow_trend(&mut self) {
        if (self.now - self.figures.trend.sampled).0.abs() >= Trend::INTERVAL.0 {
            let ((slots, used), waiting_tasks) =
                (self.scheduler.slot_totals(), self.jobs.tally().tasks[TaskState::Waiting]);
            self.figures.trend.sampled = self.now;
            self.figures.trend.add(TrendPoint { time: self.now, slots, used: used as f64, waiting_tasks });
        }
    }

    pub(crate) fn overview(&mut self, with_trend: bool) -> Overview {
        self.offer_changed_jobs();
        let mut tally = self.jobs.tally();
        for job in self.jobs.newest_running(None) {
            tally.add_tasks(StateCounts::of_runs(self.runs_of(job.id).map(|run| &**run)));
        }
        let Figures { waits, successes, failures, trend } = &self.figures;
        Overview {
            now: self.now,
            started: self.started,
            version: self.setup.version.clone(),
            jobs_in_queue: self.jobs.len() as u64,
            jobs: tally.jobs,
            tasks: tally.tasks,
            longest_wait: self.scheduler.oldest_ready().map_or(Span::ZERO, |submitted| self.now - submitted),
            hosts: self.scheduler.host_uses(),
            trend: if with_trend { trend.points.clone() } else { Vec::new() },
            waits: waits.clone(),
            successes: successes.clone(),
            failures: failures.clone(),
            vitals: Default::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_of_changes_keeps_a_week_with_its_mean_and_its_peak() {
        let (mut trend, end) = (Trend::default(), 30 * 86_400);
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
