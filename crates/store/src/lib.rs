//! Makes a batch of changes durable, and answers questions about the past.
//!
//! Records are MessagePack with named fields. Columns exist only for what is looked up.

mod history;
mod load;
mod write;

use std::path::Path;

pub use history::Page;
use model::Timestamp;
use model::change::{Change, ConfigChange, ObjectChange};
use model::config::Config;
use rusqlite::{Connection, OpenFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Rises with each change to the tables, and with each change to a record that an older reader would misread.
pub const FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Database(#[from] rusqlite::Error),
    #[error("a stored record is damaged: {0}")]
    Decode(#[from] codec::Error),
    #[error("the store has no payload for job {0}")]
    NoPayload(model::JobId),
    #[error("the store has format {found}, and this Gridmill reads format {FORMAT}")]
    Format { found: u32 },
}

pub type Result<T> = std::result::Result<T, Error>;

/// One connection. One of them writes, and any number read beside it.
pub struct Store {
    connection: Connection,
}

impl Store {
    pub fn create(path: &Path, config: &Config, now: Timestamp) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection
            .execute_batch(&format!("BEGIN; {} PRAGMA user_version = {FORMAT}; COMMIT;", include_str!("schema.sql")))?;
        let mut store = Self::with(connection)?;
        let objects = config
            .objects()
            .map(|object| ObjectChange { key: object.key(), before: None, after: Some(object) })
            .collect();
        store.commit(&[Change::Config(
            ConfigChange { version: 0, time: now, by: "gridmill init".into(), objects }.into(),
        )])?;
        Ok(store)
    }

    pub fn open(path: &Path) -> Result<Self> {
        Self::with(Connection::open_with_flags(
            path,
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
        )?)
    }

    fn with(connection: Connection) -> Result<Self> {
        let found = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if found != FORMAT {
            return Err(Error::Format { found });
        }
        // In WAL mode, only FULL syncs the log at every commit.
        connection.pragma_update(None, "synchronous", "FULL")?;
        connection.set_prepared_statement_cache_capacity(64);
        Ok(Self { connection })
    }

    /// The records in the first column of a query's rows.
    fn all<T: DeserializeOwned>(&self, sql: &str, parameters: impl rusqlite::Params) -> Result<Vec<T>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        statement.query_and_then(parameters, |row| decode(row, 0))?.collect()
    }

    fn one<T: DeserializeOwned>(&self, sql: &str, parameters: impl rusqlite::Params) -> Result<Option<T>> {
        Ok(self.all(sql, parameters)?.pop())
    }
}

fn encode(record: &impl Serialize) -> Result<Vec<u8>> {
    Ok(codec::encode(record)?)
}

fn decode<T: DeserializeOwned>(row: &rusqlite::Row, column: usize) -> Result<T> {
    Ok(codec::decode(row.get_ref(column)?.as_blob().map_err(rusqlite::Error::from)?)?)
}

/// SQLite's integers are signed. No id that was ever given is beyond them.
fn key(id: u64) -> i64 {
    id.try_into().unwrap_or(i64::MAX)
}
