//! The cluster in figures.

use model::api::{Caller, MasterInfo, Overview, StateCounts, TaskState, TrendPoint};
use model::{JobId, Span};

use crate::cluster::Cluster;
use crate::state::figures::Figures;

impl Cluster {
    pub(crate) fn info(&self, caller: &Caller) -> MasterInfo {
        MasterInfo {
            version: self.setup.version.clone(),
            started: self.started,
            now: self.now,
            hosts_connected: self.scheduler.hosts().values().filter(|host| host.connected).count() as u32,
            last_job: self.sequences.last_job,
            caller: caller.clone(),
            is_manager: self.rights(caller).is_manager(),
            is_operator: self.rights(caller).is_operator(),
            is_complete: true,
        }
    }

    /// It samples what batches there are, and causes none.
    pub(crate) fn follow_trend(&mut self) {
        if self.figures.trend.is_due(self.now) {
            let (slots, used) = self.scheduler.slot_totals();
            let waiting_tasks = self.jobs.tally().tasks[TaskState::Waiting];
            self.figures.trend.add(TrendPoint { time: self.now, slots, used: used as f64, waiting_tasks });
        }
    }

    pub(crate) fn overview(&mut self, with_trend: bool) -> Overview {
        self.update_ready_tasks();
        let mut tally = self.jobs.tally();
        for id in self.runs.newest_jobs(JobId(u64::MAX)) {
            tally.add(StateCounts::of_runs(self.runs.of_job(id).map(|run| &**run)));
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
            trend: if with_trend { trend.points().to_vec() } else { Vec::new() },
            waits: waits.clone(),
            successes: successes.clone(),
            failures: failures.clone(),
            vitals: Default::default(),
        }
    }
}
