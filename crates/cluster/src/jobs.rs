//! The jobs in the queue. Changing one through here marks it to be stored and to be offered to the scheduler again.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound;
use std::sync::Arc;

use model::api::{JobKey, Refusal};
use model::job::{EventKind, Job, JobEvent, Owner, ResourceSpec, Run};
use model::{JobId, Name, TaskId, TaskSet};
use scheduler::{Claim, TaskKey};

use crate::Cluster;
use crate::overview::Tally;
use crate::shared::Shared;

#[derive(Default)]
pub(crate) struct Jobs {
    all: BTreeMap<JobId, Arc<Job>>,
    by_user: BTreeMap<Name, BTreeSet<JobId>>,
    running: BTreeMap<JobId, u32>,
    /// The latest to have finished, oldest first.
    pub finished: VecDeque<Arc<Job>>,
    /// The chronicled ones that have finished lately, oldest first.
    pub kept: VecDeque<Arc<Job>>,
    resource_specs: Shared<ResourceSpec>,
    owners: Shared<Owner>,
    /// Those that this batch has changed, and whether the store must know.
    changed: BTreeMap<JobId, bool>,
    /// Of all but the changed, which may still change.
    tally: Tally,
    unoffered: BTreeSet<JobId>,
    /// Jobs that may have no task left.
    pub closing: BTreeSet<JobId>,
}

impl Jobs {
    /// Each job is visited once, and each index built whole, since there may be millions.
    pub fn restore(mut stored: Vec<Arc<Job>>, runs: &BTreeMap<TaskKey, Arc<Run>>) -> Self {
        let (mut jobs, mut running) = (Self::default(), Vec::new());
        let mut by_user = foldhash::HashMap::<Name, Vec<JobId>>::default();
        let mut ids = Vec::with_capacity(stored.len());
        for job in stored.iter_mut().map(Arc::make_mut) {
            jobs.share(job);
            let started = runs.range((job.id, 0)..=(job.id, TaskId::MAX));
            let count = started.map(|(&(_, task), _)| job.waiting.remove(task)).count() as u32;
            running.extend((count > 0).then_some((job.id, count)));
            by_user.entry(job.owner.user.clone()).or_default().push(job.id);
            jobs.tally.add(job);
            ids.push((job.id, !job.waiting.is_empty()));
        }
        Self {
            unoffered: ids.iter().filter(|(_, waits)| *waits).map(|&(id, _)| id).collect(),
            all: ids.into_iter().map(|(id, _)| id).zip(stored).collect(),
            by_user: by_user.into_iter().map(|(user, ids)| (user, BTreeSet::from_iter(ids))).collect(),
            running: running.into_iter().collect(),
            ..jobs
        }
    }

    pub fn get(&self, id: JobId) -> Option<&Arc<Job>> {
        self.all.get(&id)
    }

    pub fn require(&self, id: JobId) -> Result<&Arc<Job>, Refusal> {
        self.get(id).ok_or(Refusal::NoSuchJob(JobKey::Id(id)))
    }

    pub fn edit(&mut self, id: JobId) -> Option<&mut Job> {
        let job = self.all.get_mut(&id)?;
        if self.changed.insert(id, true).is_none() {
            self.tally.remove(job);
        }
        self.unoffered.insert(id);
        Some(Arc::make_mut(job))
    }

    pub fn edit_if(&mut self, id: JobId, needed: bool) -> Option<&mut Job> {
        if needed { self.edit(id) } else { None }
    }

    /// The scheduler knows, and to the store the task's run says as much.
    pub fn start_task(&mut self, id: JobId, task: TaskId) -> Option<&Job> {
        let job = self.all.get_mut(&id)?;
        self.changed.entry(id).or_insert_with(|| {
            self.tally.remove(job);
            false
        });
        Arc::make_mut(job).waiting.remove(task);
        *self.running.entry(id).or_default() += 1;
        Some(job)
    }

    pub fn reoffer(&mut self, id: JobId) {
        self.unoffered.insert(id);
    }

    pub fn reoffer_arrays(&mut self) {
        self.unoffered.extend(self.all.values().filter(|job| job.spec.array.is_some()).map(|job| job.id));
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.all.values()
    }

    pub fn count_of(&self, user: &str) -> usize {
        self.by_user.get(user).map_or(0, BTreeSet::len)
    }

    /// The jobs of the users that any of the names or patterns match, by id.
    pub fn of_users(&self, patterns: &[Name]) -> Vec<&Arc<Job>> {
        self.of_users_above(patterns, JobId(0), usize::MAX)
    }

    pub fn of_users_above(&self, patterns: &[Name], above: JobId, most: usize) -> Vec<&Arc<Job>> {
        let range = (Bound::Excluded(above), Bound::Unbounded);
        if patterns.iter().any(|pattern| pattern == "*") {
            return self.all.range(range).map(|(_, job)| job).take(most).collect();
        }
        let users = match patterns {
            [user] if model::pattern::is_literal(user) => self.by_user.range::<Name, _>(user..=user),
            _ => self.by_user.range::<Name, _>(..),
        };
        let users = users.filter(|(user, _)| crate::select::any_matches(patterns, user));
        let mut ids: Vec<JobId> = users.flat_map(|(_, ids)| ids.range(range).take(most)).copied().collect();
        ids.sort();
        ids.iter().take(most).filter_map(|id| self.all.get(id)).collect()
    }

