//! Answers that take several requests: jobs by name, whether or not they are still in the queue.

use std::sync::Arc;
use std::time::Duration;

use model::api::{History, HistoryQuery, JobKey, PageQuery, RecordQuery, Refusal, Reply, Request};
use model::job::{Condition, Job, JobSpec};
use model::pattern::is_literal;
use model::{JobId, Name, TaskRange, TaskSet};

use crate::{Client, Error, Link, Result};

/// The most jobs that one request of a search brings.
const JOBS_PER_REQUEST: usize = 1024;

impl Client {
    /// An id stands for itself. A name means the caller's latest job of that name, or else anyone's.
    pub fn latest_job(&mut self, key: JobKey) -> Result<JobId> {
        let name = match key {
            JobKey::Id(id) => return Ok(id),
            JobKey::Name(name) => name,
        };
        let caller = self.ping()?.caller.owner.user;
        for user in [Some(caller.clone()), None] {
            if let Some(id) = self.latest_named(&name, user, Duration::ZERO)? {
                return Ok(id);
            }
        }
        // Of a job that was imported, there are only accounting records.
        let mut best = None;
        self.each_record::<Error>(RecordQuery { name: Some(name.clone()), ..RecordQuery::default() }, |record| {
            best = best.max(Some((record.user == caller, record.step.attempt.job)));
            Ok(())
        })?;
        Ok(best.ok_or(Refusal::NoSuchJob(JobKey::Name(name)))?.1)
    }

    /// The latest job of that name, and all the caller's namesakes that are in the queue, by id.
    pub fn jobs_named(&mut self, key: &JobKey) -> Result<Vec<JobId>> {
        let mut ids = Vec::new();
        if let JobKey::Name(name) = key {
            let user = Some(self.ping()?.caller.owner.user);
            let query = PageQuery { user, name: Some(name.clone()), ..PageQuery::default() };
            ids.extend(self.search(query, false, usize::MAX, Duration::ZERO)?.iter().map(|job| job.id));
        }
        ids.push(self.latest_job(key.clone())?);
        ids.sort_unstable();
        ids.dedup();
        Ok(ids)
    }

    /// The jobs with which its owner has run a job's failed tasks again, the latest first.
    pub fn retries_of(&mut self, job: &Job) -> Result<Vec<Arc<Job>>> {
        let query = PageQuery { user: Some(job.owner.user.clone()), retry_of: Some(job.id), ..PageQuery::default() };
        let mut retries = self.search(query.clone(), false, usize::MAX, Duration::ZERO)?;
        retries.extend(self.search(query, true, usize::MAX, Duration::ZERO)?);
        retries.sort_by_key(|retry| std::cmp::Reverse((retry.id, retry.ended)));
        retries.dedup_by_key(|retry| retry.id);
        Ok(retries)
    }

    /// The caller's latest job of this name, if there is one.
    pub fn own_latest(&mut self, name: &Name) -> Result<Option<JobId>> {
        let caller = self.ping()?.caller.owner.user;
        self.latest_named(name, Some(caller), Duration::ZERO)
    }
}

impl<L: Link> Client<L> {
    /// The latest job of each name whose result a job waits for. `old` is the job as it was, if it is being altered.
    pub(crate) fn namesakes(
        &mut self,
        spec: &JobSpec,
        old: Option<&Job>,
        timeout: Duration,
    ) -> Result<Vec<(Name, JobId)>> {
        let mut names = Vec::new();
        for dependency in &spec.dependencies {
            let needs_result = !matches!(dependency.condition, Condition::Ended | Condition::TaskEnded);
            if needs_result && is_literal(&dependency.on) && matches!(JobKey::parse(&dependency.on), JobKey::Name(_)) {
                names.push(&dependency.on);
            }
        }
        if names.is_empty() || old.is_some_and(|old| old.spec.dependencies == spec.dependencies) {
            return Ok(Vec::new());
        }
        let user = match old {
            Some(old) => old.owner.user.clone(),
            None => match L::call_repeatable(self, &Request::Ping, timeout)? {
                Reply::Ping(info) => info.caller.owner.user,
                _ => return Err(Error::Protocol("it answers another request".into())),
            },
        };
        let mut namesakes = Vec::new();
        for name in names {
            if let Some(id) = self.latest_named(name, Some(user.clone()), timeout)? {
                namesakes.push((name.clone(), id));
            }
        }
        Ok(namesakes)
    }

    /// The queue is asked first, so that a job which ends meanwhile is not missed.
    fn latest_named(&mut self, name: &Name, user: Option<Name>, timeout: Duration) -> Result<Option<JobId>> {
        let query = PageQuery { user, name: Some(name.clone()), ..PageQuery::default() };
        let queued = self.search(query.clone(), false, 1, timeout)?;
        let ended = self.search(query, true, 1, timeout)?;
        Ok(queued.iter().chain(&ended).map(|job| job.id).max())
    }

    /// The newest jobs that the query admits, in the queue or among those that have `ended`.
    pub fn search(
        &mut self,
        mut query: PageQuery,
        ended: bool,
        most: usize,
        timeout: Duration,
    ) -> Result<Vec<Arc<Job>>> {
        query.limit = most.min(JOBS_PER_REQUEST);
        let mut found = Vec::new();
        loop {
            let asked = Box::new(query.clone());
            let request = if ended { Request::History(HistoryQuery::EndedJobs(asked)) } else { Request::Page(asked) };
            let (Reply::Page(page) | Reply::History(History::EndedJobs(page))) =
                L::call_repeatable(self, &request, timeout)?
            else {
                return Err(Error::Protocol("it answers another request".into()));
            };
            // The agent of an earlier release passes on only the parts of a query that it knows.
            found.extend(page.jobs.into_iter().map(|view| view.job).filter(|job| query.admits(job)));
            query.before = page.next;
            if page.next.is_none() || found.len() >= most {
                return Ok(found);
            }
        }
    }
}

/// Refuses tasks of which the job has none.
pub fn require_tasks(job: &Job, tasks: Option<TaskRange>) -> Result<()> {
    match tasks.filter(|&tasks| TaskSet::from(job.spec.tasks()).within(tasks).is_empty()) {
        Some(tasks) => Err(Refusal::NoSuchTasks { job: job.id, tasks }.into()),
        None => Ok(()),
    }
}
