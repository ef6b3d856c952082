//! The thread that owns the cluster. It turns events into batches, and addresses their effects.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use cluster::{Cluster, Input};
use model::api::{Caller, Refusal, Request, Response};
use model::credential::SHARED;
use model::exec::Report;
use model::job::Job;
use model::{JobId, Span, Timestamp};
use wire::agent::ClientEvent;
use wire::link::{Downstream, Greeting, Upstream, Welcome};
use wire::manifest::Manifest;
use wire::uplink::LinkEvent;

use crate::Master;
use crate::commit::{Delivery, Parcel};
use crate::courier::Message;
use crate::monitor::{Monitor, Visit};
use crate::pace::Pace;
use crate::route::{ClientKey, Link, Route, Routes};
use crate::tenure::Election;
use crate::verify::Verifier;

/// The most events in one batch, so that a flood cannot put off scheduling or commits.
const EVENTS_PER_BATCH: usize = 2048;
/// The longest sleep, which bounds how late a timer is after the clock has been set forward.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
/// The wall clock has been set if it parts from the monotonic one by more than this between two batches.
const CLOCK_STEP: Span = Span::from_seconds(1);
/// The master has stood still if it reads the clock this much later than it meant to.
const STANDSTILL: Duration = Duration::from_secs(1);

pub enum Event {
    /// Of the master's own socket.
    Client(ClientEvent),
    Web(Visit),
    Linked(Arc<Link>),
    /// With its room in the link's backlog.
    Heard(Arc<Link>, Upstream, tokio::sync::OwnedSemaphorePermit),
    LinkLost(Arc<Link>),
    /// A request that the site's verifier has seen.
    Verified {
        key: ClientKey,
        caller: Arc<Caller>,
        request: Result<Request, Refusal>,
    },
    Recalled(JobId, Option<Arc<Job>>),
    /// The store cannot give what a task is to run, for this reason.
    CannotLaunch(Box<model::exec::Launch>, String),
    Elected(Box<Election>),
    NotLeading(String),
    Masters(Manifest),
    /// Of a standby's link to the leader.
    Leader(LinkEvent),
    /// Of the term with this epoch.
    CommitFailed(u64),
    Stop,
}

pub enum Ending {
    Stop,
    Deposed(String),
}

pub struct Owner {
    master: Arc<Master>,
    cluster: Cluster,
    routes: Routes,
    verifier: Arc<Verifier>,
    welcome: Arc<Welcome>,
    /// The shell's own, which leave with the batch.
    deliveries: Vec<Delivery>,
    clock: (Instant, Timestamp),
    /// How long it has meant to sleep since it read the clock.
    planned_sleep: Duration,
    pace: Pace,
}

impl Owner {
    pub fn new(master: Arc<Master>, cluster: Cluster, verifier: Verifier, (epoch, manifest): (u64, Manifest)) -> Self {
        let welcome = Welcome { epoch, manifest, limits: cluster.config().global.user_limits() };
        let (verifier, clock) = (Arc::new(verifier), (Instant::now(), wire::now()));
        let routes = Routes::default();
        let mut owner = Self {
            master,
            cluster,
            routes,
            verifier,
            welcome: welcome.clone().into(),
            deliveries: Vec::new(),
            clock,
            planned_sleep: Duration::ZERO,
            pace: Pace::default(),
        };
        owner.announce(welcome);
        // Its own host has no link on which to say it.
        let own = owner.master.place.own.host.clone();
        if let Ok(hostname) = wire::cell::printed_host_name()
            && let Err(why) = owner.cluster.name_host(&own, SHARED, &hostname)
        {
            tracing::warn!("{why}");
        }
        owner
    }

    pub fn close_connections(&self) {
        self.routes.close_all();
    }

    pub fn serve(&mut self, inbox: &Receiver<Event>, parcels: SyncSender<Parcel>, monitor: &Monitor) -> Ending {
        let mut first = None;
        loop {
            self.read_clock();
            let mut events = first.into_iter().chain(inbox.try_iter().take(EVENTS_PER_BATCH));
            let ending = events.find_map(|event| self.handle(event)).or_else(|| self.gather(inbox));
            let batch = monitor.pass(|| self.cluster.finish_batch());
            self.follow_config();
            let mut deliveries = std::mem::take(&mut self.deliveries);
            deliveries.extend(batch.effects.into_iter().filter_map(|effect| self.routes.address(effect)));
            let is_empty = batch.changes.is_empty() && deliveries.is_empty();
            self.pace.end_batch(!batch.changes.is_empty(), Instant::now());
            let is_lost = !is_empty && parcels.send(Parcel { changes: batch.changes, deliveries }).is_err();
            if let Some(ending) = ending.or_else(|| is_lost.then(commit_failed)) {
                return ending;
            }
            let sleep = self.cluster.next_wake().map_or(LONGEST_SLEEP, |time| (time - wire::now()).duration());
            self.planned_sleep = sleep.min(LONGEST_SLEEP);
            first = match inbox.recv_timeout(self.planned_sleep) {
                Err(RecvTimeoutError::Disconnected) => Some(Event::Stop),
                received => received.ok(),
            };
        }
    }

