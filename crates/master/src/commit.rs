//! Group commit. Whatever batches are waiting become one transaction, and their effects are delivered after it.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use cluster::{Mail, Reader};
use model::JobId;
use model::api::{DetailQuery, Details, HistoryQuery, Refusal, Response};
use model::change::Change;
use model::config::Config;
use model::config::parameters::KEEP_VARIABLES_DAYS;
use model::exec::{Launch, Order};
use store::{Pruning, Store, Writer};
use tokio::sync::watch;
use wire::link::{Downstream, Outbox};

use crate::courier::{Courier, Message};
use crate::credentials::CredentialsCopy;
use crate::ledger::Ledger;
use crate::lookup::Lookups;
use crate::mail::Mailer;
use crate::monitor::Monitor;
use crate::owner::Event;
use crate::payloads::Payloads;
use crate::route::Route;

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

pub struct Parcel {
    pub changes: Vec<Change>,
    pub deliveries: Vec<Delivery>,
}

/// An effect, with the connection that it is for.
pub enum Delivery {
    Message(Message),
    Start(Outbox<Downstream>, Box<Launch>),
    Errand(Errand),
}

/// What another thread sees through.
pub enum Errand {
    Complete { route: Route, details: Details, query: DetailQuery, reader: Reader },
    History(Route, HistoryQuery),
    Recall(JobId),
    Mail(Mail),
    Stop,
}

impl From<Message> for Delivery {
    fn from(message: Message) -> Self {
        Self::Message(message)
    }
}

pub struct Services {
    pub courier: Courier,
    pub lookups: Lookups,
    pub ledger: Ledger,
    pub mailer: Mailer,
    pub config: watch::Receiver<Arc<Config>>,
    pub events: Sender<Event>,
    pub monitor: Arc<Monitor>,
    pub credentials: CredentialsCopy,
}

pub fn store_refusal(error: &store::Error) -> Response {
    Response::Refusal(match error {
        // Asking again would not help.
        store::Error::Damaged(_) => Refusal::Invalid(error.to_string()),
        _ => Refusal::Unavailable(format!("it cannot use its store: {error}")),
    })
}

pub fn run(writer: &mut Writer, pending: Receiver<Parcel>, services: &Services) -> store::Result<()> {
    let mut payloads = Payloads::default();
    let mut sweeper = Sweeper { sweep: None, has_swept: false, due: Instant::now() };
    let result = loop {
        let step = match pending.recv_timeout(sweeper.due.saturating_duration_since(Instant::now())) {
            Ok(first) => {
                commit(writer, [first].into_iter().chain(pending.try_iter()).collect(), &mut payloads, services)
            }
            Err(RecvTimeoutError::Timeout) => Ok(()),
            Err(RecvTimeoutError::Disconnected) => break Ok(()),
        };
        if let Err(error) = step.and_then(|()| sweeper.step(writer, services)) {
            break Err(error);
        }
    };
    result.inspect_err(|_| drop(services.events.send(Event::CommitFailed(writer.epoch()))))
}

