//! A session: the jobs that were submitted through it, and what can be done with them. A process has one at most.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bstr::{BStr, ByteSlice};
use cell::Cell;
use gridengine::usage;
use model::api::{DetailQuery, JobAction, JobOutcome, Refusal, Selection, StatusQuery};
use model::{JobId, Name, TaskRange, TaskSet};
use nix::unistd::{Gid, Uid};

use crate::error::{Code, Error, Result};
use crate::handle::{Handle, Target};
use crate::outcome::Outcome;
use crate::pool::Pool;
use crate::session_jobs::{Ending, SessionJobs, TaskStatus};
use crate::state::State;
use crate::template::{Scalar, Template};
use crate::waiting::WaitingRoom;
use crate::{compose, lock};

const CONTACT_PREFIX: &str = "session=";

static CURRENT: Mutex<Option<Arc<Session>>> = Mutex::new(None);

/// What `drmaa_init` opens.
pub struct Session {
    /// Each job carries it, so that a later process can take the session up.
    id: Name,
    pool: Pool,
    room: WaitingRoom,
}

fn random() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

impl Session {
    /// An empty contact string starts a new session.
    pub fn begin(contact: &BStr) -> Result<()> {
        let mut current = lock(&CURRENT);
        if current.is_some() {
            return Err(Code::SessionActive.into());
        }
        let earlier =
            contact.to_str().ok().and_then(|text| text.strip_prefix(CONTACT_PREFIX)).filter(|id| !id.is_empty());
        if earlier.is_none() && !contact.is_empty() {
            return Err(Code::InvalidContact.because(format_args!("{contact:?} is not of the form session=ID")));
        }
        let cell = Cell::locate().map_err(|error| Code::Communication.because(error))?;
        let session = Self {
            id: earlier.map_or_else(|| format!("{:016x}", random()).into(), Name::from),
            room: WaitingRoom::new(cell.clone()).map_err(|error| Code::Internal.because(error))?,
            pool: Pool::new(cell),
        };
        let user = session.pool.ask_once(|client| client.ping())?.caller.owner.user;
        if earlier.is_some() {
            session.take_up_jobs(user)?;
        }
        *current = Some(Arc::new(session));
        Ok(())
    }

    fn take_up_jobs(&self, user: Name) -> Result<()> {
        let query = StatusQuery { users: vec![user], ..StatusQuery::default() };
        let jobs = self.pool.ask(|client| client.status(query.clone()))?.jobs;
        for view in jobs.iter().filter(|view| view.job.spec.session.as_ref() == Some(&self.id)) {
            let running: TaskSet = view.runs.iter().map(|run| run.attempt.task).collect();
            self.room.update(|session_jobs| {
                session_jobs.add(view.job.id, view.job.spec.array, view.job.waiting.union(&running))
            });
        }
        Ok(())
    }

    /// Its jobs go on. Threads that wait for them return.
    pub fn end() -> Result<()> {
        lock(&CURRENT).take().ok_or(Code::NoSession)?.room.close();
        Ok(())
    }

    pub fn current() -> Result<Arc<Self>> {
        Ok(lock(&CURRENT).clone().ok_or(Code::NoSession)?)
    }

    pub fn contact(&self) -> String {
        format!("{CONTACT_PREFIX}{}", self.id)
    }

    /// Returns the job's id, and its tasks as they were submitted.
    pub fn run(&self, template: &Template, tasks: Option<TaskRange>) -> Result<(JobId, Option<TaskRange>)> {
        let as_effective_user = template.get(Scalar::AsEffectiveUser).is_some_and(|choice| choice == "y");
        if !as_effective_user && (Uid::current(), Gid::current()) != (Uid::effective(), Gid::effective()) {
            let why = "a job belongs to the effective user and group, and these are not the real ones";
            return Err(Code::Authorization.because(format_args!("{why}; set drmaa_submit_as_euid to y")));
        }
        let mut submission = compose::submission(&self.pool.cell, template, tasks)?;
        submission.spec.session = Some(self.id.clone());
        submission.token = Some(random());
        let submitted =
            self.pool.ask(|client| client.submit(submission.clone())).map_err(|error| match error.into() {
                Error { code: Code::Authorization | Code::InvalidJob, diagnosis } => Code::Denied.because(diagnosis),
                error => error,
            })?;
        for warning in &submitted.warnings {
            usage::warn(warning);
        }
        let spec = &submission.spec;
        self.room.update(|session_jobs| session_jobs.add(submitted.job, spec.array, spec.tasks().into()));
        Ok((submitted.job, spec.array))
    }