    pub fn intern(&mut self, resources: Arc<ResourceSpec>) -> Arc<ResourceSpec> {
        self.resource_specs.intern(resources)
    }

    pub fn intern_owner(&mut self, owner: &Owner) -> Arc<Owner> {
        self.owners.intern(Arc::new(owner.clone()))
    }

    /// A user's primary group, if they have had a job lately.
    pub fn group_of(&self, user: &str) -> Option<&Name> {
        self.owners.iter().filter(|owner| owner.user == user).map(|owner| &owner.group).min()
    }

    fn share(&mut self, job: &mut Job) {
        job.spec.resources = self.resource_specs.intern(job.spec.resources.clone());
        job.owner = self.owners.intern(job.owner.clone());
    }

    pub fn add(&mut self, mut job: Job) {
        self.share(&mut job);
        self.by_user.entry(job.owner.user.clone()).or_default().insert(job.id);
        self.unoffered.insert(job.id);
        self.changed.insert(job.id, true);
        self.all.insert(job.id, Arc::new(job));
    }

    pub fn remove(&mut self, id: JobId) -> Option<Arc<Job>> {
        let job = self.all.remove(&id)?;
        if !self.changed.contains_key(&id) {
            self.tally.remove(&job);
        }
        let own = self.by_user.get_mut(&job.owner.user)?;
        own.remove(&id);
        if own.is_empty() {
            self.by_user.remove(&job.owner.user);
        }
        Some(job)
    }

    pub fn running(&self, id: JobId) -> u32 {
        self.running.get(&id).copied().unwrap_or(0)
    }

    pub fn count_running(&mut self, id: JobId, change: i32) {
        match self.running(id).saturating_add_signed(change) {
            0 => self.running.remove(&id),
            count => self.running.insert(id, count),
        };
    }

    pub fn has_unoffered(&self) -> bool {
        !self.unoffered.is_empty()
    }

    pub fn take_unoffered(&mut self) -> BTreeSet<JobId> {
        std::mem::take(&mut self.unoffered)
    }

    pub fn take_unsaved(&mut self) -> impl Iterator<Item = Arc<Job>> {
        std::mem::take(&mut self.changed).into_iter().filter_map(|(id, is_unsaved)| {
            let job = self.all.get(&id)?;
            self.tally.add(job);
            is_unsaved.then(|| job.clone())
        })
    }

    pub fn tally(&self) -> Tally {
        let mut tally = self.tally;
        self.changed.keys().filter_map(|id| self.all.get(id)).for_each(|job| tally.add(job));
        tally
    }

    pub fn newest(&self, before: Option<JobId>) -> impl Iterator<Item = &Arc<Job>> {
        self.all.range(below(before)).rev().map(|(_, job)| job)
    }

    pub fn newest_of(&self, user: &str, before: Option<JobId>) -> impl Iterator<Item = &Arc<Job>> {
        let ids = self.by_user.get(user).into_iter().flat_map(move |ids| ids.range(below(before)).rev());
        ids.filter_map(|id| self.all.get(id))
    }

    pub fn newest_running(&self, before: Option<JobId>) -> impl Iterator<Item = &Arc<Job>> {
        self.running.range(below(before)).rev().filter_map(|(id, _)| self.all.get(id))
    }
}

fn below(before: Option<JobId>) -> std::ops::RangeTo<JobId> {
    ..before.unwrap_or(JobId(u64::MAX))
}

pub(crate) fn claim(job: &Job) -> Claim {
    let resources = if job.variants.is_empty() { &job.spec.resources } else { job.next_up().1 };
    Claim { owner: job.owner.clone(), resources: resources.clone(), avoided_hosts: job.start_failures.avoided_hosts() }
}

impl Cluster {
    /// A job's running tasks, in order.
    pub(crate) fn runs_of(&self, job: JobId) -> impl Iterator<Item = &Arc<Run>> {
        self.runs.range((job, 0)..=(job, u32::MAX)).map(|(_, run)| run)
    }

    /// Waiting or running.
    pub(crate) fn unfinished(&self, job: &Job) -> TaskSet {
        let mut tasks = job.waiting.clone();
        self.runs_of(job.id).for_each(|run| tasks.insert(run.attempt.task, job.spec.tasks().step));
        tasks
    }

    pub(crate) fn log(&mut self, job: JobId, tasks: TaskSet, by: Option<&Name>, kind: EventKind) {
        let is_array = self.jobs.get(job).is_some_and(|job| job.spec.array.is_some());
        let tasks = if is_array { tasks } else { TaskSet::default() };
        self.change(model::change::Change::Event(JobEvent { job, time: self.now, tasks, by: by.cloned(), kind }));
    }
}
