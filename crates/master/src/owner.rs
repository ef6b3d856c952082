//! The thread that owns the cluster. It turns events into batches, and addresses their effects.
//!
//! If a commit fails, the cluster in memory is ahead of the store. It is then dropped and loaded again, just as after
//! a crash, once the store can be written.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use anyhow::Context;
use cluster::{ClientId, Cluster, Effect, Input, Setup};
use model::api::{Caller, Refusal, Request, Response};
use model::config::Config;
use model::exec::Report;
use model::job::Job;
use model::{JobId, Name};
use store::Store;
use tokio::sync::watch;

use crate::commit::{self, Delivery, Parcel, Services};
use crate::route::{ClientKey, Link, Route};
use crate::verify::Verifier;

/// The most events in one batch, so that a flood cannot put off scheduling or commits.
const EVENTS_PER_BATCH: usize = 2048;
/// How many batches may wait for the disk before the cluster waits too.
const BATCHES_IN_FLIGHT: usize = 256;
/// The longest sleep, which bounds how late a timer is after the clock has been set forward.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

pub enum Event {
    Request {
        key: ClientKey,
        route: Route,
        caller: Arc<Caller>,
        request: Request,
    },
    /// A request that the site's verifier has seen.
    Verified {
        key: ClientKey,
        caller: Arc<Caller>,
        request: Result<Request, Refusal>,
    },
    ClientGone(ClientKey),
    Report {
        link: Arc<Link>,
        report: Report,
    },
    LinkLost(Arc<Link>),
    Recalled(JobId, Option<Arc<Job>>),
    StoreFailed,
    Stop,
}

pub fn run(
    mut store: Store,
    setup: &Setup,
    inbox: &Receiver<Event>,
    services: &Services,
    config: &watch::Sender<Arc<Config>>,
) -> anyhow::Result<()> {
    loop {
        let snapshot = store.load().context("cannot load the store")?;
        tracing::info!(
            "loaded {} jobs, {} running tasks and {} hosts",
            snapshot.jobs.len(),
            snapshot.runs.len(),
            snapshot.hosts.len()
        );
        let mut owner = Owner {
            cluster: Cluster::restore(snapshot, setup.clone(), wire::now()),
            routes: Routes::default(),
            verifier: services.verifier.clone(),
        };
        let (parcels, pending) = mpsc::sync_channel(BATCHES_IN_FLIGHT);
        let (stopping, committed) = std::thread::scope(|scope| {
            let committer = std::thread::Builder::new()
                .name("commit".into())
                .spawn_scoped(scope, || commit::run(&mut store, pending, services))?;
            let stopping = owner.serve(inbox, parcels, config);
            anyhow::Ok((stopping, committer.join().ok().context("the commit thread has failed")?))
        })?;
        let Err(error) = committed else { return Ok(()) };
        tracing::error!("cannot write to the store: {error}; refusing requests until it can be written again");
        owner.routes.close_all();
        if stopping || wait_for_store(&mut store, inbox, &error) {
            return Err(error).context("cannot write to the store");
        }
    }
}

/// Returns whether the master was told to stop meanwhile.
fn wait_for_store(store: &mut Store, inbox: &Receiver<Event>, error: &store::Error) -> bool {
    loop {
        let retry = Instant::now() + Duration::from_secs(1);
        while let Some(event) =
            retry.checked_duration_since(Instant::now()).and_then(|left| inbox.recv_timeout(left).ok())
        {
            match event {
                Event::Request { route, .. } => route.respond(commit::store_refusal(error)),
                Event::Report { link, .. } => link.outbox.close(),
                Event::Stop => return true,
                _ => {}
            }
        }
        if store.probe().is_ok() {
            return false;
        }
    }
}

struct Owner {
    cluster: Cluster,
    routes: Routes,
    verifier: Arc<Verifier>,
}

#[derive(Default)]
struct Routes {
    ids: BTreeMap<ClientKey, ClientId>,
    clients: HashMap<ClientId, Route>,
    last_client: u64,
    /// The link on which each host last said hello. An order made before that never reaches a later link.
    hosts: HashMap<Name, Arc<Link>>,
}

impl Routes {
    fn close_all(&self) {
        self.clients.values().for_each(Route::close);
        self.hosts.values().for_each(|link| link.outbox.close());
    }

    fn is_current(&self, link: &Link) -> bool {
        self.hosts.get(&link.host).is_some_and(|current| current.id == link.id)
    }