    fn gather(&mut self, inbox: &Receiver<Event>) -> Option<Ending> {
        while let Some(left) = self.pace.time_to_gather(self.cluster.running_tasks(), Instant::now()) {
            let event = inbox.recv_timeout(left).ok()?;
            self.read_clock();
            if let Some(ending) = self.handle(event) {
                return Some(ending);
            }
        }
        None
    }

    fn read_clock(&mut self) {
        let (monotonic, now) = (Instant::now(), wire::now());
        let elapsed = monotonic - self.clock.0;
        if elapsed > std::mem::take(&mut self.planned_sleep) + STANDSTILL {
            self.cluster.was_absent(elapsed.into());
        }
        let step = now - (self.clock.1 + Span::from(elapsed));
        if step.0.abs() > CLOCK_STEP.0 {
            tracing::warn!("the clock has been set by {step}");
            self.cluster.clock_stepped(step);
        }
        self.clock = (monotonic, now);
        self.cluster.set_time(now);
    }

    fn follow_config(&mut self) {
        let config = self.cluster.config();
        if !Arc::ptr_eq(&self.master.config.borrow(), config) {
            let limits = config.global.user_limits();
            self.master.config.send_replace(config.clone());
            if limits != self.welcome.limits {
                self.announce(Welcome { limits, ..Welcome::clone(&self.welcome) });
            }
        }
    }

    /// The cell's directory may hang, so it is written from elsewhere.
    fn announce(&mut self, welcome: Welcome) {
        self.welcome = Arc::new(welcome);
        self.master.limits.send_replace(self.welcome.limits);
        let message = || Downstream::Welcome(self.welcome.clone());
        self.deliveries.extend(self.routes.links().map(|link| Message::Send(link.outbox.clone(), message()).into()));
        let (master, welcome) = (self.master.clone(), self.welcome.clone());
        self.master.runtime.spawn_blocking(move || {
            let published = master.place.publish(&welcome.manifest);
            published.inspect_err(|error| tracing::warn!("cannot say in the cell which master leads: {error}"))
        });
    }

    /// A host gets its welcome, its first certificate, or the reason why not.
    pub fn admit(&mut self, link: Arc<Link>) {
        let answer = self.answer(&link.greeting);
        let answer =
            answer.inspect_err(|why| tracing::warn!("refused a link: {why}")).unwrap_or_else(Downstream::Refused);
        let is_welcome = matches!(answer, Downstream::Welcome(_));
        self.deliveries.push(Message::Send(link.outbox.clone(), answer).into());
        if is_welcome {
            self.routes.admit(link);
        } else {
            self.deliveries.push(Message::Close(vec![link]).into());
        }
    }

    fn answer(&mut self, greeting: &Greeting) -> Result<Downstream, String> {
        let Greeting { host, hostname, serial, joins_with, .. } = greeting;
        if let Some(key) = joins_with {
            let certificate = self.certify(host, key)?;
            self.cluster.join(host, hostname.as_ref().unwrap_or(host), *serial, wire::identity::serial_of(key))?;
            return Ok(certificate);
        }
        self.cluster.admits(host, *serial)?;
        if let Some(hostname) = hostname {
            self.cluster.name_host(host, *serial, hostname)?;
        }
        Ok(Downstream::Welcome(self.welcome.clone()))
    }

    fn certify(&self, host: &str, key: &[u8]) -> Result<Downstream, String> {
        let certified = self.master.authority.certify(host, key, wire::now());
        certified.map(Downstream::Certificate).map_err(|error| error.to_string())
    }

