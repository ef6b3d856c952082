//! The thread that makes this master the store's leader when it can, and renews the lease while it leads.

mod follower;
mod standby;
pub mod term;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::{Context, bail};
use cell::Manifest;
use store::{ElectionConnection, Lease, Location};

use crate::event::{Election, Event};
use crate::local::store_location;
use crate::shared::Master;

/// How often a standby looks whether the leader is alive, and a leader renews its lease.
const HEARTBEAT: Duration = Duration::from_millis(400);

/// The handle of the thread.
pub struct ElectionThread {
    stop: Sender<()>,
    stopped: Receiver<()>,
}

impl ElectionThread {
    /// Lets a standby take over at once, if the store can be told in good time.
    pub fn resign(self) {
        drop(self.stop);
        let _ = self.stopped.recv_timeout(Duration::from_secs(1));
    }
}

struct Candidate {
    master: Arc<Master>,
    connection: Option<(Location, ElectionConnection)>,
    term: Option<(u64, Lease, Manifest)>,
    has_failed: bool,
}

/// The first try is made at once, so that a store that could never do ends the master with a clear error.
pub fn start(master: Arc<Master>) -> anyhow::Result<ElectionThread> {
    let mut candidate = Candidate { master, connection: None, term: None, has_failed: false };
    if let Err(error) = candidate.heartbeat() {
        let may_heal = matches!(error.downcast_ref(), Some(store::Error::Unreachable(_) | store::Error::Deposed));
        // A store that opens and cannot be written may be on a full disk.
        if !may_heal && candidate.connection.is_none() {
            return Err(error);
        }
        candidate.fail(&error);
    }
    let (stop, stopping) = mpsc::channel();
    let (has_stopped, stopped) = mpsc::channel();
    std::thread::Builder::new().name("election".into()).spawn(move || {
        while stopping.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
            if let Err(error) = candidate.heartbeat() {
                candidate.fail(&error);
            }
        }
        if let (Some((_, leadership)), Some((epoch, ..))) = (&candidate.connection, &candidate.term) {
            let _ = leadership.resign(*epoch);
        }
        has_stopped.send(())
    })?;
    Ok(ElectionThread { stop, stopped })
}

impl Candidate {
    fn tell(&self, event: Event) {
        let _ = self.master.events.send(event);
    }

    fn fail(&mut self, error: &anyhow::Error) {
        if let Some((_, lease, _)) = self.term.take() {
            lease.end();
        }
        self.connection = None;
        self.has_failed = true;
        self.tell(Event::NotLeading(format!("{error:#}")));
    }

    fn heartbeat(&mut self) -> anyhow::Result<()> {
        if self.term.is_some() { self.renew_lease() } else { self.try_to_lead() }
    }

    fn renew_lease(&mut self) -> anyhow::Result<()> {
        let (Some((location, leadership)), Some((epoch, lease, known))) = (&self.connection, &mut self.term) else {
            return Ok(());
        };
        leadership.renew(*epoch, lease).with_context(|| format!("it cannot use its store {location}"))?;
        let manifest = manifest(&self.master, location, leadership)?;
        if std::mem::replace(known, manifest.clone()) != manifest {
            self.tell(Event::Masters(manifest));
        }
        Ok(())
    }

    fn try_to_lead(&mut self) -> anyhow::Result<()> {
        let (location, leadership) = match &mut self.connection {
            Some(connection) => connection,
            None => self.connection.insert(open(&self.master)?),
        };
        let unusable = || format!("it cannot use its store {location}");
        if leadership.store().leader_record().with_context(unusable)?.is_closed() {
            bail!("its store {location} is being moved or restored; if that was interrupted, run it again");
        }
        if !location.is_shared() && !self.master.local.is_first {
            bail!("it cannot stand by on the store {location}");
        }
        let Some(writer) = leadership.try_to_lead().with_context(unusable)? else {
            self.tell(Event::NotLeading("it stands by".into()));
            return Ok(());
        };
        if self.has_failed {
            writer.probe().with_context(unusable)?;
        }
        let manifest = manifest(&self.master, location, leadership)?;
        let location = location.clone();
        self.term = Some((writer.epoch(), writer.lease().clone(), manifest.clone()));
        self.tell(Event::Elected(Box::new(Election { writer, location, manifest })));
        Ok(())
    }
}

/// The location is read anew each time, since the store may have been moved.
fn open(master: &Master) -> anyhow::Result<(Location, ElectionConnection)> {
    let local = &master.local;
    let location = store_location(&local.cell)?;
    let holder = format!("{}/{}@{}", local.manifest.id, local.own.slot, local.own.host);
    let opened = ElectionConnection::open(&location, holder).and_then(|leadership| {
        match leadership.store().leader_record()?.cell {
            cell if cell != local.manifest.id => Err(store::Error::Occupied(cell)),
            _ if location.is_shared() => leadership.register_master(&local.own).map(|()| leadership),
            _ => Ok(leadership),
        }
    });
    let leadership = opened.with_context(|| format!("it cannot use its store {location}"))?;
    Ok((location, leadership))
}

fn manifest(master: &Master, location: &Location, leadership: &ElectionConnection) -> store::Result<Manifest> {
    let masters = if location.is_shared() { Some(leadership.masters()?) } else { None };
    Ok(master.local.manifest_with(masters))
}
