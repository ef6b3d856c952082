//! Dependencies between jobs. Names are resolved once, at submission, among the owner's jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use model::api::{Caller, JobKey, Refusal};
use model::job::{Condition, Dependency, EventKind, Job, Predecessor};
use model::pattern::Pattern;
use model::reason::Stuck;
use model::{JobId, Name, TaskId, TaskRange, TaskSet};

use crate::{Cluster, Effect, invalid};

impl Cluster {
    pub(crate) fn resolve_dependencies(
        &self,
        job: &Job,
        namesakes: &[(Name, JobId)],
    ) -> Result<Vec<Predecessor>, Refusal> {
        let mut found = BTreeSet::new();
        for dependency in &job.spec.dependencies {
            let (condition, task) = (dependency.condition, dependency.task);
            let is_lenient = !job.spec.lifecycle.strict_dependencies;
            let needs_result = !is_lenient || !matches!(condition, Condition::Ended | Condition::TaskEnded);
            let others = match self.key_of_predecessor(&dependency.on) {
                // The result of a job that has left the queue is recalled from the store.
                JobKey::Id(id)
                    if needs_result
                        && self.jobs.get(id).is_none()
                        && (JobId(1)..=self.sequences.last_job).contains(&id) =>
                {
                    found.insert(Predecessor { job: id, condition, task });
                    continue;
                }
                JobKey::Id(id) => Vec::from_iter(self.jobs.get(id)),
                JobKey::Name(name) => {
                    let pattern = Pattern::lenient(&name);
                    let is_meant = |other: &Job| {
                        other.id != job.id && (other.spec.name == name || pattern.matches(&other.spec.name))
                    };
                    let mut own = self.jobs.of_users(std::slice::from_ref(&job.owner.user));
                    own.retain(|other| is_meant(other));
                    if needs_result {
                        let ended = self.latest_ended(job, &name, &own, is_meant, namesakes);
                        found.extend(ended.iter().map(|&job| Predecessor { job, condition, task }));
                        if own.is_empty() && !ended.is_empty() {
                            continue;
                        }
                    }
                    own
                }
            };
            if others.is_empty() && needs_result {
                return Err(Refusal::NoSuchJob(JobKey::parse(&dependency.on)));
            }
            for other in others {
                if let Some(task) = task.filter(|&task| !other.has_task(task)) {
                    return Err(Refusal::NoSuchTasks { job: other.id, tasks: TaskRange::single(task) });
                }
                found.insert(Predecessor { job: other.id, task, condition: match (condition, job.spec.array, other.spec.array) {
                    (Condition::TaskEnded, Some(own), Some(theirs)) if !spans_the_same(own, theirs) => {
                        return invalid(format!("a task-by-task dependency needs the same task range, but job {} has {theirs} and this has {own}", other.id));
                    }
                    (Condition::TaskEnded, None, _) | (Condition::TaskEnded, _, None) => Condition::Ended,
                    _ => condition,
                } });
            }
        }
        // A new job has no successors, so only an alteration can close a circle.
        let starts = found.iter().map(|predecessor| predecessor.job).filter(|_| job.revision > 0);
        if self.find_upstream(starts, |other| (other.id == job.id).then_some(())).is_some() {
            return invalid(format!("job {} would wait for itself", job.id));
        }
        Ok(found.into_iter().collect())
    }

    /// `7.head` is how Torque's `qsub` prints job 7. As a name, it would hold nothing.
    fn key_of_predecessor(&self, word: &str) -> JobKey {
        if let Some((number, server)) = word.split_once('.')
            && let id @ JobKey::Id(_) = JobKey::parse(number)
            && self.config.admin_hosts.contains(&model::config::short_host_name(server))
        {
            return id;
        }
        JobKey::parse(word)
    }

    /// The latest job of each name that is meant, where that one has ended. So a failure that was run again is forgotten.
    fn latest_ended(
        &self,
        job: &Job,
        name: &Name,
        queued: &[&Arc<Job>],
        is_meant: impl Fn(&Job) -> bool,
        namesakes: &[(Name, JobId)],
    ) -> Vec<JobId> {
        let recent = self.jobs.finished.iter().filter(|other| other.owner.user == job.owner.user && is_meant(other));
        let known = queued.iter().copied().chain(recent).map(|other| (&other.spec.name, other.id));
        let looked_up = namesakes.iter().filter(|(known, id)| known == name && *id <= self.sequences.last_job);
        let mut latest = BTreeMap::new();
        for (name, id) in known.chain(looked_up.map(|(name, id)| (name, *id))) {
            let newest = latest.entry(name).or_insert(id);
            *newest = id.max(*newest);
        }
        latest.into_values().filter(|&id| self.jobs.get(id).is_none()).collect()
    }

    /// Takes in the jobs that ended last under an earlier master, oldest first.
    pub fn remember_finished(&mut self, jobs: Vec<Job>) {
        self.jobs.finished = jobs.into_iter().map(Arc::new).collect();
    }

