//! The state machine of a cluster: requests and host reports go in; changes and effects come out.
//!
//! The shell makes a batch's changes durable before it carries out any of its effects. So nothing is promised, and no
//! job is launched, that a restart could forget.

mod account;
mod admit;
mod alter;
mod blame;
mod boundary;
mod by_hand;
mod chronicle;
mod close;
mod configure;
mod control;
mod credentials;
mod depend;
mod devices;
mod finish;
mod host_names;
mod hosts;
mod inquire;
mod intake;
mod jobs;
mod launch;
mod limits;
mod mail;
mod overview;
mod page;
mod queues;
pub mod recovery;
mod reserve;
mod resources;
mod restore;
mod retire;
mod rights;
mod select;
mod shared;
mod silence;
mod status;
mod steps;
mod submit;
mod suspend;
mod timers;
mod tokens;
mod verdict;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use model::api::{Caller, MasterInfo, Refusal, Reply, Request, Response};
use model::change::{Change, Sequences};
use model::config::Config;
use model::credential::Credential;
use model::exec::Order;
use model::job::{Job, Payload, Run};
use model::reservation::Reservation;
use model::{JobId, Name, ReservationId, Timestamp};
use scheduler::{Scheduler, TaskKey};

pub use boundary::*;
pub use scheduler::TimeZone;
use timers::{Timer, Timers};

/// The most tasks that one batch places, so that requests are answered in between.
const PLACEMENTS_PER_BATCH: usize = 1024;

/// What a cluster is told once, when it is made.
#[derive(Clone, Debug)]
pub struct Setup {
    pub master_host: Name,
    pub version: Name,
    pub zone: TimeZone,
}

pub struct Cluster {
    setup: Setup,
    started: Timestamp,
    /// Since when it has been able to hear its hosts without a break.
    listening_since: Timestamp,
    now: Timestamp,
    config: Arc<Config>,
    sequences: Sequences,
    saved_sequences: Sequences,
    credentials: BTreeMap<Name, Credential>,
    scheduler: Scheduler,
    jobs: jobs::Jobs,
    runs: BTreeMap<TaskKey, Arc<Run>>,
    reservations: BTreeMap<ReservationId, Arc<Reservation>>,
    /// Pairs of a job and one that waits for it.
    successors: BTreeSet<(JobId, JobId)>,
    watchers: watch::Watchers,
    listings: status::Listings,
    newcomers: hosts::Newcomers,
    /// `config.full_names` is out of date.
    has_new_host_names: bool,
    queue_faults: blame::QueueFaults,
    submit_records: submit::SubmitRecords,
    tokens: BTreeMap<model::api::TokenHash, model::api::Token>,
    inquiries: inquire::Inquiries,
    figures: overview::Figures,
    timers: Timers,
    batch: Batch,
}

impl Cluster {
    pub fn handle(&mut self, input: Input) {
        match input {
            Input::Request { client, caller, request } => match self.request(client, &caller, request) {
                Ok(None) => {}
                Ok(Some(reply)) => self.respond(client, Ok(reply)),
                Err(refusal) => self.respond(client, Err(refusal)),
            },
            Input::ClientGone(client) => {
                self.watchers.forget(client);
                self.listings.forget(client);
            }
            Input::Report { host, report } => self.report(&host, report),
            Input::HostLost(host) => self.host_lost(&host),
            Input::CannotLaunch(attempt, why) => self.take_back_launch(attempt, why),
            Input::Recalled(id, job) => self.predecessor_gone(id, job.as_deref()),
        }
        self.close_finished_jobs();
    }

    /// Ends a batch: schedules, and hands over what is to be stored and then done.
    pub fn finish_batch(&mut self) -> Batch {
        self.welcome_newcomers();
        self.close_finished_jobs();
        self.schedule(PLACEMENTS_PER_BATCH);
        self.follow_queue_states();
        self.answer_listings();
        self.batch.changes.extend(self.jobs.take_unsaved().map(Change::Job));
        self.follow_trend();
        if std::mem::replace(&mut self.saved_sequences, self.sequences) != self.sequences {
            self.change(Change::Sequences(self.sequences));
        }
        std::mem::take(&mut self.batch)
    }

    /// When a batch is due even if no input comes.
    pub fn next_wake(&self) -> Option<Timestamp> {
        if self.scheduler.is_unsettled() || self.jobs.has_unoffered() || self.listings.any_waits() {
            return Some(self.now);
        }
        self.timers.next().into_iter().chain(self.scheduler.next_change()).min()
    }

    pub fn job(&self, id: JobId) -> Option<&Arc<Job>> {
        self.jobs.get(id)
    }

