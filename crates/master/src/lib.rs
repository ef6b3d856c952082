//! The master: a thin shell around the cluster's state machine.
//!
//! Connections live on a runtime. One thread owns the cluster and turns inputs into batches. Another commits the
//! batches, several at a time, and only then delivers their replies and orders.

mod commit;
mod ledger;
mod links;
mod location;
mod lookup;
mod mail;
mod owner;
mod route;
mod verify;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use anyhow::{Context, bail};
use model::accounting::Record;
use model::config::Config;
use store::Store;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use wire::Cell;
use wire::identity::Authority;
use wire::manifest::{self, Manifest};

pub use verify::{CheckAlteration, VerifySubmission};

/// What the master needs of the dialects, whose text it does not know itself.
#[derive(Clone, Copy)]
pub struct Dialects {
    /// The comment that opens the classic accounting file, and one line of it.
    pub accounting_header: &'static str,
    pub accounting_line: fn(&Record) -> String,
    /// Makes what runs the verifier of `jsv_url`.
    pub verifier: fn(&Cell) -> VerifySubmission,
    pub check_alteration: CheckAlteration,
}

pub fn lock_path(cell: &Cell) -> PathBuf {
    cell.private().join("master.lock")
}

/// Makes the store and the authority of a new cell.
pub fn initialise(cell: &Cell, manifest: &Manifest, config: &Config) -> anyhow::Result<()> {
    let path = location::of_store(cell, manifest)?;
    location::claim(&path)?;
    manifest::make_directory(&cell.private(), 0o700)?;
    Authority::create(cell)?;
    Store::create(&path, config, wire::now()).with_context(|| format!("cannot make {}", path.display()))?;
    Ok(())
}

/// Runs until it is told to stop.
pub fn run(cell: &Cell, dialects: Dialects) -> anyhow::Result<()> {
    let manifest = Manifest::read(cell)?;
    let host = wire::cell::host_name()?;
    if host != manifest.master && !manifest.listen.is_loopback() {
        bail!("this cell's master is {}, and this host is {host}", manifest.master);
    }
    let _lock = manifest::lock(&lock_path(cell), "master")?;
    wire::agent::raise_descriptor_limit()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(64).build()?;
    let result = runtime.block_on(serve(cell, manifest, host, dialects));
    runtime.shutdown_background();
    result
}

async fn serve(cell: &Cell, manifest: Manifest, host: model::Name, dialects: Dialects) -> anyhow::Result<()> {
    let path = location::of_store(cell, &manifest)?;
    let store = Store::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
    let tls = Arc::new(Authority::load(cell)?.master_tls()?).into();
    let hosts = listen(cell, manifest).await?;
    manifest::make_directory(&cell.host(&host), 0o755)?;
    let clients = wire::agent::listen(&cell.master_socket(&host))?;
    tracing::info!("master {} of {} listens on {}", wire::VERSION, cell.root().display(), hosts.local_addr()?);

    let (events, inbox) = mpsc::channel();
    let (config, current_config) = tokio::sync::watch::channel(Arc::default());
    let services = commit::Services {
        lookups: lookup::Lookups::new(path.clone()),
        ledger: ledger::start(cell, Store::open(&path)?, dialects, current_config.clone())?,
        mailer: mail::Mailer::new(),
        verifier: Arc::new(verify::Verifier {
            submission: (dialects.verifier)(cell),
            alteration: dialects.check_alteration,
            store: path.clone(),
            events: events.clone(),
        }),
        events: events.clone(),
    };
    let setup =
        cluster::Setup { master_host: host.clone(), version: wire::VERSION.into(), zone: cluster::TimeZone::system() };
    let (ended, end) = tokio::sync::oneshot::channel();
    std::thread::Builder::new()
        .name("cluster".into())
        .spawn(move || ended.send(owner::run(store, &setup, &inbox, &services, &config)))?;

    tokio::spawn(links::serve_hosts(hosts, tls, events.clone(), current_config));
    tokio::spawn(links::serve_clients(clients, host.clone(), events.clone()));
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        events.send(owner::Event::Stop)
    });
    let result = end.await.context("the cluster's thread has failed")?;
    let _ = std::fs::remove_file(cell.master_socket(&host));
    // The last replies are still in their outboxes.
    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    result
}

/// The port is kept from one start to the next. A one-machine cell whose port has been taken moves to another.
async fn listen(cell: &Cell, manifest: Manifest) -> anyhow::Result<TcpListener> {
    let address = SocketAddr::new(manifest.listen, manifest.port);
    let listener = match TcpListener::bind(address).await {
        Err(_) if manifest.listen.is_loopback() => TcpListener::bind((manifest.listen, 0)).await,
        bound => bound,
    };
    let listener =
        listener.with_context(|| format!("cannot listen on {address}, which {} names", cell.manifest().display()))?;
    let port = listener.local_addr()?.port();
    if port != manifest.port {
        Manifest { port, ..manifest }.write(cell)?;
    }
    Ok(listener)
}
