//! What has become of the tasks of one job that are waited for.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Result, ensure};
use frontend::json;
use frontend::reasons::ending;
use frontend::text::{count, one_line};
use model::accounting::{ExitStatus, Failure};
use model::api::JobView;
use model::{JobId, Name, TaskRange, TaskSet};
use serde::Serialize;

/// How many tasks have succeeded, failed and not yet ended.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub succeeded: u64,
    pub failed: u64,
    /// Still in the queue.
    pub open: u64,
}

impl Counts {
    pub fn ended(self) -> u64 {
        self.succeeded + self.failed
    }

    /// Brings a sum up to date with one of its terms.
    pub fn replace(&mut self, before: Self, after: Self) {
        self.succeeded = self.succeeded - before.succeeded + after.succeeded;
        self.failed = self.failed - before.failed + after.failed;
        self.open = self.open - before.open + after.open;
    }
}

/// The tasks of one job, by how each has ended.
#[derive(Default)]
pub struct Tally {
    name: Name,
    dialect: model::job::DialectName,
    pub is_array: bool,
    step: u32,
    wanted: TaskSet,
    /// Only some of the job's tasks are wanted.
    is_part: bool,
    /// The wanted tasks that are still in the queue.
    open: TaskSet,
    pub counts: Counts,
    /// By what became of them.
    failures: BTreeMap<String, TaskSet>,
    /// Nothing more is waited for.
    pub is_settled: bool,
}

impl Tally {
    pub fn new(view: &JobView) -> Self {
        let spec = &view.job.spec;
        Self {
            dialect: view.job.spec.dialect,
            name: spec.name.clone(),
            is_array: spec.array.is_some(),
            step: spec.tasks().step,
            ..Self::default()
        }
    }

    pub fn include(&mut self, view: &JobView, tasks: Option<TaskRange>) -> Result<()> {
        let all = TaskSet::from(view.job.spec.tasks());
        let more = tasks.map_or_else(|| all.clone(), |tasks| all.within(tasks));
        ensure!(!more.is_empty(), "job {} has none of those tasks", view.job.id);
        self.wanted = self.wanted.union(&more);
        self.is_part = self.wanted.len() < all.len();
        self.open = view.job.waiting.clone();
        for run in &view.runs {
            self.open.insert(run.attempt.task, self.step);
        }
        self.open = self.open.intersection(&self.wanted);
        self.counts.open = self.open.len();
        Ok(())
    }

    /// Tasks that were over before the wait began are recorded too.
    pub fn record(&mut self, tasks: &TaskSet, status: Option<ExitStatus>, failure: Option<&Failure>) {
        let tasks = if self.is_part { tasks.intersection(&self.wanted) } else { tasks.clone() };
        let is_failure = failure.is_some() || status != Some(ExitStatus::Code(0));
        let alike = (is_failure && !tasks.is_empty())
            .then(|| self.failures.entry(ending(frontend::dialect::named(self.dialect), status, failure)).or_default());
        // One task at a time is the common case, and must not cost a pass over the whole set.
        match tasks.first() {
            Some(task) if tasks.len() == 1 => {
                self.counts.open -= u64::from(self.open.contains(task));
                self.open.remove(task);
                if let Some(alike) = alike {
                    alike.insert(task, self.step);
                }
            }
            _ => {
                self.open = self.open.without(&tasks);
                self.counts.open = self.open.len();
                if let Some(alike) = alike {
                    *alike = alike.union(&tasks);
                }
            }
        }
        *if is_failure { &mut self.counts.failed } else { &mut self.counts.succeeded } += tasks.len();
        self.is_settled = self.is_part && self.counts.ended() == self.wanted.len();
    }

    /// The job has left the queue.
    pub fn close(&mut self) {
        (self.is_settled, self.open, self.counts.open) = (true, TaskSet::default(), 0);
    }

    pub fn write(&self, out: &mut dyn Write, id: JobId) -> io::Result<()> {
        write!(out, "job {id} ({}): ", self.name)?;
        if !self.is_array {
            let fine = if self.is_settled { "succeeded" } else { "has not ended" };
            return writeln!(out, "{}", one_line(self.failures.keys().next().map_or(fine, String::as_str)));
        }
        let Counts { succeeded, failed, open } = self.counts;
        let left = if self.is_settled { String::new() } else { format!(", {open} left") };
        writeln!(out, "{} succeeded, {failed} failed{left}", count(succeeded, "task"))?;
        let noun = |tasks: &TaskSet| if tasks.len() == 1 { "task" } else { "tasks" };
        for (how, tasks) in &self.failures {
            writeln!(out, "  {} {tasks}: {}", noun(tasks), one_line(how))?;
        }
        Ok(())
    }

    pub fn json(&self, id: JobId) -> JobSummary<'_> {
        let tasks = |tasks| self.is_array.then(|| json::Tasks::of(tasks));
        JobSummary {
            id: id.0,
            name: &self.name,
            succeeded: self.counts.succeeded,
            failed: self.counts.failed,
            unfinished: self.counts.open,
            failures: self.failures.iter().map(|(message, set)| Failed { tasks: tasks(set), message }).collect(),
        }
    }
}

/// One job's result, as JSON.
#[derive(Serialize)]
pub struct JobSummary<'a> {
    id: u64,
    name: &'a str,
    succeeded: u64,
    failed: u64,
    unfinished: u64,
    failures: Vec<Failed<'a>>,
}

#[derive(Serialize)]
struct Failed<'a> {
    tasks: Option<Vec<json::Tasks>>,
    message: &'a str,
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use model::job::{Job, JobSpec};

    use super::*;

    #[test]
    fn tasks_that_were_over_already_count_beside_those_that_are_left() {
        let range = |first, last| TaskRange { first, last, step: 1 };
        let spec = JobSpec { array: Some(range(1, 10)), ..JobSpec::default() };
        let job = Arc::new(Job { spec, waiting: range(9, 10).into(), ..Job::default() });
        let view = JobView { job, runs: Vec::new(), priority: 0.0, ranking: None };
        let mut tally = Tally::new(&view);
        tally.include(&view, None).unwrap();
        for (tasks, code) in [(range(1, 7), 0), (range(8, 8), 1), (range(9, 9), 0)] {
            tally.record(&tasks.into(), Some(ExitStatus::Code(code)), None);
        }
        assert_eq!([tally.counts.succeeded, tally.counts.failed, tally.counts.open], [8, 1, 1]);
    }
}
