//! Rows into a snapshot.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashSet;
use model::Name;
use model::change::Snapshot;
use model::job::{Job, Run};
use serde::de::DeserializeOwned;

use crate::write::{COUNTERS, SHARE_USAGE};
use crate::{Result, Store};

impl Store {
    pub fn load(&self) -> Result<Snapshot> {
        let (mut demands, mut owners) = (HashSet::default(), HashSet::default());
        Ok(Snapshot {
            counters: self.singleton(COUNTERS)?,
            share_usage: self.singleton(SHARE_USAGE)?,
            objects: self.all("SELECT record FROM config", &[])?,
            hosts: self.by_name("SELECT name, record FROM hosts")?,
            credentials: self.by_name("SELECT name, record FROM credentials")?,
            tokens: self.all("SELECT record FROM tokens", &[])?,
            jobs: self.rows("SELECT record FROM jobs ORDER BY job", &[], |row| {
                let mut job: Job = row.record(0)?;
                share(&mut job.spec.demand, &mut demands);
                share(&mut job.owner, &mut owners);
                Ok(Arc::new(job))
            })?,
            runs: self.rows("SELECT record FROM runs ORDER BY job, task", &[], |row| {
                let mut run: Run = row.record(0)?;
                share(&mut run.demand, &mut demands);
                Ok(Arc::new(run))
            })?,
            reservations: self.all("SELECT record FROM reservations ORDER BY id", &[])?,
            receipts: self.all("SELECT record FROM receipts ORDER BY job", &[])?,
        })
    }

    fn by_name<T: DeserializeOwned>(&self, sql: &str) -> Result<BTreeMap<Name, T>> {
        Ok(self.rows(sql, &[], |row| Ok((row.text(0)?.into(), row.record(1)?)))?.into_iter().collect())
    }
}

/// Done as the rows come, since memory that a million copies have once taken is never all given back.
fn share<T: Eq + Hash>(value: &mut Arc<T>, known: &mut HashSet<Arc<T>>) {
    match known.get(value) {
        Some(first) => *value = first.clone(),
        None => drop(known.insert(value.clone())),
    }
}