    /// The waiting jobs that a new one is to go before, and what each will wait for.
    pub(crate) fn resolve_successors(
        &self,
        caller: &Caller,
        job: &Job,
        named: &[Dependency],
    ) -> Result<Vec<(JobId, Condition)>, Refusal> {
        let resolve = |Dependency { on, condition, .. }: &Dependency| {
            let key = JobKey::parse(on);
            let JobKey::Id(id) = key else { return Err(Refusal::NoSuchJob(key)) };
            let other = self.jobs.require(id)?;
            self.require_control(caller, other)?;
            let upstream = job.predecessors.iter().map(|predecessor| predecessor.job);
            if other.waiting.is_empty() || *condition == Condition::TaskEnded {
                invalid(format!("job {id} has started, so no job can go before it"))
            } else if self.find_upstream(upstream, |it| (it.id == id).then_some(())).is_some() {
                invalid(format!("job {id} would wait for itself"))
            } else {
                Ok((id, *condition))
            }
        };
        named.iter().map(resolve).collect()
    }

    pub(crate) fn precede(&mut self, id: JobId, successors: Vec<(JobId, Condition)>) {
        for (successor, condition) in successors {
            let Some(job) = self.jobs.edit(successor) else { continue };
            job.spec.dependencies.push(Dependency { on: id.to_string().into(), condition, task: None });
            job.spec.unnamed_predecessors = job.spec.unnamed_predecessors.saturating_sub(1);
            job.predecessors.push(Predecessor::whole(id, condition));
            job.revision += 1;
            self.successors.insert((id, successor));
        }
    }

    /// Looks through these jobs and all that they wait for.
    fn find_upstream<T>(
        &self,
        starts: impl Iterator<Item = JobId>,
        test: impl Fn(&Job) -> Option<T>,
    ) -> Option<(JobId, T)> {
        let (mut seen, mut left): (BTreeSet<JobId>, Vec<JobId>) = (BTreeSet::new(), starts.collect());
        while let Some(id) = left.pop() {
            let Some(job) = self.jobs.get(id).filter(|_| seen.insert(id)) else { continue };
            if let Some(found) = test(job) {
                return Some((id, found));
            }
            left.extend(job.predecessors.iter().map(|predecessor| predecessor.job));
        }
        None
    }

    /// The job, this one or one upstream of it, that will not start until someone acts.
    pub(crate) fn stuck_upstream(&self, id: JobId) -> Option<(JobId, Stuck)> {
        self.find_upstream([id].into_iter(), |job| match () {
            () if !job.errors.is_empty() => Some(Stuck::InError),
            () if !job.holds.any().intersection(&job.waiting).is_empty() => Some(Stuck::Held),
            () => None,
        })
    }

    /// Enters a job's predecessors in the index, and works out which of its tasks they hold back.
    pub(crate) fn link(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(id).cloned() else { return };
        let mut blocked = TaskSet::default();
        for predecessor in &job.predecessors {
            self.successors.insert((predecessor.job, id));
            match self.jobs.get(predecessor.job) {
                None => self.effect(Effect::Recall(predecessor.job)),
                Some(other) if predecessor.condition == Condition::TaskEnded => {
                    blocked = self
                        .unfinished(other)
                        .ranges()
                        .fold(blocked, |sum, range| sum.union(&overlapping(&job, range)));
                }
                Some(_) => {}
            }
        }
        if let Some(job) = self.jobs.edit_if(id, blocked != *job.blocked) {
            job.blocked = blocked.into();
        }
        let early = job.predecessors.iter().filter(|predecessor| may_be_decided_early(predecessor));
        early.for_each(|predecessor| self.review(id, predecessor.job));
    }

    /// Decides what need not wait for the end of a job, some of whose tasks have started or ended.
    pub(crate) fn review_successors(&mut self, id: JobId) {
        self.successors_of(id).into_iter().for_each(|successor| self.review(successor, id));
    }

    fn review(&mut self, successor: JobId, id: JobId) {
        let (Some(job), Some(other)) = (self.jobs.get(successor), self.jobs.get(id)) else { return };
        let is_decided = |wait: &Predecessor| match (wait.condition, wait.task) {
            _ if wait.job != id || !may_be_decided_early(wait) => false,
            (_, None) => other.waiting.is_empty() && (self.jobs.running(id) > 0 || other.ran.is_some()),
            (Condition::Started, Some(task)) => !other.waiting.contains(task),
            (_, Some(task)) => !other.waiting.contains(task) && !self.runs.contains_key(&(id, task)),
        };
        let decided: Vec<Predecessor> = job.predecessors.iter().copied().filter(is_decided).collect();
        let has_run = self.jobs.running(id) > 0 || other.ran.is_some();
        let problem = decided.iter().find_map(|wait| unmet(wait, other, has_run));
        let Some(job) = self.jobs.edit_if(successor, !decided.is_empty()) else { return };
        job.predecessors.retain(|wait| !decided.contains(wait));
        let waiting = job.waiting.clone();
        if job.predecessors.iter().all(|wait| wait.job != id) {
            self.successors.remove(&(id, successor));
        }
        if let Some(problem) = problem {
            self.cancel_waiting(successor, &waiting, format!("the scheduler, since {problem}"));
        }
    }