    /// The state of any job in the queue, or of one of this session's that it has not reaped.
    pub fn state(&self, handle: Handle) -> Result<State> {
        let finished = match self.room.read(|session_jobs| session_jobs.standing(handle)) {
            TaskStatus::Ended(ending) => return Ok(Outcome::of(ending.as_deref()).into()),
            TaskStatus::Reaped => return Err(handle.unknown("has been reaped")),
            TaskStatus::Unfinished => true,
            // Clients learn that another session's job is over from its being invalid.
            TaskStatus::Foreign => false,
        };
        let query = DetailQuery { selection: Selection::job(handle.job), finished, ..DetailQuery::default() };
        let details = self.pool.ask(|client| client.details(query.clone()))?;
        let view = &details.jobs.first().ok_or_else(|| handle.unknown("does not exist"))?.view;
        let spec = &view.job.spec;
        let task = handle.task_in(spec.array.is_some()).filter(|&task| spec.tasks().contains(task));
        let task = task.ok_or_else(|| handle.unknown("names no single task"))?;
        match State::in_queue(view, task, details.now) {
            Some(state) => Ok(state),
            None if !view.job.failed.contains(task) => Ok(State::Done),
            None => {
                let mut records = self.pool.ask(|client| client.records_of(handle.job))?;
                records.retain(|record| record.is_final && record.step.is_main());
                let own = records.iter().find(|record| record.step.attempt.task == task).cloned();
                // Asking after each task of a bulk job then reads its records once.
                self.room.update(|session_jobs| {
                    for record in records {
                        session_jobs.end(handle.job, record.step.attempt.task, Some(record));
                    }
                });
                Ok(Outcome::of(own.as_deref()).into())
            }
        }
    }

    /// For the whole session, jobs that are over or in a state to which the action does not apply are passed over.
    pub fn control(&self, target: Target, action: JobAction) -> Result<()> {
        let jobs: Vec<_> = match target {
            Target::One(handle) => vec![handle.reference()],
            Target::Session => {
                self.room.read(|session_jobs| session_jobs.unfinished_jobs().map(Handle::reference).collect())
            }
        };
        if jobs.is_empty() {
            return Ok(());
        }
        let selection = Selection { jobs, users: Vec::new() };
        for outcome in self.pool.ask(|client| client.control_jobs(selection.clone(), action))? {
            match (outcome, target, action) {
                (JobOutcome::Refused(Refusal::NoSuchJob(_)), Target::Session, _) => {}
                (JobOutcome::Refused(refusal), ..) => return Err(client::Error::from(refusal).into()),
                (JobOutcome::Unchanged { .. }, Target::One(_), JobAction::Suspend) => {
                    return Err(Code::CannotSuspend.into());
                }
                (JobOutcome::Unchanged { .. }, Target::One(_), JobAction::Resume) => {
                    return Err(Code::CannotResume.into());
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Reaps one task.
    pub fn wait(&self, target: Target, timeout: Option<Duration>) -> Result<(Handle, Ending)> {
        let reaped = self.room.until(timeout, |session_jobs| match session_jobs.reap(target) {
            None if session_jobs.is_unfinished(target) => None,
            settled => Some(settled),
        })?;
        reaped.ok_or_else(|| match target {
            Target::Session => Code::InvalidJob.because("the session has no job left to wait for"),
            Target::One(handle) => handle.unknown("is not of this session, or has been reaped"),
        })
    }

    /// The session stands for the jobs that it has now. As in Grid Engine, an id that it lacks counts as finished.
    pub fn synchronize(&self, targets: &[Target], timeout: Option<Duration>, reap: bool) -> Result<()> {
        let named = |target: &Target| match *target {
            Target::Session => self.room.read(SessionJobs::unreaped_jobs),
            Target::One(handle) => vec![handle],
        };
        let awaited: Vec<_> = targets.iter().flat_map(named).map(Target::One).collect();
        let mut finished = 0;
        self.room.until(timeout, |session_jobs| {
            finished += awaited[finished..].iter().take_while(|&&target| !session_jobs.is_unfinished(target)).count();
            (finished == awaited.len()).then(|| {
                let reaped = if reap { &awaited[..] } else { &[] };
                for &target in reaped {
                    while session_jobs.reap(target).is_some() {}
                }
            })
        })
    }
}
