//! Rows into a snapshot.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashSet;
use model::Name;
use model::change::Snapshot;
use model::job::{Job, Run};
use serde::de::DeserializeOwned;

use crate::write::{COUNTERS, SHARE_USAGE};
use crate::{Result, Store};

impl Store {
    pub fn load(&self) -> Result<Snapshot> {
        let (demands, owners) = (Copies::default(), Copies::default());
        Ok(Snapshot {
            counters: self.singleton(COUNTERS)?,
            share_usage: self.singleton(SHARE_USAGE)?,
            objects: self.all("SELECT record FROM config", &[])?,
            hosts: self.by_name("SELECT name, record FROM hosts")?,
            credentials: self.by_name("SELECT name, record FROM credentials")?,
            tokens: self.all("SELECT record FROM tokens", &[])?,
            jobs: self.decode_in_parallel("SELECT record FROM jobs ORDER BY job", || {
                let (mut demands, mut owners) = (demands.sharer(), owners.sharer());
                move |mut job: Job| {
                    (job.spec.demand, job.owner) = (demands(job.spec.demand), owners(job.owner));
                    job
                }
            })?,
            runs: self.decode_in_parallel("SELECT record FROM runs ORDER BY job, task", || {
                let mut demands = demands.sharer();
                move |run: Run| Run { demand: demands(run.demand), ..run }
            })?,
            reservations: self.all("SELECT record FROM reservations ORDER BY id", &[])?,
            receipts: self.all("SELECT record FROM receipts ORDER BY job", &[])?,
        })
    }

    fn by_name<T: DeserializeOwned>(&self, sql: &str) -> Result<BTreeMap<Name, T>> {
        Ok(self.rows(sql, &[], |row| Ok((row.text(0)?.into(), row.record(1)?)))?.into_iter().collect())
    }
}

/// One copy of equal values. They are shared as the rows come, since memory that a million copies have once taken is
/// never all given back.
#[derive(Default)]
struct Copies<T>(Mutex<HashSet<Arc<T>>>);

impl<T: Eq + Hash> Copies<T> {
    /// For one thread. It takes the lock only for a value that is new to it.
    fn sharer(&self) -> impl FnMut(Arc<T>) -> Arc<T> {
        let mut own = HashSet::<Arc<T>>::default();
        move |value| {
            if let Some(known) = own.get(&value) {
                return known.clone();
            }
            let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let first = all.get(&value).cloned().unwrap_or(value);
            all.insert(first.clone());
            own.insert(first.clone());
            first
        }
    }
}
