//! Rows into a snapshot.

use std::collections::BTreeMap;

use model::Name;
use model::change::Snapshot;
use serde::de::DeserializeOwned;

use crate::write::{COUNTERS, SHARE_USAGE};
use crate::{Result, Store};

impl Store {
    pub fn load(&self) -> Result<Snapshot> {
        Ok(Snapshot {
            counters: self.singleton(COUNTERS)?,
            share_usage: self.singleton(SHARE_USAGE)?,
            objects: self.all("SELECT record FROM config", &[])?,
            hosts: self.by_name("SELECT name, record FROM hosts")?,
            credentials: self.by_name("SELECT name, record FROM credentials")?,
            tokens: self.all("SELECT record FROM tokens", &[])?,
            jobs: self.all("SELECT record FROM jobs ORDER BY job", &[])?,
            runs: self.all("SELECT record FROM runs ORDER BY job, task", &[])?,
            reservations: self.all("SELECT record FROM reservations ORDER BY id", &[])?,
            receipts: self.all("SELECT record FROM receipts ORDER BY job", &[])?,
        })
    }

    fn by_name<T: DeserializeOwned>(&self, sql: &str) -> Result<BTreeMap<Name, T>> {
        Ok(self.rows(sql, &[], |row| Ok((row.text(0)?.into(), row.record(1)?)))?.into_iter().collect())
    }
}
