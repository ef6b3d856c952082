//! The little that the store needs of a database. Queries are written once, with `$1` for the first parameter.

use std::time::Duration;

use model::{JobId, Timestamp};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Result;
use crate::lease::Lease;
use crate::schema::Table;

/// Text is stored as bytes, so that no encoding or collation of a database can refuse or reorder it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Integer(i64),
    Bytes(Vec<u8>),
}

impl Value {
    pub fn record(record: &impl Serialize) -> Result<Self> {
        let mut bytes = Vec::new();
        crate::record::encode_into(record, &mut bytes)?;
        Ok(Self::Bytes(bytes))
    }
}

/// Databases' integers are signed. No id that was ever given is beyond them.
impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Integer(number.try_into().unwrap_or(i64::MAX))
    }
}

impl From<u32> for Value {
    fn from(number: u32) -> Self {
        Self::Integer(number.into())
    }
}

impl From<JobId> for Value {
    fn from(id: JobId) -> Self {
        id.0.into()
    }
}

impl From<Timestamp> for Value {
    fn from(time: Timestamp) -> Self {
        Self::Integer(time.0)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

/// One row of a result.
pub trait Row {
    fn integer(&self, column: usize) -> Result<i64>;
    fn bytes(&self, column: usize) -> Result<&[u8]>;
}

impl dyn Row + '_ {
    pub fn number(&self, column: usize) -> Result<u64> {
        Ok(self.integer(column)?.unsigned_abs())
    }

    pub fn text(&self, column: usize) -> Result<std::borrow::Cow<'_, str>> {
        Ok(String::from_utf8_lossy(self.bytes(column)?))
    }

    pub fn record<T: DeserializeOwned>(&self, column: usize) -> Result<T> {
        crate::record::decode(self.bytes(column)?)
    }
}

/// Rows for one table, no two with the same key.
pub struct Edit {
    pub table: &'static Table,
    pub verb: Verb,
    pub rows: Vec<Vec<Value>>,
}

/// What an [`Edit`] does with its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verb {
    /// The rows are keys alone.
    Delete,
    /// Replaces a row that has the same key.
    Put,
    /// Leaves a row that has the same key.
    InsertIfAbsent,
}

/// Where the two databases spell things differently.
pub struct Sql {
    pub bytes: &'static str,
    pub integer: &'static str,
    /// Ends the definition of a table whose rows are small, and whose key is more than one integer.
    pub clustered: &'static str,
    pub begin_writing: &'static str,
    /// Begins a transaction in which every query sees the same moment.
    pub begin_snapshot: &'static str,
    /// Yields a row if there is a table `leader_record`.
    pub find_leader_table: &'static str,
    /// Yields the name of all that a new table could clash with.
    pub list_tables: &'static str,
}

/// How long to wait for a server that has stopped answering.
#[derive(Clone)]
pub enum Timeout {
    For(Duration),
    While(Lease),
}

/// One connection to SQLite or PostgreSQL.
pub trait Database: Send {
    fn sql(&self) -> &'static Sql;

    fn query(&self, sql: &str, parameters: &[Value], each: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()>;

    /// Returns how many rows it changed.
    fn execute(&self, sql: &str, parameters: &[Value]) -> Result<u64>;

    fn script(&self, sql: &str) -> Result<()>;

    /// Within a transaction of the caller's.
    fn apply(&self, edits: &[Edit]) -> Result<()>;

    /// One durable transaction, which takes effect only while the leader record has this epoch.
    fn commit(&self, epoch: u64, edits: &[Edit]) -> Result<()>;

    /// Upkeep that a leader's commits have made due.
    fn tidy(&self) {}

    /// Fails if what is written here would not be found by whoever opens the store next.
    fn require_in_place(&self) -> Result<()> {
        Ok(())
    }

    /// Leaves all that has been committed in the database's own file, for whoever copies that alone.
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    /// Whether what is deleted from now on is also overwritten, where the database can do that.
    fn set_erasing(&self, _: bool) -> Result<()> {
        Ok(())
    }

    /// Fails if the database's own structure is damaged, where it can tell.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn set_timeout(&self, _: Timeout) {}

    /// Makes the connection a leader's, and marks it for [`Self::disconnect_leader`].
    fn become_leader(&self, holder: &str) -> Result<()>;

    /// Ends the connections of a leader whose lease has run out, and with them any lock that it holds.
    fn disconnect_leader(&self, _holder: &str) -> Result<()> {
        Ok(())
    }
}

/// `$1, $2` and so on.
pub fn placeholders(count: usize) -> String {
    (1..=count).map(|number| format!("${number}")).collect::<Vec<_>>().join(", ")
}

pub fn transaction<T>(database: &dyn Database, begin: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    database.script(begin)?;
    let result = work().and_then(|value| database.script("COMMIT").map(|()| value));
    if result.is_err() {
        // The first error is the one that matters. The database may have rolled back by itself.
        let _ = database.script("ROLLBACK");
    }
    result
}
