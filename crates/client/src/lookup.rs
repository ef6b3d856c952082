//! Answers that take several requests: jobs by name, whether or not they are still in the queue, and a host's room.

use model::api::{DetailQuery, JobKey, JobRef, QueueFilter, RecordQuery, Refusal, Selection, StatusQuery};
use model::job::Job;
use model::{JobId, Name, TaskRange, TaskSet};

use crate::json::{HostExplanation, Vacancy};
use crate::{Client, Error, Link, Result};

impl Client {
    /// An id stands for itself. A name means the caller's latest job of that name, or else anyone's.
    pub fn latest_job(&mut self, key: JobKey) -> Result<JobId> {
        self.jobs_named(&key)?.pop().ok_or(Refusal::NoSuchJob(key).into())
    }

    /// All the caller's jobs of that name that are in the queue, by id; if there are none, the latest job.
    pub fn jobs_named(&mut self, key: &JobKey) -> Result<Vec<JobId>> {
        let name = match key {
            JobKey::Id(id) => return Ok(vec![*id]),
            JobKey::Name(name) => name,
        };
        let caller = self.ping()?.caller.owner.user;
        let selection = Selection { jobs: vec![JobRef { key: key.clone(), tasks: None }], users: Vec::new() };
        let queued = self.details(DetailQuery { selection, ..DetailQuery::default() })?.jobs;
        let mut found: Vec<_> = queued.iter().map(|it| (it.view.job.owner.user == caller, it.view.job.id)).collect();
        found.sort_unstable();
        let mut best = found.last().copied();
        if best.is_some_and(|(is_own, _)| is_own) {
            return Ok(found.into_iter().filter_map(|(is_own, id)| is_own.then_some(id)).collect());
        }
        self.each_record::<Error>(RecordQuery { name: Some(name.clone()), ..RecordQuery::default() }, |record| {
            best = best.max(Some((record.user == caller, record.step.attempt.job)));
            Ok(())
        })?;
        Ok(vec![best.ok_or_else(|| Refusal::NoSuchJob(key.clone()))?.1])
    }
}

impl<L: Link> Client<L> {
    /// Why a host's free slots are free.
    pub fn explain_host(&mut self, host: Name) -> Result<HostExplanation> {
        let vacancies = self.vacancies(host.clone())?;
        let filter = QueueFilter { hosts: vec![host.clone()], ..QueueFilter::default() };
        let views = self.status(StatusQuery { queues: true, filter, ..StatusQuery::default() })?.queues;
        let queues = vacancies.iter().map(|vacancy| {
            let view = views.iter().find(|view| view.instance == vacancy.instance);
            Vacancy::new(vacancy, view.map_or(&[], |view| &view.conditions))
        });
        Ok(HostExplanation { host, queues: queues.collect() })
    }
}

/// Refuses tasks of which the job has none.
pub(crate) fn require_tasks(job: &Job, tasks: Option<TaskRange>) -> Result<()> {
    match tasks.filter(|&tasks| TaskSet::from(job.spec.tasks()).within(tasks).is_empty()) {
        Some(tasks) => Err(Refusal::NoSuchTasks { job: job.id, tasks }.into()),
        None => Ok(()),
    }
}