fn commit(
    writer: &mut Writer,
    mut parcels: Vec<Parcel>,
    payloads: &mut Payloads,
    services: &Services,
) -> store::Result<()> {
    let changes = || parcels.iter().flat_map(|parcel| &parcel.changes);
    let mut result = if changes().next().is_some() {
        services.monitor.commit(changes(), || writer.commit(changes()))
    } else {
        Ok(())
    };
    if changes().any(|change| {
        matches!(change, Change::Account(_)) || matches!(change, Change::Event(event) if event.is_accounting_event())
    }) {
        services.ledger.nudge();
    }
    let mut bag = Vec::new();
    let mut has_met_damage = false;
    // The changes are freed last, when nobody waits for it.
    for parcel in &mut parcels {
        for change in &parcel.changes {
            if let Change::Payload(job, payload) = change {
                payloads.keep(*job, payload.clone());
            }
            if result.is_ok() {
                services.credentials.follow(change);
            }
        }
        let starts = parcel.deliveries.iter().filter_map(|delivery| match delivery {
            Delivery::Start(_, launch) => Some(launch.step.attempt.job),
            _ => None,
        });
        let starts: Vec<JobId> = starts.collect();
        let mut starts = starts.iter();
        let mut payload = |job| {
            starts.next();
            payloads.get(writer.store(), job, starts.as_slice())
        };
        for delivery in std::mem::take(&mut parcel.deliveries) {
            match delivery {
                Delivery::Message(message) => bag.push(message),
                _ if result.is_err() => {}
                _ if !writer.lease().holds() => result = Err(store::Error::Deposed),
                Delivery::Start(link, launch) => match payload(launch.step.attempt.job) {
                    Ok(payload) => bag.push(Message::Send(link, Downstream::Order(Order::Start { launch, payload }))),
                    Err(error @ store::Error::Damaged(_)) => {
                        has_met_damage = true;
                        let _ = services.events.send(Event::CannotLaunch(launch, error.to_string()));
                    }
                    Err(error) => result = Err(error),
                },
                Delivery::Errand(errand) => result = set_going(errand, writer.store(), services),
            }
        }
    }
    if has_met_damage {
        writer.distrust_blobs();
    }
    // A master that has been paused may have a successor, and then must neither launch nor answer.
    if result.is_ok() && !bag.is_empty() && !writer.lease().holds() {
        result = Err(store::Error::Deposed);
    }
    let as_it_leaves = |message| match (message, &result) {
        (Message::Respond(route, response), Ok(())) => {
            let response = services.monitor.complete(&route, response);
            Some(Message::Respond(route, response))
        }
        (Message::Respond(route, Response::Reply(_) | Response::Refusal(_)), Err(error)) => {
            Some(Message::Respond(route, store_refusal(error)))
        }
        (message @ Message::Close(_), _) | (message, Ok(())) => Some(message),
        (_, Err(_)) => None,
    };
    let bag = bag.into_iter().filter_map(as_it_leaves).collect();
    services.courier.carry(bag);
    writer.tidy();
    result
}

/// Prunes history and drops old variables between commits, and takes at most a quarter of the thread's time for it.
struct Sweeper {
    sweep: Option<Pruning>,
    has_swept: bool,
    due: Instant,
}

impl Sweeper {
    fn step(&mut self, writer: &mut Writer, services: &Services) -> store::Result<()> {
        let started = Instant::now();
        if started < self.due {
            return Ok(());
        }
        let retention = services.config.borrow().global.retention();
        let begin = if self.has_swept { Pruning::new } else { Pruning::thorough };
        let sweep = retention.map(|kept| self.sweep.take().unwrap_or_else(|| begin(wire::now() - kept)));
        self.has_swept |= sweep.is_some();
        self.sweep = match sweep {
            Some(mut sweep) => writer.prune(&mut sweep)?.then_some(sweep),
            None => None,
        };
        let configured = KEEP_VARIABLES_DAYS.get(&services.config.borrow().global.qmaster_params);
        let has_more_variables = match configured.map_or_else(|| writer.store().usual_time_for_variables(), Ok)? {
            Some(kept) => writer.drop_variables(wire::now() - kept)?,
            None => false,
        };
        self.due = Instant::now()
            + if self.sweep.is_some() || has_more_variables { started.elapsed() * 3 } else { SWEEP_INTERVAL };
        Ok(())
    }
}

fn set_going(errand: Errand, store: &Store, services: &Services) -> store::Result<()> {
    match errand {
        Errand::Complete { route, details, query, reader } => services.lookups.complete(route, details, query, reader),
        Errand::History(route, query) => services.lookups.history(route, query),
        Errand::Recall(job) => {
            let ended = match store.ended_job(job) {
                Err(store::Error::Damaged(_)) => None,
                read => read?,
            };
            let _ = services.events.send(Event::Recalled(job, ended.map(Arc::new)));
        }
        Errand::Mail(mail) => services.mailer.send(&mail),
        Errand::Stop => drop(services.events.send(Event::Stop)),
    }
    Ok(())
}
