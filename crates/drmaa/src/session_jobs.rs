//! What a session knows of its own tasks. Each is unfinished, then ended, then reaped.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use model::accounting::Record;
use model::{JobId, TaskId, TaskRange, TaskSet};

use crate::handle::{Handle, Target};

/// Nothing for a task that ended while it waited.
pub type Ending = Option<Arc<Record>>;

type Key = (JobId, TaskId);

/// The tasks of a session, by how far each has got.
#[derive(Default)]
pub struct SessionJobs {
    /// Every job of the session, with its tasks if it is a bulk job.
    members: BTreeMap<JobId, Option<TaskRange>>,
    /// No set is empty.
    unfinished: BTreeMap<JobId, TaskSet>,
    ended: BTreeMap<Key, Ending>,
    /// Jobs whose ends nobody has asked the master for yet.
    unwatched: Vec<JobId>,
}

/// How far one task has got.
pub enum TaskStatus {
    Foreign,
    /// As far as the session has heard.
    Unfinished,
    Ended(Ending),
    Reaped,
}

impl SessionJobs {
    pub fn add(&mut self, job: JobId, array: Option<TaskRange>, unfinished: TaskSet) {
        self.members.insert(job, array);
        if !unfinished.is_empty() {
            self.unfinished.insert(job, unfinished);
            self.unwatched.push(job);
        }
    }

    pub fn take_unwatched(&mut self) -> Vec<JobId> {
        std::mem::take(&mut self.unwatched)
    }

    /// News that comes twice, or is about another's job, changes nothing.
    pub fn end(&mut self, job: JobId, task: TaskId, ending: Ending) {
        let Some(tasks) = self.unfinished.get_mut(&job) else { return };
        if tasks.remove(task) {
            self.ended.insert((job, task), ending);
        }
        if tasks.is_empty() {
            self.unfinished.remove(&job);
        }
    }

    /// Ends whatever is left of a job that is no longer in the queue.
    pub fn close(&mut self, job: JobId) {
        self.ended.extend(self.unfinished.remove(&job).unwrap_or_default().iter().map(|task| ((job, task), None)));
    }

    pub fn unfinished_jobs(&self) -> impl Iterator<Item = Handle> {
        self.unfinished.keys().copied().map(Handle::whole)
    }

    /// The jobs that have a task to be reaped, now or later.
    pub fn unreaped_jobs(&self) -> Vec<Handle> {
        let mut jobs: Vec<_> = self.ended.keys().map(|&(job, _)| Handle::whole(job)).collect();
        jobs.dedup();
        jobs.extend(self.unfinished_jobs());
        jobs
    }

    pub fn is_unfinished(&self, target: Target) -> bool {
        match target {
            Target::Session => !self.unfinished.is_empty(),
            Target::One(Handle { job, task }) => {
                self.unfinished.get(&job).is_some_and(|tasks| task.is_none_or(|task| tasks.contains(task)))
            }
        }
    }

    pub fn standing(&self, handle: Handle) -> TaskStatus {
        let task_in = |array: &Option<TaskRange>| {
            handle.task_in(array.is_some()).filter(|&task| array.is_none_or(|array| array.contains(task)))
        };
        match self.members.get(&handle.job).and_then(task_in).map(|task| self.ended.get(&(handle.job, task))) {
            None => TaskStatus::Foreign,
            Some(Some(ending)) => TaskStatus::Ended(ending.clone()),
            Some(None) if self.is_unfinished(Target::One(handle)) => TaskStatus::Unfinished,
            Some(None) => TaskStatus::Reaped,
        }
    }

    /// Takes out one ended task. A bulk job's id without a task stands for any of its tasks.
    pub fn reap(&mut self, target: Target) -> Option<(Handle, Ending)> {
        let (&(job, task), _) = self.ended.range(keys(target)).next()?;
        let is_array = self.members.get(&job).is_some_and(Option::is_some);
        Some((Handle { job, task: is_array.then_some(task) }, self.ended.remove(&(job, task))?))
    }
}

fn keys(target: Target) -> RangeInclusive<Key> {
    match target {
        Target::Session => (JobId(0), 0)..=(JobId(u64::MAX), TaskId::MAX),
        Target::One(Handle { job, task }) => (job, task.unwrap_or(0))..=(job, task.unwrap_or(TaskId::MAX)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_is_reaped_once_however_often_its_end_is_heard() {
        let mut session_jobs = SessionJobs::default();
        let job = JobId(7);
        let tasks = TaskRange { first: 1, last: 5, step: 2 };
        session_jobs.add(job, Some(tasks), tasks.into());
        let mut reaped = Vec::new();
        for task in [3, 3, 2, 5] {
            session_jobs.end(job, task, None);
            reaped.extend(session_jobs.reap(Target::Session).map(|(handle, _)| handle.to_string()));
        }
        assert_eq!(reaped, ["7.3", "7.5"]);
        let standing = |task| session_jobs.standing(Handle { job, task: Some(task) });
        assert!(matches!([1, 2, 3].map(standing), [TaskStatus::Unfinished, TaskStatus::Foreign, TaskStatus::Reaped]));
        session_jobs.close(job);
        assert!(!session_jobs.is_unfinished(Target::Session));
        assert_eq!(session_jobs.reap(Target::One(Handle::whole(job))).unwrap().0.to_string(), "7.1");
    }
}
