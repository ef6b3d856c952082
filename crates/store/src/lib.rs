//! Makes a batch of changes durable, and answers questions about the past, in SQLite or PostgreSQL.
//!
//! Records are MessagePack with named fields, behind a checksum. Columns exist only for what is looked up.

mod copy;
mod damage;
mod database;
mod history;
mod import;
mod lease;
mod load;
mod location;
mod migrate;
mod parallel;
mod plan;
mod postgres;
mod prune;
pub mod record;
mod schema;
mod sqlite;
mod variables;
mod write;

use std::time::Duration;

pub use copy::{CellFile, Continuity, Relocation, StoreAge};
pub use damage::DamageLog;
use database::{Database, Patience, Row, Value};
pub use history::Page;
pub use import::{Import, Line, OwnJob};
pub use lease::{Leadership, Lease, Seat};
pub use location::Location;
pub use migrate::FORMAT;
use model::Timestamp;
use model::change::{Change, ConfigChange, ObjectChange};
use model::config::Config;
pub use prune::Pruning;
use serde::de::DeserializeOwned;
pub use write::Writer;

/// How long a question may wait for a database server.
const READING_TIME: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Sqlite(rusqlite::Error),
    /// The file as a whole, and not one record in it.
    #[error("{0}")]
    Corrupt(String),
    #[error("{0}")]
    Postgres(String),
    #[error("PostgreSQL is out of reach: {0}")]
    Unreachable(String),
    #[error("{0}")]
    Location(String),
    #[error("a stored record is damaged: {0}")]
    Damaged(String),
    #[error("the store has format {found}, and this Gridmill reads format {FORMAT}")]
    Format { found: u32 },
    #[error("cannot start a thread to read the store: {0}")]
    Thread(std::io::Error),
    #[error("it holds no cell")]
    Empty,
    #[error("it already holds the cell {0}")]
    Occupied(String),
    #[error("it has a table \"{0}\" that Gridmill did not make; give Gridmill a database or a schema of its own")]
    Foreign(String),
    #[error("{} has been removed or replaced while it was in use", .0.display())]
    Displaced(std::path::PathBuf),
    #[error("this master no longer leads")]
    Deposed,
}

impl From<codec::Error> for Error {
    fn from(error: codec::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// One connection. Any number of them read, beside the one [`Writer`].
pub struct Store {
    database: Box<dyn Database>,
    damage: DamageLog,
}

impl Store {
    fn new(database: Box<dyn Database>) -> Self {
        Self { database, damage: DamageLog::default() }
    }

    /// Makes the tables of a new cell.
    pub fn create(location: &Location, cell: &str, config: &Config, now: Timestamp) -> Result<()> {
        let store = Self::new(location.create(Patience::For(READING_TIME))?);
        let objects =
            config.objects().map(|object| ObjectChange { key: object.key(), before: None, after: Some(object) });
        let change = ConfigChange { version: 0, time: now, by: "gridmill init".into(), objects: objects.collect() };
        store.transaction(|| {
            if !store.is_empty()? {
                return Err(Error::Occupied(store.seat()?.cell));
            }
            schema::create(&*store.database, cell)?;
            store.set_singleton(variables::USUAL_TIME, &Some(variables::TIME_IN_NEW_CELL))?;
            store.database.apply(&write::Memory::default().edits([&Change::Config(change.into())])?)
        })
    }

    pub fn open(location: &Location) -> Result<Self> {
        let store = Self::new(location.open(Patience::For(READING_TIME))?);
        store.seat()?;
        Ok(store)
    }

    fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        database::transaction(&*self.database, self.database.sql().begin_writing, work)
    }

    fn rows<T>(&self, sql: &str, parameters: &[Value], mut read: impl FnMut(&dyn Row) -> Result<T>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.database.query(sql, parameters, &mut |row| read(row).map(|item| all.push(item)))?;
        Ok(all)
    }

    /// The records in the first column of a query's rows.
    fn all<T: DeserializeOwned>(&self, sql: &str, parameters: &[Value]) -> Result<Vec<T>> {
        self.rows(sql, parameters, |row| row.record(0))
    }

    fn one<T: DeserializeOwned>(&self, sql: &str, parameters: &[Value]) -> Result<Option<T>> {
        Ok(self.all(sql, parameters)?.pop())
    }

    fn singleton<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        Ok(self.one("SELECT record FROM singletons WHERE name = $1", &[name.into()])?.unwrap_or_default())
    }
}