    /// Nothing if the client or the host has gone.
    fn address(&self, effect: Effect) -> Option<Delivery> {
        let client = |id| self.clients.get(&id).cloned();
        let host = |name: Name| self.hosts.get(&name).map(|link| link.outbox.clone());
        Some(match effect {
            Effect::Respond(id, response) => Delivery::Respond(client(id)?, response),
            Effect::Order(name, order) => Delivery::Order(host(name)?, order),
            Effect::Start(name, launch) => Delivery::Start(host(name)?, launch),
            Effect::Complete { client: id, details, query, reader } => {
                Delivery::Complete { route: client(id)?, details, query, reader }
            }
            Effect::History(id, query) => Delivery::History(client(id)?, query),
            Effect::Recall(job) => Delivery::Recall(job),
            Effect::Mail(mail) => Delivery::Mail(mail),
            Effect::StopMaster => Delivery::Stop,
        })
    }
}

impl Owner {
    /// Returns true if it was told to stop, and false if the store failed.
    fn serve(
        &mut self,
        inbox: &Receiver<Event>,
        parcels: SyncSender<Parcel>,
        config: &watch::Sender<Arc<Config>>,
    ) -> bool {
        loop {
            if !Arc::ptr_eq(&config.borrow(), self.cluster.config()) {
                config.send_replace(self.cluster.config().clone());
            }
            let sleep = self
                .cluster
                .next_wake()
                .map_or(LONGEST_SLEEP, |time| (time - wire::now()).duration().min(LONGEST_SLEEP));
            let first = match inbox.recv_timeout(sleep) {
                Err(RecvTimeoutError::Disconnected) => Some(Event::Stop),
                received => received.ok(),
            };
            self.cluster.set_time(wire::now());
            let ending =
                first.into_iter().chain(inbox.try_iter().take(EVENTS_PER_BATCH)).find_map(|event| self.handle(event));
            let batch = self.cluster.settle();
            let deliveries: Vec<Delivery> =
                batch.effects.into_iter().filter_map(|effect| self.routes.address(effect)).collect();
            if !(batch.changes.is_empty() && deliveries.is_empty())
                && parcels.send(Parcel { changes: batch.changes, deliveries }).is_err()
            {
                return false;
            }
            if let Some(stopping) = ending {
                return stopping;
            }
        }
    }

    /// Something if the loop is to end.
    fn handle(&mut self, event: Event) -> Option<bool> {
        let routes = &mut self.routes;
        match event {
            Event::Request { key, route, caller, request } => {
                let config = self.cluster.config();
                let host = &caller.host;
                if !(config.admin_hosts.contains(host)
                    || config.submit_hosts.contains(host)
                    || config.exec_hosts.contains_key(host))
                {
                    route.respond(Response::Refusal(Refusal::Denied(format!(
                        "denied: host \"{host}\" is neither a submit nor an admin host"
                    ))));
                    return None;
                }
                let client = *routes.ids.entry(key).or_insert_with(|| {
                    routes.last_client += 1;
                    routes.clients.insert(ClientId(routes.last_client), route);
                    ClientId(routes.last_client)
                });
                if !Verifier::must_see(config, &request) {
                    self.cluster.handle(Input::Request { client, caller, request });
                    return None;
                }
                let job =
                    if let Request::Alter(change) = &request { self.cluster.job(change.job).cloned() } else { None };
                if let Err(refusal) = self.verifier.start(config.clone(), (key, caller), request, job) {
                    routes.clients.get(&client)?.respond(Response::Refusal(refusal));
                }
            }
            // A client that has gone meanwhile has given up, or will send its request again.
            Event::Verified { key, caller, request } => match (*routes.ids.get(&key)?, request) {
                (client, Ok(request)) => self.cluster.handle(Input::Request { client, caller, request }),
                (client, Err(refusal)) => routes.clients.get(&client)?.respond(Response::Refusal(refusal)),
            },
            Event::ClientGone(key) => self.forget_client(key),
            Event::Report { link, report } => {
                let is_newer = routes.hosts.get(&link.host).is_none_or(|current| current.id < link.id);
                if is_newer && matches!(report, Report::Hello(_)) {
                    routes.hosts.insert(link.host.clone(), link.clone()).inspect(|old| old.outbox.close());
                }
                if routes.is_current(&link) {
                    self.cluster.handle(Input::Report { host: link.host.clone(), report });
                } else {
                    link.outbox.close();
                }
            }
            Event::LinkLost(link) => {
                if routes.is_current(&link) {
                    routes.hosts.remove(&link.host);
                    self.cluster.handle(Input::HostLost(link.host.clone()));
                }
                let clients: Vec<ClientKey> =
                    routes.ids.range((link.id, 0)..=(link.id, u64::MAX)).map(|(&key, _)| key).collect();
                clients.into_iter().for_each(|key| self.forget_client(key));
            }
            Event::Recalled(id, job) => self.cluster.handle(Input::Recalled(id, job)),
            Event::StoreFailed => return Some(false),
            Event::Stop => return Some(true),
        }
        None
    }

    fn forget_client(&mut self, key: ClientKey) {
        if let Some(client) = self.routes.ids.remove(&key) {
            self.routes.clients.remove(&client);
            self.cluster.handle(Input::ClientGone(client));
        }
    }
}
