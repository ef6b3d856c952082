//! Which master may write. The leader record has an epoch, which rises with each leader, and which every commit checks.
//!
//! No clock is compared with another. A leader in PostgreSQL counts up the heartbeat; a standby that sees no heartbeat
//! for the length of a lease, by its own monotonic clock, takes the leader record. Safety rests on the epoch alone.

use std::time::Instant;

use model::api::MasterAddress;

use crate::connection::Store;
use crate::database::{Edit, Timeout, Value, Verb};
use crate::error::{Error, Result};
use crate::format::FORMAT;
use crate::leader_record::LeaderRecord;
use crate::lease::Lease;
use crate::location::Location;
use crate::schema::MASTERS;
use crate::write::Writer;

/// A master's connection for watching the leader record, taking it and keeping it.
pub struct ElectionConnection {
    store: Store,
    location: Location,
    /// No two processes that run at once have the same.
    holder: String,
    last_change: Option<(LeaderRecord, Instant)>,
}

impl ElectionConnection {
    pub fn open(location: &Location, holder: String) -> Result<Self> {
        let store = Store::new(location.open(Timeout::For(Lease::LENGTH))?);
        Ok(Self { store, location: location.clone(), holder, last_change: None })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Takes the leader record if it is free, this master's own, or silent for a whole lease.
    pub fn try_to_lead(&mut self) -> Result<Option<Writer>> {
        let leader_record = self.store.leader_record()?;
        let since =
            self.last_change.take().filter(|(last, _)| *last == leader_record).map_or_else(Instant::now, |last| last.1);
        self.last_change = Some((leader_record.clone(), since));
        let has_standbys = self.location.is_shared();
        let is_due = !has_standbys
            || leader_record.holder.is_empty()
            || leader_record.holder == self.holder
            || since.elapsed() >= Lease::LENGTH;
        if leader_record.is_closed() || !is_due {
            return Ok(None);
        }
        let store = Store::new(self.location.open(Timeout::For(crate::connection::READ_TIMEOUT))?);
        store.database.disconnect_leader(&leader_record.holder)?;
        store.database.become_leader(&self.holder)?;
        let take = "UPDATE seat SET epoch = epoch + 1, holder = $1 WHERE epoch = $2 AND beat = $3";
        let is_taken = store.transaction(|| {
            let parameters = [self.holder.as_str().into(), leader_record.epoch.into(), leader_record.heartbeat.into()];
            let is_taken = store.database.execute(take, &parameters)? == 1;
            if is_taken && leader_record.format != FORMAT {
                store.migrate()?;
            }
            Ok(is_taken)
        })?;
        if !is_taken {
            return Ok(None);
        }
        // The lease begins with a heartbeat, however long the taking took.
        let lease = Lease::begin(has_standbys);
        let epoch = leader_record.epoch + 1;
        self.renew(epoch, &lease)?;
        store.database.set_timeout(Timeout::While(lease.clone()));
        Writer::new(store, epoch, lease, has_standbys).map(Some)
    }

    /// Extends the lease, or says why it is over.
    pub fn renew(&self, epoch: u64, lease: &Lease) -> Result<()> {
        let asked = Instant::now();
        let current = if self.location.is_shared() {
            // A heartbeat need not outlive the server, and must not wait for its disk.
            let heartbeat =
                format!("SET LOCAL synchronous_commit = off; UPDATE seat SET beat = beat + 1 WHERE epoch = {epoch}");
            self.store.database.script(&heartbeat).and_then(|()| self.store.leader_record())
        } else {
            self.store.database.require_in_place().and_then(|()| self.store.leader_record())
        };
        if current?.epoch == epoch && lease.extend(Some(asked)) { Ok(()) } else { Err(Error::Deposed) }
    }

    /// Lets a standby take over at once.
    pub fn resign(&self, epoch: u64) -> Result<()> {
        let vacate = "UPDATE seat SET holder = $1 WHERE epoch = $2";
        self.store.database.execute(vacate, &["".into(), epoch.into()])?;
        self.store.database.flush()
    }

    /// Makes a master known to the others, and through the leader to the hosts.
    pub fn register_master(&self, master: &MasterAddress) -> Result<()> {
        // Without a checksum, since a leader of the last release reads this before the store is migrated.
        let row = vec![master.host.as_str().into(), master.slot.into(), Value::Bytes(codec::encode(master)?)];
        self.store.database.apply(&[Edit { table: &MASTERS, verb: Verb::Put, rows: vec![row] }])
    }

    pub fn masters(&self) -> Result<Vec<MasterAddress>> {
        self.store.masters()
    }
}
