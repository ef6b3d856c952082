//! Which master may write. The seat has an epoch, which rises with each leader, and which every commit checks.
//!
//! No clock is compared with another. A leader in PostgreSQL counts up the seat's beat; a standby that sees no beat
//! for the length of a lease, by its own monotonic clock, takes the seat. Safety rests on the epoch alone.

use std::time::Instant;

use model::api::MasterAddress;

use crate::connection::Store;
use crate::database::{Edit, Patience, Value, Verb};
use crate::error::{Error, Result};
use crate::format::FORMAT;
use crate::leader_record::Seat;
use crate::lease::Lease;
use crate::location::Location;
use crate::schema::MASTERS;
use crate::write::Writer;

/// A master's connection for watching the seat, taking it and keeping it.
pub struct Leadership {
    store: Store,
    location: Location,
    /// No two processes that run at once have the same.
    holder: String,
    last_change: Option<(Seat, Instant)>,
}

impl Leadership {
    pub fn open(location: &Location, holder: String) -> Result<Self> {
        let store = Store::new(location.open(Patience::For(Lease::LENGTH))?);
        Ok(Self { store, location: location.clone(), holder, last_change: None })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Takes the seat if it is free, this master's own, or silent for a whole lease.
    pub fn campaign(&mut self) -> Result<Option<Writer>> {
        let seat = self.store.seat()?;
        let since = self.last_change.take().filter(|(last, _)| *last == seat).map_or_else(Instant::now, |last| last.1);
        self.last_change = Some((seat.clone(), since));
        let has_standbys = self.location.is_shared();
        let is_due =
            !has_standbys || seat.holder.is_empty() || seat.holder == self.holder || since.elapsed() >= Lease::LENGTH;
        if seat.is_closed() || !is_due {
            return Ok(None);
        }
        let store = Store::new(self.location.open(Patience::For(crate::connection::READING_TIME))?);
        store.database.evict(&seat.holder)?;
        store.database.introduce(&self.holder)?;
        let take = "UPDATE seat SET epoch = epoch + 1, holder = $1 WHERE epoch = $2 AND beat = $3";
        let is_taken = store.transaction(|| {
            let parameters = [self.holder.as_str().into(), seat.epoch.into(), seat.beat.into()];
            let is_taken = store.database.execute(take, &parameters)? == 1;
            if is_taken && seat.format != FORMAT {
                store.migrate()?;
            }
            Ok(is_taken)
        })?;
        if !is_taken {
            return Ok(None);
        }
        // The lease begins with a beat, however long the taking took.
        let lease = Lease::begin(has_standbys);
        let epoch = seat.epoch + 1;
        self.renew(epoch, &lease)?;
        store.database.set_patience(Patience::While(lease.clone()));
        Writer::new(store, epoch, lease).map(Some)
    }

    /// Extends the lease, or says why it is over.
    pub fn renew(&self, epoch: u64, lease: &Lease) -> Result<()> {
        let asked = Instant::now();
        let is_seated = if self.location.is_shared() {
            // A beat need not outlive the server, and must not wait for its disk.
            let beat =
                format!("SET LOCAL synchronous_commit = off; UPDATE seat SET beat = beat + 1 WHERE epoch = {epoch}");
            self.store.database.script(&beat).and_then(|()| self.store.seat())
        } else {
            self.store.database.require_in_place().and_then(|()| self.store.seat())
        };
        if is_seated?.epoch == epoch && lease.extend(Some(asked)) { Ok(()) } else { Err(Error::Deposed) }
    }

    /// Lets a standby take over at once.
    pub fn resign(&self, epoch: u64) -> Result<()> {
        let vacate = "UPDATE seat SET holder = $1 WHERE epoch = $2";
        self.store.database.execute(vacate, &["".into(), epoch.into()])?;
        self.store.database.flush()
    }

    /// Makes a master known to the others, and through the leader to the hosts.
    pub fn enlist(&self, master: &MasterAddress) -> Result<()> {
        // Without a checksum, since a leader of the last release reads this before the store is migrated.
        let row = vec![master.host.as_str().into(), master.slot.into(), Value::Bytes(codec::encode(master)?)];
        self.store.database.apply(&[Edit { table: &MASTERS, verb: Verb::Put, rows: vec![row] }])
    }

    pub fn masters(&self) -> Result<Vec<MasterAddress>> {
        self.store.all_intact("master", "SELECT record, host FROM masters ORDER BY host, slot", &[])
    }
}