    pub(crate) fn unlink(&mut self, job: &Job) {
        for predecessor in &job.predecessors {
            self.successors.remove(&(predecessor.job, job.id));
        }
    }

    pub(crate) fn successors_of(&self, id: JobId) -> Vec<JobId> {
        self.successors.range((id, JobId(0))..=(id, JobId(u64::MAX))).map(|&(_, successor)| successor).collect()
    }

    /// Frees the tasks of other arrays that waited only for these.
    pub(crate) fn tasks_ended(&mut self, id: JobId, ended: &TaskSet) {
        for successor in self.successors_of(id) {
            let Some(job) = self.jobs.get(successor).filter(|job| !job.blocked.is_empty()) else { continue };
            let Some(step) = self.jobs.get(id).map(|job| job.spec.tasks().step).filter(|_| ended.len() == 1) else {
                self.link(successor);
                continue;
            };
            let near = ended
                .first()
                .map(|task| overlapping(job, TaskRange { first: task, last: task, step }))
                .unwrap_or_default();
            let freed: Vec<TaskId> = near.iter().filter(|&task| !self.is_blocked(job, task)).collect();
            if let Some(job) = self.jobs.edit_if(successor, !freed.is_empty()) {
                freed.into_iter().for_each(|task| _ = job.blocked.remove(task));
            }
        }
    }

    fn is_blocked(&self, job: &Job, task: TaskId) -> bool {
        let by_task = job.predecessors.iter().filter(|predecessor| predecessor.condition == Condition::TaskEnded);
        by_task.filter_map(|predecessor| self.jobs.get(predecessor.job)).any(|other| {
            let own = TaskRange { first: task, last: task, step: job.spec.tasks().step };
            let TaskRange { first, last, .. } = reach(own, other.spec.tasks().step);
            !overlapping(other, own).is_empty()
                || self.runs.range((other.id, first)..=(other.id, last)).next().is_some()
        })
    }

    /// `ended` is the job as it finished, if that is still known.
    pub(crate) fn predecessor_gone(&mut self, id: JobId, ended: Option<&Job>) {
        for successor in self.successors_of(id) {
            self.successors.remove(&(id, successor));
            let Some(job) = self.jobs.edit(successor) else { continue };
            let problem = job.predecessors.iter().filter(|wait| wait.job == id).find_map(|wait| match ended {
                Some(other) => unmet(wait, other, other.ran.is_some()),
                None if matches!(wait.condition, Condition::Ended | Condition::TaskEnded) => None,
                None => Some(format!("the result of job {id} is no longer known")),
            });
            job.predecessors.retain(|predecessor| predecessor.job != id);
            let (waiting, is_by_task) = (job.waiting.clone(), !job.blocked.is_empty());
            match problem {
                Some(problem) => self.cancel_waiting(successor, &waiting, format!("the scheduler, since {problem}")),
                None => self.log(successor, TaskSet::default(), None, EventKind::PredecessorEnded(id)),
            }
            if is_by_task {
                self.link(successor);
            }
        }
    }
}

fn may_be_decided_early(wait: &Predecessor) -> bool {
    wait.task.is_some() || wait.condition == Condition::Started
}

/// Why a condition can never be met, now that the tasks that it is about have got as far as it asks.
fn unmet(wait: &Predecessor, other: &Job, has_run: bool) -> Option<String> {
    let id = other.id;
    let subject = || wait.task.map_or(format!("job {id}"), |task| format!("task {task} of job {id}"));
    let has_failed = wait.task.map_or(!other.failed.is_empty(), |task| other.failed.contains(task));
    let has_run = wait.task.map_or(has_run, |task| !other.has_skipped(task));
    match wait.condition {
        _ if wait.task.is_some_and(|task| !other.has_task(task)) => Some(format!("there is no {}", subject())),
        Condition::Succeeded if has_failed && wait.task.is_none() && other.spec.array.is_some() => {
            Some(format!("tasks {} of job {id} did not succeed", other.failed))
        }
        Condition::Succeeded if has_failed => Some(format!("{} did not succeed", subject())),
        Condition::Failed if !has_failed => Some(format!("{} did not fail", subject())),
        Condition::Started if !has_run => Some(format!("{} never started", subject())),
        _ => None,
    }
}

/// A task stands for the numbers from its own up to the next task's.
fn spans_the_same(a: TaskRange, b: TaskRange) -> bool {
    let last = |range: TaskRange| u64::from(range.first) + (range.count() - 1) * u64::from(range.step);
    let ends_within = |a: TaskRange, b: TaskRange| (last(b)..last(b) + u64::from(b.step)).contains(&last(a));
    a.first == b.first && (a.last == b.last || ends_within(a, b) || ends_within(b, a))
}

/// Where the tasks of an array with `step` lie that share a number with `tasks`.
fn reach(tasks: TaskRange, step: u32) -> TaskRange {
    TaskRange { first: tasks.first.saturating_sub(step - 1), last: tasks.last.saturating_add(tasks.step - 1), step: 1 }
}

fn overlapping(job: &Job, tasks: TaskRange) -> TaskSet {
    job.waiting.within(reach(tasks, job.spec.tasks().step))
}