    pub fn running_tasks(&self) -> usize {
        self.runs.len()
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    /// See [`Scheduler::work`].
    pub fn scheduler_work(&self) -> u64 {
        self.scheduler.work()
    }

    /// Nothing is returned where the store or a host has the last word.
    fn request(&mut self, client: ClientId, caller: &Caller, request: Request) -> Result<Option<Reply>, Refusal> {
        self.welcome_newcomers();
        // Root on any other host could claim to be anybody.
        if self.config.admin_hosts.contains(&caller.host) {
            self.bind_roles(&caller.owner.user, caller.owner.uid);
        }
        let done = |warnings| Reply::Done { warnings };
        Ok(Some(match request {
            Request::Ping => Reply::Ping(self.info(caller)),
            Request::Submit(submission) => Reply::Submit(self.submit(client, caller, *submission)?),
            Request::Verify { spec, idle } => Reply::Verify(Box::new(self.verify(caller, *spec, idle)?)),
            Request::Alter(alteration) => done(self.alter(caller, *alteration)?),
            Request::ControlJobs { selection, action } => {
                Reply::ControlJobs(self.control_jobs(caller, &selection, action)?)
            }
            Request::ControlQueues { queues, action } => {
                Reply::ControlQueues(self.control_queues(caller, &queues, action))
            }
            Request::StartStep(mut order) => {
                order.host = self.host_named(&order.host)?;
                Reply::StartStep(self.start_step(client, caller, order)?)
            }
            Request::WatchSteps(steps) => self.watch_steps(client, caller, &steps).map(|()| done(Vec::new()))?,
            Request::StartTask { job, task, hosts, force } => {
                Reply::StartTask(self.start_by_hand(caller, (job, task), &hosts, force)?)
            }
            Request::Openings { owner, resources } => Reply::Openings(self.openings(&owner, resources)?),
            Request::Watch(jobs) => self.watch(client, jobs),
            Request::Status(query) => {
                self.listings.ask(client, query);
                return Ok(None);
            }
            Request::IdleSlots { host } => Reply::IdleSlots(self.idle_slots_of(&host)?),
            Request::Config => Reply::Config { version: self.sequences.config_version, config: self.config.clone() },
            Request::ChangeConfig { based_on, edits, uids } => {
                done(self.change_config(caller, based_on, edits, &uids)?)
            }
            Request::Administer(order) => self.administer(caller, order).map(|()| done(Vec::new()))?,
            Request::Retire { host, force } => Reply::Retire(self.retire(caller, &host, force)?),
            Request::Credentials => {
                self.require_manager(caller, "list the hosts' credentials")?;
                Reply::Credentials(self.credentials.clone().into_iter().collect())
            }
            Request::Reserve { spec, verify_only } => Reply::Reserve(self.reserve(caller, *spec, verify_only)?),
            Request::Reservations => Reply::Reservations(self.reservations.values().cloned().collect()),
            Request::DeleteReservation(id) => self.delete_reservation(caller, id).map(|()| done(Vec::new()))?,
            Request::Quotas => Reply::Quotas(self.scheduler.quotas()),
            Request::Shares => Reply::Shares(self.scheduler.shares()),
            Request::Overview { trend } => Reply::Overview(Box::new(self.overview(trend))),
            Request::Page(query) => Reply::Page(self.page(&query)),
            Request::Access(access) => Reply::Access(self.access(caller, access)?),
            Request::Output(query) => return self.ask_for_output(client, caller, query).map(|()| None),
            Request::Series(attempt) => {
                self.ask_for_series(client, attempt);
                return Ok(None);
            }
            Request::Detail(query) => {
                let (reader, details) = (self.reader(caller), self.details(&query, caller));
                self.effect(Effect::Complete { client, details, query, reader });
                return Ok(None);
            }
            Request::History(query) => {
                self.effect(Effect::History(client, query));
                return Ok(None);
            }
        }))
    }

    fn info(&self, caller: &Caller) -> MasterInfo {
        MasterInfo {
            version: self.setup.version.clone(),
            started: self.started,
            now: self.now,
            hosts_connected: self.scheduler.hosts().values().filter(|host| host.connected).count() as u32,
            last_job: self.sequences.last_job,
            caller: caller.clone(),
            is_manager: self.is_manager(caller),
            is_operator: self.is_operator(caller),
        }
    }

    fn change(&mut self, change: Change) {
        self.batch.changes.push(change);
    }

    fn effect(&mut self, effect: Effect) {
        self.batch.effects.push(effect);
    }

    fn respond(&mut self, client: ClientId, answer: Result<Reply, Refusal>) {
        self.effect(Effect::Respond(client, answer.map_or_else(Response::Refusal, |it| Response::Reply(Box::new(it)))));
    }

    /// An order to a host that is out of reach is dropped: what still matters is ordered again when it says hello.
    fn order(&mut self, host: &Name, order: Order) {
        if self.is_connected(host) {
            self.effect(Effect::Order(host.clone(), order));
        }
    }

    fn is_connected(&self, host: &str) -> bool {
        self.scheduler.host(host).is_some_and(|host| host.connected)
    }

    fn store_payload(&mut self, job: JobId, payload: Arc<Payload>) {
        self.change(Change::Payload(job, payload));
    }
}

fn invalid<T>(problem: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::Invalid(problem.into()))
}
