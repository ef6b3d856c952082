//! Copying a whole store: to move a cell, to back it up, and to restore it.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use model::change::Change;
use model::{AttemptId, JobId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::connection::Store;
use crate::database::{Edit, Timeout, Value, Verb, placeholders, transaction};
use crate::error::{Error, Result};
use crate::leader_record::CLOSED;
use crate::location::Location;
use crate::schema::{self, Column, SINGLETONS, TABLES, Table, names};
use crate::write::{SEQUENCE, SEQUENCES, WriterCache};

pub(crate) const COPY_TIMEOUT: Timeout = Timeout::For(Duration::from_secs(86_400));
const CHUNK_ROWS: usize = 1024;
/// Only a backup has this singleton.
const FILES: &str = "files";
/// The singleton that lists each [`Rebuild`].
const REBUILDS: &str = "rebuilds";
/// The singleton for [`Store::already_accounted`].
const ALREADY_ACCOUNTED: &str = "already accounted";
/// How far job ids skip ahead when nothing says how many were given since the backup.
const UNKNOWN_JOBS: u64 = 1_000_000;

/// A file of the cell's directory that a backup keeps beside the store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CellFile {
    /// Relative to the cell.
    pub path: String,
    pub mode: u32,
    pub contents: Vec<u8>,
}

/// What a restored cell goes on from.
#[derive(Debug)]
pub struct RestoredIds {
    pub next_job: u64,
    /// A master that loads the restored cell has a later one.
    pub epoch: u64,
}

/// A store as seen from a backup of its cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreAge {
    /// It is gone, or lacks some of the backup and has no job that is newer.
    Lost,
    /// It has all that the backup has.
    Current,
    /// It was rebuilt from an earlier backup and has taken jobs since, so each has jobs that the other lacks.
    Diverged,
}

/// The point at which a lost store was taken up again from a backup.
#[derive(Serialize, Deserialize)]
struct Rebuild {
    /// Backups of the store that was lost have a lower one.
    epoch: u64,
    /// The backup's last job, and its last accounting record or event.
    last_job: JobId,
    sequence: u64,
}

/// What [`Store::relocate`] has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relocation {
    /// The old store is closed.
    Copied,
    /// The two locations are one database, which stays in use.
    SameStore,
}

impl Store {
    /// Closes the store for good, with its contents in another. Masters that run follow once `switch` has told them
    /// where. If anything fails before that, the store is opened again.
    pub fn relocate(from: &Location, to: &Location, switch: impl FnOnce() -> Result<()>) -> Result<Relocation> {
        if let (Location::Sqlite(from), Location::Sqlite(to)) = (from, to) {
            crate::sqlite::refuse_hard_link(from, to)?;
        }
        Self::refuse_backup(to)?;
        let source = Self::new(from.open(COPY_TIMEOUT)?);
        let target = Self::replaceable(to, &source.leader_record()?.cell)?;
        let target_before = target.leader_record().ok();
        source.hand_over(CLOSED)?;
        let copy_and_switch = || {
            // No comparison of names can tell whether they lead to one database. A change that shows in both does.
            let target_after = target.leader_record().ok();
            let is_same = target_after != target_before && target_after == Some(source.leader_record()?);
            source.transaction(|| source.migrate())?;
            if is_same {
                switch()?;
                source.hand_over("")?;
                return Ok(Relocation::SameStore);
            }
            target.replace_with(&source, |_| Ok(()))?;
            switch()?;
            Ok(Relocation::Copied)
        };
        let result = copy_and_switch();
        if result.is_err() {
            let _ = source.hand_over("");
        }
        result
    }

    /// Deposes the leader.
    fn hand_over(&self, holder: &str) -> Result<()> {
        self.database.execute("UPDATE seat SET epoch = epoch + 1, holder = $1", &[holder.into()])?;
        Ok(())
    }

    /// Fails for a backup that no master has taken into use, since making a store of it would overwrite it.
    pub fn refuse_backup(location: &Location) -> Result<()> {
        if !matches!(location, Location::Sqlite(path) if path.is_file()) {
            return Ok(());
        }
        let store = Self::new(location.open(COPY_TIMEOUT)?);
        let has_log = store.rows("PRAGMA journal_mode", &[], |row| Ok(row.text(0)? == "wal"))? == [true];
        let files = store.rows("SELECT 1 FROM singletons WHERE name = $1", &[FILES.into()], |_| Ok(()));
        if !has_log && files.is_ok_and(|rows| !rows.is_empty()) {
            return Err(Error::Location(format!("{location} is a backup; give the store a file of its own")));
        }
        Ok(())
    }

