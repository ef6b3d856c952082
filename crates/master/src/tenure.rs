//! The thread that takes the store's seat when it can, and keeps the lease while the master leads.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::{Context, bail};
use store::{Leadership, Lease, Location, Writer};
use wire::manifest::Manifest;

use crate::Master;
use crate::owner::Event;

/// How often a standby looks at the seat, and a leader renews its lease.
const BEAT: Duration = Duration::from_millis(400);

pub struct Election {
    pub writer: Writer,
    pub location: Location,
    pub manifest: Manifest,
}

pub struct Tenure {
    stop: Sender<()>,
    stopped: Receiver<()>,
}

impl Tenure {
    /// Lets a standby take over at once, if the store can be told in good time.
    pub fn resign(self) {
        drop(self.stop);
        let _ = self.stopped.recv_timeout(Duration::from_secs(1));
    }
}

struct Candidate {
    master: Arc<Master>,
    seat: Option<(Location, Leadership)>,
    term: Option<(u64, Lease, Manifest)>,
    has_failed: bool,
}

/// The first try is made at once, so that a store that could never do ends the master with a clear error.
pub fn start(master: Arc<Master>) -> anyhow::Result<Tenure> {
    let mut candidate = Candidate { master, seat: None, term: None, has_failed: false };
    if let Err(error) = candidate.beat() {
        let may_heal = matches!(error.downcast_ref(), Some(store::Error::Unreachable(_) | store::Error::Deposed));
        // A store that opens and cannot be written may be on a full disk.
        if !may_heal && candidate.seat.is_none() {
            return Err(error);
        }
        candidate.fail(&error);
    }
    let ((stop, stopping), (has_stopped, stopped)) = (mpsc::channel(), mpsc::channel());
    std::thread::Builder::new().name("tenure".into()).spawn(move || {
        while stopping.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
            candidate.beat().unwrap_or_else(|error| candidate.fail(&error));
        }
        if let (Some((_, leadership)), Some((epoch, ..))) = (&candidate.seat, &candidate.term) {
            let _ = leadership.resign(*epoch);
        }
        has_stopped.send(())
    })?;
    Ok(Tenure { stop, stopped })
}

impl Candidate {
    fn tell(&self, event: Event) {
        let _ = self.master.events.send(event);
    }

    fn fail(&mut self, error: &anyhow::Error) {
        if let Some((_, lease, _)) = self.term.take() {
            lease.end();
        }
        (self.seat, self.has_failed) = (None, true);
        self.tell(Event::NotLeading(format!("{error:#}")));
    }

    fn beat(&mut self) -> anyhow::Result<()> {
        if self.term.is_some() { self.keep() } else { self.campaign() }
    }

    fn keep(&mut self) -> anyhow::Result<()> {
        let (Some((location, leadership)), Some((epoch, lease, known))) = (&self.seat, &mut self.term) else {
            return Ok(());
        };
        leadership.renew(*epoch, lease).with_context(|| format!("it cannot use its store {location}"))?;
        let manifest = manifest(&self.master, location, leadership)?;
        if std::mem::replace(known, manifest.clone()) != manifest {
            self.tell(Event::Masters(manifest));
        }
        Ok(())
    }

    fn campaign(&mut self) -> anyhow::Result<()> {
        let (location, leadership) = match &mut self.seat {
            Some(seat) => seat,
            None => self.seat.insert(open(&self.master)?),
        };
        let unusable = || format!("it cannot use its store {location}");
        if leadership.store().seat().with_context(unusable)?.is_closed() {
            bail!("its store {location} is being moved or restored; if that was interrupted, run it again");
        }
        if !location.is_shared() && !self.master.place.is_first {
            bail!("it cannot stand by on the store {location}");
        }
        let Some(writer) = leadership.campaign().with_context(unusable)? else {
            self.tell(Event::NotLeading("it stands by".into()));
            return Ok(());
        };
        if self.has_failed {
            writer.probe().with_context(unusable)?;
        }
        let (manifest, location) = (manifest(&self.master, location, leadership)?, location.clone());
        self.term = Some((writer.epoch(), writer.lease().clone(), manifest.clone()));
        self.tell(Event::Elected(Box::new(Election { writer, location, manifest })));
        Ok(())
    }
}

/// The location is read anew each time, since the store may have been moved.
fn open(master: &Master) -> anyhow::Result<(Location, Leadership)> {
    let place = &master.place;
    let location = crate::store_location(&place.cell)?;
    let holder = format!("{}/{}@{}", place.manifest.id, place.own.slot, place.own.host);
    let opened = Leadership::open(&location, holder).and_then(|leadership| match leadership.store().seat()?.cell {
        cell if cell != place.manifest.id => Err(store::Error::Occupied(cell)),
        _ if location.is_shared() => leadership.enlist(&place.own).map(|()| leadership),
        _ => Ok(leadership),
    });
    let leadership = opened.with_context(|| format!("it cannot use its store {location}"))?;
    Ok((location, leadership))
}

fn manifest(master: &Master, location: &Location, leadership: &Leadership) -> store::Result<Manifest> {
    Ok(master.place.manifest_with(location.is_shared().then(|| leadership.masters()).transpose()?))
}
