//! What a master shows of its durable state. One that is restored from the disk must show the same.

use std::fmt::Debug;
use std::sync::Arc;

use cluster::{Batch, ClientId, Cluster, Effect, Input, Standby};
use model::api::{Access, QueueCondition, Reply, Request, Response, Status, StatusQuery, Token};
use model::config::Config;
use model::credential::Credential;
use model::job::{Job, Run};
use model::reservation::Reservation;
use model::{JobId, Name, QueueInstance, Timestamp};

use super::disk::Disk;
use super::site::MANAGER;
use crate::rig;

const VIEWER: ClientId = ClientId(u64::MAX);

#[derive(Default)]
pub struct View {
    now: Timestamp,
    last_job: JobId,
    config: (u64, Arc<Config>),
    credentials: Vec<(Name, Credential)>,
    reservations: Vec<Arc<Reservation>>,
    tokens: Vec<Token>,
    /// With their holds, errors and dependencies.
    jobs: Vec<Arc<Job>>,
    runs: Vec<Run>,
    queue_states: Vec<(QueueInstance, QueueCondition)>,
    used_slots: Vec<(QueueInstance, u32)>,
}

impl View {
    /// Asks as a manager would. The view is that of the disk once the returned batch is stored.
    pub fn take(cluster: &mut Cluster, now: Timestamp) -> (Self, Batch) {
        let listing = StatusQuery { users: vec!["*".into()], queues: true, ..StatusQuery::default() };
        let questions = [
            Request::Ping,
            Request::Config,
            Request::Credentials,
            Request::Reservations,
            Request::Access(Access::List),
            Request::Status(Box::new(listing)),
        ];
        let mut unanswered = questions.len();
        for request in questions {
            cluster.handle(Input::Request { client: VIEWER, caller: rig::caller(rig::owner(MANAGER)), request });
        }
        let mut view = Self { now, ..Self::default() };
        let mut all = Batch::default();
        while unanswered > 0 {
            let batch = cluster.finish_batch();
            all.changes.extend(batch.changes);
            for effect in batch.effects {
                if let Effect::Respond(VIEWER, response) = effect {
                    view.add(response);
                    unanswered -= 1;
                } else {
                    all.effects.push(effect);
                }
            }
        }
        (view, all)
    }

    fn add(&mut self, response: Response) {
        let Response::Reply(reply) = response else { panic!("a manager's question got {response:?}") };
        match *reply {
            Reply::Ping(info) => self.last_job = info.last_job,
            Reply::Config { version, config } => self.config = (version, config),
            Reply::Credentials(credentials) => self.credentials = credentials,
            Reply::Reservations(reservations) => self.reservations = reservations,
            Reply::Access(tokens) => self.tokens = tokens,
            Reply::Status(status) => self.add_listing(status),
            other => panic!("nobody has asked for {other:?}"),
        }
    }

    fn add_listing(&mut self, status: Status) {
        for listed in status.jobs {
            self.jobs.push(listed.job);
            for run in listed.runs {
                // Confirmations and usage are not stored, since the host says them again.
                let mut run = Run { confirmed: false, usage: None, ..Run::clone(&run) };
                for step in run.steps.values_mut() {
                    step.usage = None;
                }
                self.runs.push(run);
            }
        }
        for queue in status.queues {
            self.used_slots.push((queue.instance.clone(), queue.used));
            for condition in queue.conditions {
                if matches!(condition, QueueCondition::Disabled | QueueCondition::Suspended | QueueCondition::Error(_))
                {
                    self.queue_states.push((queue.instance.clone(), condition));
                }
            }
        }
    }

    /// Requires that a cluster restored from the disk shows this, and that a standby which takes over does too.
    pub fn compare_with_successors(&self, disk: &Disk, standby: Option<Standby>) -> Result<(), String> {
        self.compare_with(Cluster::restore(disk.snapshot(), rig::setup(), self.now))?;
        standby.map_or(Ok(()), |standby| self.compare_with(standby.take_over(self.now)))
    }

    fn compare_with(&self, mut cluster: Cluster) -> Result<(), String> {
        let (restored, _) = Self::take(&mut cluster, self.now);
        let Self { now: _, last_job, config, credentials, reservations, tokens, jobs, runs, queue_states, used_slots } =
            &restored;
        require_same("the last job id", &self.last_job, last_job)?;
        require_same("the credentials", &self.credentials, credentials)?;
        require_same("the configuration", &self.config, config)?;
        require_same("the reservations", &self.reservations, reservations)?;
        require_same("the tokens", &self.tokens, tokens)?;
        require_same("the number of jobs", &self.jobs.len(), &jobs.len())?;
        for (shown, restored) in self.jobs.iter().zip(jobs) {
            require_same("a job", shown, restored)?;
        }
        require_same("the running tasks", &self.runs, runs)?;
        require_same("the slots in use", &self.used_slots, used_slots)?;
        require_same("the states of queues", &self.queue_states, queue_states)
    }
}

fn require_same<T: Debug + PartialEq>(what: &str, shown: &T, restored: &T) -> Result<(), String> {
    if shown == restored {
        Ok(())
    } else {
        Err(format!("a new master changes {what}\nfrom {shown:?}\nto {restored:?}"))
    }
}
