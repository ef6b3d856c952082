//! Keeping a host's link to whichever master leads.
//!
//! The host holds a connection to every master. One that stands by says nothing until it leads, and then welcomes the
//! host with a later epoch. So a leader that has merely stopped is left at once, and no heartbeat has to cross a link.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use cell::{Cell, Manifest};
use model::config::UserLimits;
use tokio::io::BufReader;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::identity::HostIdentity;
use crate::link::{self, Downstream, HostStream, Outbox, Upstream, Welcome};
use crate::{decoders, frame};

const FIRST_RETRY: Duration = Duration::from_millis(20);
const LONGEST_RETRY: Duration = Duration::from_millis(500);
/// How often the manifest is read for new masters while there is a link: where they can stand by, and where not.
const MANIFEST_INTERVAL_WITH_FAILOVER: Duration = Duration::from_secs(1);
const MANIFEST_INTERVAL: Duration = Duration::from_secs(60);
const RENEWAL_CHECK: Duration = Duration::from_secs(3600);

type Endpoint = (String, u16);

/// What a daemon hears of its link to the leader.
pub enum LinkEvent {
    Linked(Outbox<Upstream>),
    Unlinked(String),
    Message(Downstream),
}

/// From the task that calls one master.
enum DialerEvent {
    /// It waits until the second part is dropped.
    Welcomed(Box<HostStream>, Arc<Welcome>, oneshot::Sender<()>),
    Problem(String),
}

/// Of the leaders that welcome a host, it follows the latest.
#[derive(Debug, Default)]
pub struct LatestEpoch {
    epoch: u64,
}

impl LatestEpoch {
    pub fn follows(&mut self, epoch: u64, is_linked: bool) -> bool {
        let follows = epoch > self.epoch || (epoch == self.epoch && !is_linked);
        self.epoch = self.epoch.max(epoch);
        follows
    }
}

/// A host's connections to all masters. What the leader sends goes to `sink`.
pub struct Uplink<Sink> {
    pub cell: Cell,
    pub identity: watch::Sender<HostIdentity>,
    pub limits: watch::Sender<UserLimits>,
    pub sink: Sink,
}

impl<Sink: Fn(LinkEvent) + Send + Sync> Uplink<Sink> {
    /// Never returns.
    pub async fn maintain(self) {
        let (dialer_events, mut from_dialers) = mpsc::unbounded_channel();
        let (manifests, mut manifest) = watch::channel(None);
        // A leader with a directory of its own does not write this host's manifest, so its word counts too.
        let (named_by_leader, mut named) = watch::channel(BTreeSet::new());
        let linked = watch::Sender::new(false);
        let mut tasks = JoinSet::new();
        tasks.spawn(watch_manifest(self.cell.clone(), manifests, linked.subscribe()));
        let mut dialers = BTreeMap::new();
        let mut problems = BTreeMap::new();
        let mut latest_epoch = LatestEpoch::default();
        let mut current = None;
        let mut last_summary = String::new();
        loop {
            let connection = async {
                match &mut current {
                    Some(connection) => connection.await,
                    None => std::future::pending().await,
                }
            };
            let (endpoint, problem) = tokio::select! {
                ended = connection => {
                    current = None;
                    ended
                }
                () = either_changes(&mut manifest, &mut named) => {
                    let mut wanted = manifest.borrow().as_ref().map(Manifest::endpoints).unwrap_or_default();
                    wanted.extend(named.borrow().iter().cloned());
                    dialers.retain(|endpoint, _| wanted.contains(endpoint));
                    problems.retain(|endpoint, _| wanted.contains(endpoint));
                    for endpoint in wanted {
                        dialers.entry(endpoint.clone()).or_insert_with(|| {
                            let events = dialer_events.clone();
                            JoinSet::from_iter([dial(endpoint, self.cell.clone(), self.identity.clone(), events)])
                        });
                    }
                    continue;
                }
                Some((endpoint, event)) = from_dialers.recv() => match event {
                    DialerEvent::Problem(problem) => (endpoint, problem),
                    DialerEvent::Welcomed(stream, welcome, busy) => {
                        // A lone master's store may have been put back by hand, with an earlier epoch.
                        if latest_epoch.follows(welcome.epoch, current.is_some()) || !welcome.manifest.failover {
                            let serving = self.serve_connection(endpoint, *stream, welcome, &named_by_leader, busy);
                            current = Some(Box::pin(serving));
                            last_summary.clear();
                            linked.send_replace(true);
                            continue;
                        }
                        (endpoint, format!("its epoch {} is over", welcome.epoch))
                    }
                },
            };
            problems.insert(endpoint, problem);
            let each = problems.iter().map(|((address, port), problem)| format!("{address}:{port}: {problem}"));
            let summary = each.collect::<Vec<_>>().join("; ");
            if current.is_none() && summary != last_summary {
                tracing::warn!("no link to the master: {summary}");
                linked.send_if_modified(std::mem::take);
                (self.sink)(LinkEvent::Unlinked(summary.clone()));
                last_summary = summary;
            }
        }
    }