    /// Writes the store as it is at one moment, while it goes on being used. The backup is itself a SQLite store.
    pub fn back_up(from: &Location, to: &Path, files: &[CellFile]) -> Result<()> {
        let source = Self::new(from.open(COPY_TIMEOUT)?);
        source.require_format()?;
        let backup = Self::new(Location::Sqlite(to.into()).create(COPY_TIMEOUT)?);
        backup.replace_with(&source, |backup| backup.set_singleton(FILES, &files))?;
        // Without a log, it is one file, and can be read where it cannot be written.
        backup.rows("PRAGMA journal_mode = DELETE", &[], |_| Ok(()))?;
        Ok(())
    }

    /// Opens a copy of a backup, which it may change, and returns the cell's files too.
    pub fn open_backup(copy: &Path) -> Result<(Self, Vec<CellFile>)> {
        let backup = Self::open(&Location::Sqlite(copy.into()))?;
        backup.transaction(|| backup.migrate())?;
        let files = backup.singleton(FILES)?;
        backup.database.execute("DELETE FROM singletons WHERE name = $1", &[FILES.into()])?;
        Ok((backup, files))
    }

    /// How the store at a location compares with this backup.
    pub fn compare_with(&self, location: &Location) -> Result<StoreAge> {
        if matches!(location, Location::Sqlite(path) if !path.exists()) {
            return Ok(StoreAge::Lost);
        }
        let own = self.leader_record()?;
        let other = Self::new(location.open(COPY_TIMEOUT)?);
        match other.leader_record() {
            Err(Error::Empty | Error::Foreign(_)) => return Ok(StoreAge::Lost),
            Ok(leader_record) if leader_record.cell != own.cell => return Ok(StoreAge::Lost),
            leader_record => leader_record?,
        };
        other.database.check()?;
        let last_job = self.sequences()?.last_job;
        let sequence = self.sequence()?;
        let present = other.sequences()?;
        if present.last_job < last_job || other.sequence()? < sequence {
            return Ok(StoreAge::Lost);
        }
        // A rebuilt store's numbers skip ahead, so they do not show that it has all that a later backup has.
        let lacks_something = other
            .rebuilds()?
            .iter()
            .any(|rebuild| own.epoch < rebuild.epoch && (last_job > rebuild.last_job || sequence > rebuild.sequence));
        let has_new_jobs = present.lost_jobs.is_none_or(|(_, last_skipped)| present.last_job > last_skipped);
        Ok(match (lacks_something, has_new_jobs) {
            (false, _) => StoreAge::Current,
            (true, false) => StoreAge::Lost,
            (true, true) => StoreAge::Diverged,
        })
    }

    fn rebuilds(&self) -> Result<Vec<Rebuild>> {
        Ok(self.intact("the earlier restores", self.singleton(REBUILDS))?.unwrap_or_default())
    }

    /// The attempts that ran at the backup which this store was rebuilt from, and that the accounting files already have.
    pub fn already_accounted(&self) -> Result<BTreeSet<AttemptId>> {
        Ok(self.intact("the attempts that were accounted", self.singleton(ALREADY_ACCOUNTED))?.unwrap_or_default())
    }

    /// Readies a store that no master leads on for a [`Takeover`](crate::Takeover), whatever its format, and if it is closed.
    pub fn reopen(location: &Location) -> Result<()> {
        let store = Self::new(location.open(COPY_TIMEOUT)?);
        store.transaction(|| {
            store.hand_over("")?;
            store.migrate()
        })
    }

