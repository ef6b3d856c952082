//! One connection to a store, and the queries that all others are made of.

use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::damage::DamageLog;
use crate::database::{self, Database, Row, Timeout, Value};
use crate::error::Result;
use crate::location::Location;

/// How long a question may wait for a database server.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// One connection. Any number of them read, beside the one [`Writer`].
pub struct Store {
    pub(crate) database: Box<dyn Database>,
    pub(crate) damage: DamageLog,
}

impl Store {
    pub(crate) fn new(database: Box<dyn Database>) -> Self {
        Self { database, damage: DamageLog::default() }
    }

    pub fn open(location: &Location) -> Result<Self> {
        let store = Self::new(location.open(Timeout::For(READ_TIMEOUT))?);
        store.leader_record()?;
        Ok(store)
    }

    pub(crate) fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        database::transaction(&*self.database, self.database.sql().begin_writing, work)
    }

    pub(crate) fn rows<T>(
        &self,
        sql: &str,
        parameters: &[Value],
        mut read: impl FnMut(&dyn Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.database.query(sql, parameters, &mut |row| read(row).map(|item| all.push(item)))?;
        Ok(all)
    }

    /// The records in the first column of a query's rows.
    pub(crate) fn all<T: DeserializeOwned>(&self, sql: &str, parameters: &[Value]) -> Result<Vec<T>> {
        self.rows(sql, parameters, |row| row.record(0))
    }

    pub(crate) fn one<T: DeserializeOwned>(&self, sql: &str, parameters: &[Value]) -> Result<Option<T>> {
        Ok(self.all(sql, parameters)?.pop())
    }

    pub(crate) fn singleton<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        Ok(self.one("SELECT record FROM singletons WHERE name = $1", &[name.into()])?.unwrap_or_default())
    }
}
