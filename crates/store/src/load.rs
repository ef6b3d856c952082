//! Rows into a snapshot.

use model::change::Snapshot;
use serde::de::DeserializeOwned;

use crate::{Result, Store, decode};

impl Store {
    pub fn load(&self) -> Result<Snapshot> {
        let mut hosts = self.connection.prepare("SELECT name, record FROM hosts")?;
        Ok(Snapshot {
            counters: self.singleton("counters")?,
            share_usage: self.singleton("share usage")?,
            objects: self.all("SELECT record FROM config", [])?,
            hosts: hosts
                .query_and_then([], |row| Ok((row.get::<_, String>(0)?.into(), decode(row, 1)?)))?
                .collect::<Result<_>>()?,
            jobs: self.all("SELECT record FROM jobs ORDER BY id", [])?,
            runs: self.all("SELECT record FROM runs ORDER BY job, task", [])?,
            reservations: self.all("SELECT record FROM reservations ORDER BY id", [])?,
            receipts: self.all("SELECT record FROM receipts ORDER BY job", [])?,
        })
    }

    fn singleton<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        Ok(self.one("SELECT record FROM singletons WHERE name = ?", [name])?.unwrap_or_default())
    }
}
