//! The state machine of a cluster: requests and host reports go in; changes and effects come out.
//!
//! The shell makes a batch's changes durable before it carries out any of its effects. So nothing is promised, and no
//! job is launched, that a restart could forget.

mod admit;
mod alter;
mod by_hand;
mod chronicle;
mod configure;
mod control;
mod credentials;
mod depend;
mod devices;
mod finish;
mod hosts;
mod inquire;
mod intake;
mod jobs;
mod launch;
mod overview;
mod page;
mod queues;
mod reserve;
mod retire;
mod rights;
mod select;
mod status;
mod steps;
mod submit;
mod suspend;
mod tokens;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use model::accounting::Record;
use model::api::{Caller, DetailQuery, Details, HistoryQuery, MasterInfo, Refusal, Reply, Request, Response};
use model::change::{Change, Counters, Snapshot};
use model::config::Config;
use model::credential::Credential;
use model::exec::{Launch, Order, Report};
use model::job::{Job, Payload, Run};
use model::reservation::Reservation;
use model::{JobId, Name, QueueInstance, ReservationId, Span, Timestamp};
use scheduler::{Claim, Scheduler, TaskKey};

pub use scheduler::TimeZone;

/// The most tasks that one batch places, so that requests are answered in between.
const PLACEMENTS_PER_BATCH: usize = 1024;

/// One connection of a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientId(pub u64);

#[derive(Debug)]
pub enum Input {
    Request {
        client: ClientId,
        caller: Arc<Caller>,
        request: Request,
    },
    ClientGone(ClientId),
    /// The host is the one that its certificate names.
    Report {
        host: Name,
        report: Report,
    },
    HostLost(Name),
    /// The answer to [`Effect::Recall`].
    Recalled(JobId, Option<Arc<Job>>),
}

#[derive(Debug)]
pub enum Effect {
    Respond(ClientId, Response),
    Order(Name, Order),
    /// An [`Order::Start`] whose payload is in the store.
    Start(Name, Box<Launch>),
    /// Details that are still to get their payloads, and their finished jobs, from the store.
    Complete {
        client: ClientId,
        details: Details,
        query: DetailQuery,
        reader: Reader,
    },
    History(ClientId, HistoryQuery),
    /// Asks for a job that is no longer in the queue.
    Recall(JobId),
    Mail(Mail),
    /// Ends the host's links, since its certificate may count no longer.
    Disconnect(Name),
    StopMaster,
}

/// Whose payloads a client may see whole.
#[derive(Clone, Debug)]
pub enum Reader {
    Manager,
    User(Name),
}

impl Reader {
    pub fn may_read(&self, job: &Job) -> bool {
        match self {
            Self::Manager => true,
            Self::User(user) => job.owner.user == *user,
        }
    }
}

#[derive(Debug)]
pub struct Mail {
    pub mailer: Name,
    pub job: Arc<Job>,
    pub occasion: Occasion,
}

#[derive(Debug)]
pub enum Occasion {
    Started(Arc<Run>),
    Suspended(Arc<Run>),
    Ended(Arc<Record>),
    /// It was deleted or cancelled before it ran.
    Dropped(Name),
}

#[derive(Debug, Default)]
pub struct Batch {
    pub changes: Vec<Change>,
    pub effects: Vec<Effect>,
}

/// What a cluster is told once, when it is made.
#[derive(Clone, Debug)]
pub struct Setup {
    pub master_host: Name,
    pub version: Name,
    pub zone: TimeZone,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    StartTime(JobId),
    Cooled(TaskKey),
    ReservationEnds(ReservationId),
    RescheduleUnknown(Name),
    SuspendInterval(QueueInstance),
    SaveShareUsage,
    ExpireUsers,
    Inquiry(u64),
}

pub struct Cluster {
    setup: Setup,
    started: Timestamp,
    now: Timestamp,
    config: Arc<Config>,
    counters: Counters,
    saved_counters: Counters,
    credentials: BTreeMap<Name, Credential>,
    scheduler: Scheduler,
    jobs: jobs::Jobs,
    runs: BTreeMap<TaskKey, Arc<Run>>,
    reservations: BTreeMap<ReservationId, Arc<Reservation>>,
    /// Pairs of a job and one that waits for it.
    successors: BTreeSet<(JobId, JobId)>,
    watchers: watch::Watchers,
    /// How far each client that lists in pages has come.
    listings: BTreeMap<ClientId, scheduler::Listing>,
    newcomers: hosts::Newcomers,
    receipts: submit::Receipts,
    tokens: BTreeMap<model::api::TokenHash, model::api::Token>,
    inquiries: inquire::Inquiries,
    figures: overview::Figures,
    timers: Timers,
    batch: Batch,
}

