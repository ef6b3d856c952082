//! The master: a thin shell around the cluster's state machine.
//!
//! Connections live on a runtime. One thread watches the store's seat, and takes it when it can. Another then owns the
//! cluster and turns inputs into batches. A third commits the batches, several at a time, and only then delivers their
//! replies and orders.

mod commit;
mod courier;
mod credentials;
mod inlet;
mod ledger;
mod links;
mod lookup;
mod mail;
mod monitor;
mod owner;
mod pace;
mod payloads;
mod place;
mod route;
mod standby;
mod tenure;
mod term;
mod verify;

use std::sync::{Arc, mpsc};

use anyhow::Context;
use model::accounting::Record;
use model::config::{Config, UserLimits};
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use wire::Cell;
use wire::identity::Authority;

pub use credentials::copied_credentials;
use owner::Event;
use place::Place;
pub use place::{initialise, lock_path, set_store_location, store_location};
pub use verify::{CheckAlteration, VerifySubmission};

/// What the master needs of the dialects, whose text it does not know itself.
#[derive(Clone, Copy)]
pub struct Dialects {
    /// The comment that opens the classic accounting file, and one line of it.
    pub accounting_header: &'static str,
    pub accounting_line: fn(&Record) -> String,
    /// The name of a day's file and the line for it, given the name of the server.
    pub daily_line: fn(&model::job::JobEvent, &str) -> Option<(String, String)>,
    /// Makes what runs the verifier of `jsv_url`.
    pub verifier: fn(&Cell) -> VerifySubmission,
    pub check_alteration: CheckAlteration,
}

/// What lasts as long as the process, whether or not it leads.
struct Master {
    place: Place,
    dialects: Dialects,
    authority: Authority,
    runtime: Handle,
    events: mpsc::Sender<Event>,
    config: watch::Sender<Arc<Config>>,
    limits: watch::Sender<UserLimits>,
}

/// Runs until it is told to stop. `address` is where hosts reach it, if not by the name that the cell would assume.
pub fn run(cell: &Cell, address: Option<String>, dialects: Dialects) -> anyhow::Result<()> {
    wire::agent::raise_descriptor_limit()?;
    let (place, hosts) = Place::take(cell, address)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(256).build()?;
    let (events, inbox) = mpsc::channel();
    let master = Arc::new(Master {
        authority: Authority::load(cell)?,
        place,
        dialects,
        runtime: runtime.handle().clone(),
        events,
        config: watch::Sender::default(),
        limits: watch::Sender::default(),
    });
    let tenure = tenure::start(master.clone())?;
    let result = runtime.block_on(serve(master, hosts, inbox));
    tenure.resign();
    runtime.shutdown_background();
    result
}

async fn serve(master: Arc<Master>, hosts: std::net::TcpListener, inbox: mpsc::Receiver<Event>) -> anyhow::Result<()> {
    let (place, events) = (&master.place, master.events.clone());
    let clients = wire::agent::listen(&place.socket())?;
    tracing::info!("master {} of {} listens on {}", wire::VERSION, place.cell.root().display(), hosts.local_addr()?);
    let tls = Arc::new(master.authority.master_tls()?).into();
    let inlet = inlet::Inlet::new(events.clone());
    tokio::spawn(links::serve_hosts(tokio::net::TcpListener::from_std(hosts)?, tls, master.clone(), inlet.clone()));
    let sink = move |event| inlet.send(Event::Client(event));
    tokio::spawn(wire::agent::serve(clients, master.limits.subscribe(), sink));
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        events.send(Event::Stop)
    });

    let ((ended, end), for_thread) = (tokio::sync::oneshot::channel(), master.clone());
    std::thread::Builder::new()
        .name("cluster".into())
        .spawn(move || ended.send(term::alternate(&for_thread, &inbox)))?;
    let result = end.await.context("the cluster's thread has failed")?;
    let _ = std::fs::remove_file(place.socket());
    // The last replies are still in their outboxes.
    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    result
}