    /// Returns why it ended.
    async fn serve_connection(
        &self,
        endpoint: Endpoint,
        stream: HostStream,
        welcome: Arc<Welcome>,
        masters: &watch::Sender<BTreeSet<Endpoint>>,
        _busy: oneshot::Sender<()>,
    ) -> (Endpoint, String) {
        let (reader, mut writer) = tokio::io::split(stream);
        let (outbox, outgoing) = link::outbox();
        self.apply_welcome(welcome, masters);
        (self.sink)(LinkEvent::Linked(outbox.clone()));
        let reading = async {
            let mut reader = BufReader::new(reader);
            loop {
                match frame::receive(&mut reader, frame::MAX_FRAME_BYTES, decoders::downstream).await? {
                    Downstream::Welcome(welcome) => self.apply_welcome(welcome, masters),
                    Downstream::Certificate(certificate) => {
                        self.identity.send_modify(|identity| identity.certificate = certificate);
                        let identity = self.identity.borrow().clone();
                        self.write("certificate", move |cell| identity.save(cell));
                    }
                    message => (self.sink)(LinkEvent::Message(message)),
                }
            }
        };
        let renewing = async {
            loop {
                if self.identity.borrow().certificate.renew_after <= crate::now() {
                    outbox.send(Upstream::Renew);
                }
                sleep(RENEWAL_CHECK).await;
            }
        };
        let ended: io::Result<()> = tokio::select! {
            ended = reading => ended,
            ended = outgoing.write_to(&mut writer, |_| {}) => ended,
            ended = renewing => ended,
        };
        (endpoint, ended.map_or_else(describe, |()| "it was closed".into()))
    }

    fn apply_welcome(&self, welcome: Arc<Welcome>, masters: &watch::Sender<BTreeSet<Endpoint>>) {
        self.limits.send_replace(welcome.limits);
        masters.send_replace(if welcome.manifest.failover { welcome.manifest.endpoints() } else { BTreeSet::new() });
        if self.identity.borrow().has_joined() {
            self.write("list of masters", move |cell| match Manifest::read(cell) {
                Ok(known) if known == welcome.manifest => Ok(()),
                _ => welcome.manifest.write(cell),
            });
        }
    }

    fn write(&self, what: &'static str, write: impl FnOnce(&Cell) -> io::Result<()> + Send + 'static) {
        let cell = self.cell.clone();
        tokio::task::spawn_blocking(move || {
            if let Err(error) = write(&cell) {
                tracing::warn!("cannot save the {what}: {error}");
            }
        });
    }
}

async fn either_changes<A, B>(one: &mut watch::Receiver<A>, other: &mut watch::Receiver<B>) {
    tokio::select! {
        Ok(()) = one.changed() => {}
        Ok(()) = other.changed() => {}
        else => std::future::pending().await,
    }
}

fn describe(error: io::Error) -> String {
    if error.kind() == io::ErrorKind::UnexpectedEof { "it was closed".into() } else { error.to_string() }
}

/// A task of its own, since the cell's directory may hang. The masters that are known are then still called.
async fn watch_manifest(cell: Cell, known: watch::Sender<Option<Manifest>>, mut linked: watch::Receiver<bool>) {
    let mut pause = FIRST_RETRY;
    loop {
        let cell = cell.clone();
        if let Ok(Ok(read)) = tokio::task::spawn_blocking(move || Manifest::read(&cell)).await {
            known.send_if_modified(|known| known.replace(read.clone()) != Some(read));
        }
        pause = match (*linked.borrow_and_update(), known.borrow().as_ref().is_some_and(|known| known.failover)) {
            (true, true) => MANIFEST_INTERVAL_WITH_FAILOVER,
            (true, false) => MANIFEST_INTERVAL,
            (false, _) => (pause * 2).min(LONGEST_RETRY),
        };
        let _ = tokio::time::timeout(pause, linked.changed()).await;
    }
}

async fn dial(
    endpoint: Endpoint,
    cell: Cell,
    current: watch::Sender<HostIdentity>,
    dialer_events: mpsc::UnboundedSender<(Endpoint, DialerEvent)>,
) {
    let tell = |what| _ = dialer_events.send((endpoint.clone(), what));
    let mut pause = FIRST_RETRY;
    loop {
        let started = Instant::now();
        let identity = current.borrow().clone();
        let call = async {
            let mut stream = link::connect(&endpoint, &identity.tls()?, &identity.greeting()).await?;
            loop {
                match frame::receive(&mut stream, frame::MAX_FRAME_BYTES, decoders::downstream).await? {
                    Downstream::Welcome(welcome) => return Ok((stream, welcome)),
                    Downstream::Waiting(why) => tell(DialerEvent::Problem(why)),
                    Downstream::Refused(why) => return Err(io::Error::other(why)),
                    _ => {}
                }
            }
        };
        match call.await {
            Ok((stream, welcome)) => {
                let (busy, ended) = oneshot::channel();
                tell(DialerEvent::Welcomed(stream.into(), welcome, busy));
                let _ = ended.await;
            }
            Err(error) => {
                tell(DialerEvent::Problem(describe(error)));
                if identity.has_joined() {
                    reload_identity(&cell, &current).await;
                }
            }
        }
        pause = if started.elapsed() > LONGEST_RETRY { FIRST_RETRY } else { (pause * 2).min(LONGEST_RETRY) };
        sleep(pause).await;
    }
}

/// The host may have joined again while this daemon runs, which has made its present certificate worthless.
async fn reload_identity(cell: &Cell, current: &watch::Sender<HostIdentity>) {
    let cell = cell.clone();
    let Ok(Ok(Some(saved))) = tokio::task::spawn_blocking(move || HostIdentity::saved(&cell)).await else { return };
    current.send_modify(|identity| {
        if saved.host == identity.host && saved.certificate.serial != identity.certificate.serial {
            *identity = saved;
        }
    });
}