/// Each timer is set for one time at most.
#[derive(Default)]
struct Timers {
    due: BTreeMap<Timer, Timestamp>,
    order: BTreeSet<(Timestamp, Timer)>,
}

impl Timers {
    fn set(&mut self, timer: Timer, time: Timestamp) {
        self.cancel(&timer);
        self.due.insert(timer.clone(), time);
        self.order.insert((time, timer));
    }

    fn cancel(&mut self, timer: &Timer) {
        if let Some(time) = self.due.remove(timer) {
            self.order.remove(&(time, timer.clone()));
        }
    }

    fn next(&self) -> Option<Timestamp> {
        self.order.first().map(|(time, _)| *time)
    }

    fn pop_due(&mut self, now: Timestamp) -> Option<Timer> {
        self.next().filter(|&time| time <= now)?;
        let (_, timer) = self.order.pop_first()?;
        self.due.remove(&timer);
        Some(timer)
    }
}

impl Cluster {
    /// Every host starts out unknown, and its tasks stay as they were until it says what became of them.
    pub fn restore(snapshot: Snapshot, setup: Setup, now: Timestamp) -> Self {
        let config: Arc<Config> = Arc::new(snapshot.objects.into_iter().collect());
        let mut cluster = Self {
            scheduler: Scheduler::new(config.clone(), setup.zone.clone(), now),
            setup,
            started: now,
            now,
            config,
            counters: snapshot.counters,
            saved_counters: snapshot.counters,
            credentials: snapshot.credentials,
            jobs: jobs::Jobs::default(),
            runs: BTreeMap::new(),
            reservations: BTreeMap::new(),
            successors: BTreeSet::new(),
            watchers: watch::Watchers::default(),
            listings: BTreeMap::new(),
            newcomers: hosts::Newcomers::default(),
            receipts: submit::Receipts::default(),
            tokens: snapshot.tokens.into_iter().map(|token| (token.hash.clone(), token)).collect(),
            inquiries: inquire::Inquiries::default(),
            figures: overview::Figures::default(),
            timers: Timers::default(),
            batch: Batch::default(),
        };
        for (name, record) in snapshot.hosts {
            cluster.scheduler.update_host(&name, |host| host.record = record);
            cluster.await_host(&name);
        }
        cluster.scheduler.restore_share_usage(snapshot.share_usage);
        snapshot.receipts.into_iter().for_each(|receipt| cluster.receipts.add(receipt));
        snapshot.reservations.into_iter().for_each(|reservation| cluster.enter_reservation(Arc::new(reservation)));
        let ids: Vec<JobId> = snapshot.jobs.into_iter().map(|job| cluster.jobs.restore(job)).collect();
        for mut run in snapshot.runs {
            let Some(job) = cluster.jobs.start_task(run.attempt.job, run.attempt.task) else { continue };
            let (key, owner) = ((job.id, run.attempt.task), job.owner.clone());
            Arc::make_mut(&mut run).demand = cluster.jobs.intern(run.demand.clone());
            let claim = Claim { owner, demand: run.demand.clone() };
            cluster.scheduler.restore(key, &claim, run.allocation.clone(), run.started, run.expected);
            cluster.runs.insert(key, run);
        }
        ids.into_iter().for_each(|id| cluster.link(id));
        cluster.timers.set(Timer::ExpireUsers, now + configure::USER_SWEEP);
        cluster.administer_from_own_host();
        cluster
    }

    /// The wall clock has been set forward or back. What waits for a length of time goes on waiting for just that.
    pub fn clock_stepped(&mut self, by: Span) {
        let is_relative = |timer: &Timer| !matches!(timer, Timer::StartTime(_) | Timer::ReservationEnds(_));
        for (timer, time) in self.timers.due.clone().into_iter().filter(|(timer, _)| is_relative(timer)) {
            self.timers.set(timer, time + by);
        }
        for host in self.scheduler.hosts().keys().cloned().collect::<Vec<_>>() {
            self.scheduler.update_host(&host, |input| input.last_heard = input.last_heard.map(|time| time + by));
        }
        self.receipts.shift(by);
        self.started = self.started + by;
    }

