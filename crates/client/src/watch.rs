//! Waiting for jobs. Ends are pushed by the master; those missed in an outage are read from its history.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use model::accounting::{Ending, Failure};
use model::api::{Notice, Submission, Submitted};
use model::job::{EventKind, JobEvent};
use model::{JobId, TaskRange, TaskSet};

use crate::connection::RECONNECT_PAUSE;
use crate::{Client, Result};

/// Gives one [`Notice::Ended`] for each task of each watched job, then [`Notice::Gone`], across any outage.
pub struct Watcher {
    client: Client,
    /// For each job that is not gone, the tasks whose end has been handed out.
    reported: BTreeMap<JobId, TaskSet>,
    backlog: VecDeque<Notice>,
    subscribed: bool,
}

impl Watcher {
    pub fn new(client: Client) -> Self {
        Self { client, reported: BTreeMap::new(), backlog: VecDeque::new(), subscribed: true }
    }

    /// For other requests on the same connection.
    pub fn client(&mut self) -> &mut Client {
        &mut self.client
    }

    /// Whether every watched job is gone.
    pub fn is_idle(&self) -> bool {
        self.reported.is_empty()
    }

    /// False from the moment an outage is noticed until [`Self::next`] has connected again.
    pub fn is_subscribed(&self) -> bool {
        self.subscribed
    }

    /// Submits and watches in one exchange.
    pub fn submit(&mut self, submission: Submission) -> Result<Submitted> {
        let connection = self.client.generation();
        let submitted = self.client.submit(Submission { watch: true, ..submission })?;
        self.reported.insert(submitted.job, TaskSet::default());
        self.subscribed &= connection == self.client.generation();
        Ok(submitted)
    }

    /// Also reports the tasks that have already ended. A job that never existed is refused.
    pub fn watch(&mut self, jobs: &[JobId]) -> Result<()> {
        let (gone, errors) = self.client.watch(jobs.to_vec())?;
        self.backlog.extend(errors);
        for &job in jobs {
            self.catch_up(job)?;
            self.reported.entry(job).or_default();
        }
        self.backlog.extend(gone.into_iter().map(Notice::Gone));
        Ok(())
    }

    /// The next notice, or nothing if the time runs out or a signal handler runs. An outage is waited out.
    pub fn next(&mut self, timeout: Option<Duration>) -> Result<Option<Notice>> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let left = || deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        loop {
            match self.receive(left()) {
                Ok(None) => return Ok(None),
                Ok(Some(notice)) => match self.unreported(notice) {
                    None => {}
                    fresh => return Ok(fresh),
                },
                Err(error) if error.is_outage() => {
                    self.subscribed = false;
                    let pause = left().map_or(RECONNECT_PAUSE, |left| left.min(RECONNECT_PAUSE));
                    let interrupted = nix::poll::poll(&mut [], pause.as_millis() as u16).is_err();
                    if interrupted || pause < RECONNECT_PAUSE {
                        return Ok(None);
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Waits for the first task to end. The error state is an error.
    pub fn first_ending(&mut self) -> anyhow::Result<Ending> {
        loop {
            match self.next(None)? {
                Some(Notice::Ended { status, failure, .. }) => return Ok((status, failure)),
                Some(Notice::Error { message, .. }) => anyhow::bail!(message),
                _ => {}
            }
        }
    }

    fn receive(&mut self, timeout: Option<Duration>) -> Result<Option<Notice>> {
        if self.backlog.is_empty() && !self.subscribed {
            self.client.reconnect()?;
            self.watch(&self.reported.keys().copied().collect::<Vec<_>>())?;
            self.subscribed = true;
        }
        self.backlog.pop_front().map_or_else(|| self.client.notice(timeout), |notice| Ok(Some(notice)))
    }

    /// Queues the ends that the history knows: from accounting, and from the log for tasks that never ran.
    fn catch_up(&mut self, job: JobId) -> Result<()> {
        let mut never_ran = self.client.job_view(job)?.job.failed.cloned();
        for record in self.client.records_of(job)?.iter().filter(|record| record.is_final && record.step.is_main()) {
            let task = record.step.attempt.task;
            never_ran.remove(task);
            let tasks = TaskRange::single(task).into();
            self.backlog.push_back(Notice::Ended {
                job,
                tasks,
                status: record.status,
                failure: record.failure.clone(),
                record: Some(record.clone()),
            });
        }
        if !never_ran.is_empty() {
            let failure = self.client.events(job)?.into_iter().rev().find_map(deletion);
            self.backlog.push_back(Notice::Ended { job, tasks: never_ran, status: None, failure, record: None });
        }
        Ok(())
    }

    /// What is new in a notice. An end may come both from the master and from the history.
    fn unreported(&mut self, notice: Notice) -> Option<Notice> {
        match notice {
            Notice::Ended { job, tasks, status, failure, record } => {
                let reported = self.reported.get_mut(&job)?;
                let tasks = match tasks.first() {
                    Some(task) if tasks.len() == 1 && !reported.contains(task) => {
                        reported.insert(task, 1);
                        tasks
                    }
                    _ => {
                        let fresh = tasks.without(reported);
                        *reported = reported.union(&fresh);
                        fresh
                    }
                };
                (!tasks.is_empty()).then_some(Notice::Ended { job, tasks, status, failure, record })
            }
            Notice::Gone(job) => self.reported.remove(&job).map(|_| Notice::Gone(job)),
            other => Some(other),
        }
    }
}

fn deletion(event: JobEvent) -> Option<Failure> {
    match event.kind {
        EventKind::Deleted => Some(Failure::Deleted { by: event.by.unwrap_or_default() }),
        EventKind::Cancelled(why) => Some(Failure::Deleted { by: why.into() }),
        _ => None,
    }
}