    /// Puts a backup, with these changes, in the place of a store that is lost. No id is given a second time.
    pub fn restore(
        backup: &Self,
        to: &Location,
        changes: &[Change],
        already_accounted: &BTreeSet<AttemptId>,
        now: Timestamp,
    ) -> Result<RestoredIds> {
        let target = Self::replaceable(to, &backup.leader_record()?.cell)?;
        let mut sequences = backup.sequences()?;
        // Numbers that may have been given since are passed by counting from the time, which rises faster than they do.
        let seconds = now.seconds().unsigned_abs();
        let mut sequence = backup.sequence()?.max(seconds << 20);
        backup.database.execute("UPDATE seat SET epoch = epoch + $1", &[seconds.into()])?;
        let mut rebuilds = backup.rebuilds()?;
        rebuilds.push(Rebuild {
            epoch: backup.leader_record()?.epoch,
            last_job: sequences.last_job,
            sequence: backup.sequence()?,
        });
        let first_lost = JobId(sequences.last_job.0 + 1);
        if !target.is_empty()? {
            sequences.last_job = sequences.last_job.max(target.sequences()?.last_job);
            sequence = sequence.max(target.sequence()?);
        }
        sequences.last_job.0 += UNKNOWN_JOBS;
        sequences.lost_jobs = Some((first_lost, sequences.last_job));
        let epoch = target.replace_with(backup, |target| {
            target.set_singleton(SEQUENCE, &sequence)?;
            target.set_singleton(SEQUENCES, &sequences)?;
            target.set_singleton(REBUILDS, &rebuilds)?;
            target.set_singleton(ALREADY_ACCOUNTED, already_accounted)?;
            target.database.apply(&WriterCache::of(target)?.edits(changes)?)
        })?;
        Ok(RestoredIds { next_job: sequences.last_job.0 + 1, epoch })
    }

    /// Deposes the leader of this cell's store. While it is closed, no other can follow.
    pub fn set_closed(location: &Location, cell: &str, closed: bool) -> Result<()> {
        let holder = if closed { CLOSED } else { "" };
        let hand_over = "UPDATE seat SET epoch = epoch + 1, holder = $1 WHERE cell = $2";
        Self::open(location)?.database.execute(hand_over, &[holder.into(), cell.into()])?;
        Ok(())
    }

    /// A place that is empty, or holds this same cell.
    fn replaceable(location: &Location, cell: &str) -> Result<Self> {
        let store = Self::new(location.create(COPY_TIMEOUT)?);
        match store.leader_record() {
            Err(Error::Empty) => {
                schema::require_free_names(&*store.database)?;
                Ok(store)
            }
            Ok(leader_record) if leader_record.cell == cell => Ok(store),
            other => Err(Error::Occupied(other?.cell)),
        }
    }

    /// Returns the epoch of the copy, which has no leader.
    fn replace_with(&self, source: &Self, finish: impl FnOnce(&Self) -> Result<()>) -> Result<u64> {
        transaction(&*source.database, source.database.sql().begin_snapshot, || {
            let leader_record = source.leader_record()?;
            self.transaction(|| {
                if self.is_empty()? {
                    schema::create(&*self.database, &leader_record.cell)?;
                }
                self.migrate()?;
                let epoch = self.leader_record()?.epoch.max(leader_record.epoch) + 1;
                self.database.execute("UPDATE seat SET epoch = $1, holder = $2", &[epoch.into(), "".into()])?;
                for table in TABLES {
                    self.copy_table(source, table)?;
                }
                finish(self)?;
                Ok(epoch)
            })
        })
    }

    /// In pages by key, so that memory is bounded and neither connection waits inside a query of the other.
    fn copy_table(&self, source: &Self, table: &'static Table) -> Result<()> {
        self.database.script(&format!("DELETE FROM {}", table.name))?;
        if table.name == schema::JOURNAL.name {
            return Ok(());
        }
        let columns = names(table.columns());
        let key = names(table.key);
        let placeholders = placeholders(table.key.len());
        let limit = if table.name == schema::BLOBS.name { 16 } else { CHUNK_ROWS };
        let mut last = Vec::new();
        loop {
            let after = if last.is_empty() { String::new() } else { format!("WHERE ({key}) > ({placeholders})") };
            let sql = format!("SELECT {columns} FROM {} {after} ORDER BY {key} LIMIT {limit}", table.name);
            let rows: Vec<Vec<Value>> = source.rows(&sql, &last, |row| {
                let values = table.columns().enumerate().map(|(at, column)| match column {
                    Column::Integer(_) => row.integer(at).map(Value::Integer),
                    Column::Bytes(_) => row.bytes(at).map(|bytes| Value::Bytes(bytes.into())),
                });
                values.collect()
            })?;
            let Some(row) = rows.last() else { return Ok(()) };
            last = row[..table.key.len()].to_vec();
            self.database.apply(&[Edit { table, verb: Verb::Put, rows }])?;
        }
    }

    pub(crate) fn set_singleton(&self, name: &str, record: &impl Serialize) -> Result<()> {
        let rows = vec![vec![name.into(), Value::record(record)?]];
        self.database.apply(&[Edit { table: &SINGLETONS, verb: Verb::Put, rows }])
    }
}
