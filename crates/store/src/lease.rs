//! Which master may write. The seat has an epoch, which rises with each leader, and which every commit checks.
//!
//! No clock is compared with another. A leader in PostgreSQL counts up the seat's beat; a standby that sees no beat
//! for the length of a lease, by its own monotonic clock, takes the seat. Safety rests on the epoch alone.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use model::api::MasterAddress;

use crate::database::{Edit, Patience, Value, Verb};
use crate::schema::MASTERS;
use crate::{Error, FORMAT, Location, Result, Store, Writer};

/// The holder of a seat that nobody may take, because the cell is being moved, or has been.
pub(crate) const CLOSED: &str = "closed";
pub(crate) const COLUMNS: &str = "epoch, beat, holder, cell, format";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seat {
    pub epoch: u64,
    pub beat: u64,
    /// Empty if the last leader has resigned.
    pub holder: String,
    pub cell: String,
    pub format: u32,
}

impl Seat {
    pub fn is_closed(&self) -> bool {
        self.holder == CLOSED
    }
}

/// The time until which no standby can have taken over.
#[derive(Clone)]
pub struct Lease(Arc<Mutex<Term>>);

enum Term {
    /// SQLite has no standbys.
    Open,
    Until(Instant),
    Over,
}

impl Lease {
    pub const LENGTH: Duration = Duration::from_secs(3);

    pub fn holds(&self) -> bool {
        self.extend(None)
    }

    pub fn end(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Term::Over;
    }

    /// A lease that has once run out stays so, since what was dropped meanwhile cannot be made up for.
    fn extend(&self, from: Option<Instant>) -> bool {
        let mut term = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match (&*term, from) {
            (Term::Until(end), _) if *end <= Instant::now() => *term = Term::Over,
            (Term::Until(_), Some(from)) => *term = Term::Until(from + Self::LENGTH),
            _ => {}
        }
        !matches!(*term, Term::Over)
    }
}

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
        let store = Store::new(self.location.open(Patience::For(crate::READING_TIME))?);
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
        let term = if has_standbys { Term::Until(Instant::now() + Lease::LENGTH) } else { Term::Open };
        let (epoch, lease) = (seat.epoch + 1, Lease(Arc::new(Mutex::new(term))));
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

impl Store {
    /// A store that is newer than this program is refused.
    pub fn seat(&self) -> Result<Seat> {
        let seats = self.rows(&format!("SELECT {COLUMNS} FROM seat"), &[], |row| {
            let (holder, cell) = (row.text(2)?.into(), row.text(3)?.into());
            Ok(Seat { epoch: row.number(0)?, beat: row.number(1)?, holder, cell, format: row.number(4)? as u32 })
        });
        match seats.map(|mut seats| seats.pop()) {
            Ok(Some(Seat { format: found, .. })) if found > FORMAT => Err(Error::Format { found }),
            Ok(seat) => seat.ok_or(Error::Empty),
            Err(error @ Error::Unreachable(_)) => Err(error),
            Err(_) if self.is_empty().unwrap_or(false) => Err(Error::Empty),
            Err(_) if self.has_columns("1") && !self.has_columns(COLUMNS) => Err(Error::Foreign("seat".into())),
            Err(error) => Err(error),
        }
    }

    fn has_columns(&self, columns: &str) -> bool {
        self.rows(&format!("SELECT {columns} FROM seat LIMIT 0"), &[], |_| Ok(())).is_ok()
    }

    pub(crate) fn is_empty(&self) -> Result<bool> {
        Ok(self.rows(self.database.sql().find_seat, &[], |_| Ok(()))?.is_empty())
    }
}
