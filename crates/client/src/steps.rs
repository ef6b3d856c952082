//! A running job's further processes, as the job itself starts them and waits for them. An outage must not fail it.

use std::collections::BTreeMap;
use std::time::Duration;

use cell::Cell;
use model::accounting::Ending;
use model::api::{DetailQuery, JobDetail, Notice, Request, StepOrder};
use model::job::Payload;
use model::{JobId, Name, StepId, TaskId};

use crate::calls::new_token;
use crate::connection::retrying;
use crate::{Client, Result};

/// How long a start waits for the master, or for its host. An end is waited for without limit.
const START_TIMEOUT: Duration = Duration::from_secs(60);

/// Starts the steps of one running task, and waits for them.
pub struct Steps {
    client: Client,
    job: JobId,
    task: Option<TaskId>,
    /// The number of the job's last step that is known here.
    latest: u32,
    /// Those whose end has not been handed out.
    started: BTreeMap<StepId, Option<Ending>>,
    /// The generation of the connection on which all of them are watched.
    watched_on: u64,
}

impl Steps {
    /// Also returns the job, with its payload.
    pub fn of(cell: &Cell, job: JobId, task: Option<TaskId>) -> Result<(Self, JobDetail)> {
        retrying(START_TIMEOUT, |_| {
            // A step starts with its job's variables and directory.
            let mut client = Client::connect_to(cell.clone())?.with_exact_text(true);
            let detail = client.job(job, DetailQuery { payload: true, ..DetailQuery::default() })?;
            let run = detail.view.runs.iter().find(|run| task.is_none_or(|task| task == run.attempt.task));
            let latest = run.map_or(0, |run| run.steps_started);
            let watched_on = client.generation();
            Ok((Self { client, job, task, latest, started: BTreeMap::new(), watched_on }, detail))
        })
    }

    /// See [`Client::host_named`].
    pub fn host_named(&mut self, typed: &str) -> Result<Name> {
        self.client.host_named(typed)
    }

    pub fn cell(&self) -> &Cell {
        self.client.cell()
    }

    pub fn start(&mut self, host: Name, payload: Payload) -> Result<StepId> {
        let job = self.job;
        let task = self.task;
        let token = Some(new_token());
        let mut order = StepOrder { job, task, host, payload: payload.into(), token, repeated_since: None };
        let step = retrying(START_TIMEOUT, |is_retry| {
            if is_retry {
                self.client.reconnect()?;
                order.repeated_since = Some(self.latest);
            }
            self.client.start_step(order.clone())
        })?;
        self.latest = step.step;
        self.started.insert(step, None);
        Ok(step)
    }

    /// Waits for one that [`Self::start`] has returned.
    pub fn ending_of(&mut self, step: StepId) -> Result<Ending> {
        loop {
            if let Some(ending) = self.started.get_mut(&step).and_then(Option::take) {
                self.started.remove(&step);
                return Ok(ending);
            }
            retrying(Duration::MAX, |is_retry| {
                if is_retry {
                    self.client.reconnect()?;
                }
                self.hear()
            })?;
        }
    }

    fn hear(&mut self) -> Result<()> {
        if self.watched_on != self.client.generation() {
            let running = self.started.iter().filter(|(_, ending)| ending.is_none()).map(|(&step, _)| step);
            self.client.call(&Request::WatchSteps(running.collect()))?;
            self.watched_on = self.client.generation();
        }
        if let Some(Notice::StepEnded { step, status, failure }) = self.client.notice(None)? {
            self.started.entry(step).and_modify(|ending| _ = ending.get_or_insert((status, failure)));
        }
        Ok(())
    }
}