    /// Begins a batch.
    pub fn set_time(&mut self, now: Timestamp) {
        self.now = now;
        self.scheduler.set_time(now);
        while let Some(timer) = self.timers.pop_due(now) {
            match timer {
                Timer::StartTime(job) | Timer::Cooled((job, _)) => self.jobs.reoffer(job),
                Timer::ReservationEnds(id) => self.end_reservation(id, "the end of its advance reservation".into()),
                Timer::RescheduleUnknown(host) => self.reschedule_unknown(&host),
                Timer::SuspendInterval(instance) => self.apply_suspend_thresholds(&instance.host),
                Timer::SaveShareUsage => self.change(Change::ShareUsage(self.scheduler.share_usage())),
                Timer::ExpireUsers => self.expire_users(),
                Timer::Inquiry(ticket) => self.give_up_inquiry(ticket),
            }
        }
    }

    pub fn handle(&mut self, input: Input) {
        match input {
            Input::Request { client, caller, request } => match self.request(client, &caller, request) {
                Ok(None) => {}
                Ok(Some(reply)) => self.effect(Effect::Respond(client, Response::Reply(Box::new(reply)))),
                Err(refusal) => self.effect(Effect::Respond(client, Response::Refusal(refusal))),
            },
            Input::ClientGone(client) => {
                self.watchers.forget(client);
                self.listings.remove(&client);
            }
            Input::Report { host, report } => self.report(&host, report),
            Input::HostLost(host) => self.host_lost(&host),
            Input::Recalled(id, job) => self.predecessor_gone(id, job.as_deref()),
        }
        self.close_finished_jobs();
    }

    /// Ends a batch: schedules, and hands over what is to be stored and then done.
    pub fn settle(&mut self) -> Batch {
        self.welcome_newcomers();
        self.close_finished_jobs();
        self.schedule(PLACEMENTS_PER_BATCH);
        self.follow_queue_states();
        self.batch.changes.extend(self.jobs.take_unsaved().map(Change::Job));
        self.follow_trend();
        if std::mem::replace(&mut self.saved_counters, self.counters) != self.counters {
            self.change(Change::Counters(self.counters));
        }
        std::mem::take(&mut self.batch)
    }

    /// When a batch is due even if no input comes.
    pub fn next_wake(&self) -> Option<Timestamp> {
        if self.scheduler.is_unsettled() || self.jobs.has_unoffered() {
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
            Request::StartStep { job, task, host, payload } => {
                Reply::StartStep(self.start_step(client, caller, (job, task), &host, payload)?)
            }
            Request::StartTask { job, task, hosts, force } => {
                Reply::StartTask(self.start_by_hand(caller, (job, task), &hosts, force)?)
            }
            Request::Openings { owner, demand } => Reply::Openings(self.openings(&owner, demand)?),
            Request::Watch(jobs) => self.watch(client, jobs),
            Request::Status(query) => Reply::Status(self.status(client, *query)?),
            Request::Vacancies { host } => Reply::Vacancies(self.vacancies(&host)?),
            Request::Config => Reply::Config { version: self.counters.config_version, config: self.config.clone() },
            Request::ChangeConfig { based_on, edits } => done(self.change_config(caller, based_on, edits)?),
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
                let reader = self.reader(caller);
                let details = self.details(&query, &reader);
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
            last_job: self.counters.last_job,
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

    /// An order to a host that is out of reach is dropped: what still matters is ordered again when it says hello.
    fn order(&mut self, host: &Name, order: Order) {
        if self.is_connected(host) {
            self.effect(Effect::Order(host.clone(), order));
        }
    }

    fn is_connected(&self, host: &str) -> bool {
        self.scheduler.host(host).is_some_and(|host| host.connected)
    }

    fn mail(&mut self, job: JobId, occasion: Occasion) {
        if let Some(job) = self.jobs.get(job).cloned() {
            let host = match &occasion {
                Occasion::Started(run) | Occasion::Suspended(run) => &run.allocation.master().host,
                Occasion::Ended(record) => &record.instance.host,
                Occasion::Dropped(_) => &self.setup.master_host,
            };
            let own = self.config.host_configs.get(host).and_then(|host| host.mailer.clone());
            self.effect(Effect::Mail(Mail {
                mailer: own.unwrap_or_else(|| self.config.global.mailer.clone()),
                job,
                occasion,
            }));
        }
    }

    fn store_payload(&mut self, job: JobId, payload: Arc<Payload>) {
        self.change(Change::Payload(job, payload));
    }

    /// Whether `qmaster_params` switches something on.
    fn has_param(&self, name: &str) -> bool {
        let is_on = |value: &str| value.is_empty() || value == "1" || value.eq_ignore_ascii_case("true");
        self.config
            .global
            .qmaster_params
            .iter()
            .any(|param| param.name.eq_ignore_ascii_case(name) && is_on(&param.value))
    }
}

fn invalid<T>(problem: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::Invalid(problem.into()))
}