    /// Something if the term is to end.
    fn handle(&mut self, event: Event) -> Option<Ending> {
        match &event {
            Event::Heard(_, Upstream::Report(Report::Exited(exit)), _) => {
                if self.cluster.is_awaited(exit.step.attempt.job) {
                    self.pace.note_waiter()
                } else {
                    self.pace.note_exit()
                }
            }
            Event::Heard(_, Upstream::Report(_), _) | Event::Client(ClientEvent::Gone(_)) => {}
            _ => self.pace.note_waiter(),
        }
        match event {
            Event::Client(ClientEvent::Request { client, owner, request, outbox }) => {
                let caller = Caller { owner: Arc::unwrap_or_clone(owner), host: self.master.place.own.host.clone() };
                self.request((0, client), Route::Local(outbox), caller, request);
            }
            Event::Client(ClientEvent::Gone(client)) => self.forget_client((0, client)),
            Event::Web(Visit::Request { key, route, caller, request }) => self.request(key, route, caller, *request),
            Event::Web(Visit::Gone(key)) => self.forget_client(key),
            Event::Linked(link) => self.admit(link),
            // The cluster is asked each time, so that a revocation holds within its own batch.
            Event::Heard(link, message, _room) => {
                if self.routes.is_admitted(&link)
                    && self.cluster.admits(&link.greeting.host, link.greeting.serial).is_ok()
                {
                    self.hear(link, message);
                }
            }
            Event::LinkLost(link) => {
                if self.routes.lose(&link) {
                    self.cluster.handle(Input::HostLost(link.greeting.host.clone()));
                }
                self.routes.clients_of(&link).into_iter().for_each(|key| self.forget_client(key));
            }
            // A client that has gone meanwhile has given up, or will send its request again.
            Event::Verified { key, caller, request } => match (self.routes.client(key)?, request) {
                ((client, _), Ok(request)) => self.cluster.handle(Input::Request { client, caller, request }),
                ((_, route), Err(refusal)) => route.respond(Response::Refusal(refusal)),
            },
            Event::Recalled(id, job) => self.cluster.handle(Input::Recalled(id, job)),
            Event::CannotLaunch(launch, why) => self.cluster.handle(Input::CannotLaunch(launch.step.attempt, why)),
            Event::Masters(manifest) => self.announce(Welcome { manifest, ..Welcome::clone(&self.welcome) }),
            Event::NotLeading(why) => return Some(Ending::Deposed(why)),
            Event::CommitFailed(epoch) => return (epoch == self.welcome.epoch).then(commit_failed),
            Event::Stop => return Some(Ending::Stop),
            Event::Elected(_) | Event::Leader(_) => {}
        }
        None
    }

    fn hear(&mut self, link: Arc<Link>, message: Upstream) {
        let host = link.greeting.host.clone();
        match message {
            Upstream::Report(mut report) => {
                if let Report::Hello(hello) = &mut report {
                    hello.facts.features.clone_from(&link.greeting.features);
                }
                if self.routes.speaks_for_host(&link, matches!(report, Report::Hello(_))) {
                    self.cluster.handle(Input::Report { host, report });
                }
            }
            Upstream::Request { client, owner, request } => {
                let route = Route::Remote { link: link.outbox.clone(), client };
                self.request((link.id, client), route, Caller { owner: Arc::unwrap_or_clone(owner), host }, request);
            }
            Upstream::ClientGone(client) => self.forget_client((link.id, client)),
            Upstream::Renew => {
                let is_joined = wire::identity::serial_of(&link.key) == link.greeting.serial;
                let renewed = self.certify(&host, &link.key).ok().filter(|_| is_joined);
                self.deliveries
                    .extend(renewed.map(|certificate| Message::Send(link.outbox.clone(), certificate).into()));
            }
        }
    }

    fn request(&mut self, key: ClientKey, route: Route, caller: Caller, request: Request) {
        let (config, host) = (self.cluster.config(), &caller.host);
        if !(config.admin_hosts.contains(host)
            || config.submit_hosts.contains(host)
            || config.exec_hosts.contains_key(host))
        {
            let why = format!("denied: host \"{host}\" is neither a submit nor an admin host");
            return route.respond(Response::Refusal(Refusal::Denied(why)));
        }
        let (client, caller) = (self.routes.enter(key, &route), Arc::new(caller));
        if !Verifier::must_see(config, &request) {
            return self.cluster.handle(Input::Request { client, caller, request });
        }
        let job = if let Request::Alter(change) = &request { self.cluster.job(change.job).cloned() } else { None };
        if let Err(refusal) = self.verifier.start(config.clone(), (key, caller), request, job) {
            route.respond(Response::Refusal(refusal));
        }
    }

    fn forget_client(&mut self, key: ClientKey) {
        if let Some(client) = self.routes.leave(key) {
            self.cluster.handle(Input::ClientGone(client));
        }
    }
}

fn commit_failed() -> Ending {
    Ending::Deposed("a commit has failed".into())
}
