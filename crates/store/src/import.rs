//! Taking in another scheduler's past, in one transaction of any length.
//!
//! The transaction begins by raising the epoch, so the leader can commit nothing while it lasts. If it is committed, a
//! master takes the vacant leader record and loads the new state. If it is not, even after `kill -9`, nothing has happened.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use model::JobId;
use model::accounting::Record;
use model::change::{Change, Sequences};
use ring::digest::{SHA256, digest};

use crate::connection::Store;
use crate::copy::COPY_TIMEOUT;
use crate::database::{Edit, Row, Value, Verb, placeholders};
use crate::error::{Error, Result};
use crate::location::Location;
use crate::schema::IMPORTED;
use crate::write::WriterCache;

/// One statement looks up this many keys.
const KEYS_AT_ONCE: usize = 128;
/// The singleton that counts the files that have been imported.
const FILES: &str = "imported files";

/// A record, and what its line is known again by.
pub struct ImportedLine {
    key: Vec<u8>,
    pub record: Arc<Record>,
}

impl ImportedLine {
    pub fn new(text: &str, record: Record) -> Self {
        // The job's number comes first, so that the keys of a file arrive nearly in order.
        let key = [&record.step.attempt.job.0.to_be_bytes(), &digest(&SHA256, text.as_bytes()).as_ref()[..8]].concat();
        Self { key, record: Arc::new(record) }
    }
}

/// A job that this cell has numbered itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnJob {
    Queued,
    Ended,
}

/// One transaction beside the masters. Dropping it closes its connection, and so rolls it back.
pub struct Import {
    store: Store,
    /// Nothing in a dry run.
    writer: Option<WriterCache>,
    file: u64,
    last_own_job: JobId,
}

impl Import {
    pub fn begin(location: &Location) -> Result<Self> {
        let store = Self::open(location)?;
        store.database.script(store.database.sql().begin_writing)?;
        let depose = "UPDATE seat SET epoch = epoch + 1, holder = $1 WHERE holder <> $2";
        if store.database.execute(depose, &["".into(), crate::leader_record::CLOSED.into()])? == 0 {
            return Err(Error::Location("it is being moved or restored".into()));
        }
        let writer = Some(WriterCache::after(store.sequence()?));
        Ok(Self { writer, ..Self::within(store)? })
    }

    /// One that reads the store at one moment, writes nothing, and holds up no master.
    pub fn dry_run(location: &Location) -> Result<Self> {
        let store = Self::open(location)?;
        store.database.script(store.database.sql().begin_snapshot)?;
        Self::within(store)
    }

    fn open(location: &Location) -> Result<Store> {
        let store = Store::new(location.open(COPY_TIMEOUT)?);
        store.require_format()?;
        Ok(store)
    }

    fn within(store: Store) -> Result<Self> {
        let file = store.singleton(FILES)?;
        let sequences: Sequences = store.sequences()?;
        Ok(Self { store, writer: None, file, last_own_job: sequences.last_job })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Equal lines in one file are as many records. A line that another file has brought is that same record.
    pub fn next_file(&mut self) {
        self.file += 1;
    }

    /// Adds the lines that no earlier file had, and returns their records.
    pub fn add(&mut self, mut lines: Vec<ImportedLine>) -> Result<Vec<Arc<Record>>> {
        let keys: Vec<_> = lines.iter().map(|line| Value::Bytes(line.key.clone())).collect();
        let earlier = |row: &dyn Row| Ok(if row.number(1)? < self.file { Some(row.bytes(0)?.to_vec()) } else { None });
        let known = self.look_up("SELECT line, file FROM imported WHERE line", &keys, earlier)?;
        let known: HashSet<_> = known.into_iter().flatten().collect();
        lines.retain(|line| !known.contains(&line.key));
        if self.writer.is_some() && !lines.is_empty() {
            let keys: BTreeSet<_> = lines.iter().map(|line| &line.key).collect();
            let rows = keys.into_iter().map(|key| vec![Value::Bytes(key.clone()), self.file.into()]).collect();
            self.store.database.apply(&[Edit { table: &IMPORTED, verb: Verb::InsertIfAbsent, rows }])?;
            self.write(&Vec::from_iter(lines.iter().map(|line| Change::Account(line.record.clone()))))?;
        }
        Ok(lines.into_iter().map(|line| line.record).collect())
    }

    /// Those of these numbers that the cell has given to jobs of its own, and still remembers.
    pub fn own_jobs(&self, jobs: impl Iterator<Item = JobId>) -> Result<BTreeMap<JobId, OwnJob>> {
        let keys = Vec::from_iter(BTreeSet::from_iter(jobs.filter(|&job| job <= self.last_own_job).map(Value::from)));
        let mut own = BTreeMap::new();
        for (table, kind) in [("ended_jobs", OwnJob::Ended), ("jobs", OwnJob::Queued)] {
            let select = format!("SELECT job FROM {table} WHERE job");
            own.extend(self.look_up(&select, &keys, |row| Ok((JobId(row.number(0)?), kind)))?);
        }
        Ok(own)
    }

    fn look_up<T>(&self, select: &str, keys: &[Value], read: impl Fn(&dyn Row) -> Result<T>) -> Result<Vec<T>> {
        let sql = format!("{select} IN ({})", placeholders(KEYS_AT_ONCE));
        let mut found = Vec::new();
        for keys in keys.chunks(KEYS_AT_ONCE) {
            let filled: Vec<_> = keys.iter().cycle().take(KEYS_AT_ONCE).cloned().collect();
            found.extend(self.store.rows(&sql, &filled, &read)?);
        }
        Ok(found)
    }

    fn write(&mut self, changes: &[Change]) -> Result<()> {
        let Some(cache) = &mut self.writer else { return Ok(()) };
        self.store.database.apply(&cache.edits(changes)?)
    }

    /// Makes the records and these changes visible together.
    pub fn finish(mut self, changes: &[Change]) -> Result<()> {
        if self.writer.is_none() {
            return Ok(());
        }
        self.write(changes)?;
        self.store.set_singleton(FILES, &self.file)?;
        self.store.database.script("COMMIT")?;
        // SQLite's log has grown as large as the import, and would stay so. Failing to cut it loses nothing.
        let _ = self.store.database.flush();
        Ok(())
    }
}
