//! What an import looks up: which lines the store has already, and which job numbers the cell has given itself.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use model::change::Sequences;
use model::{Bytes, JobId};
use ring::digest::{SHA256, digest};

use crate::connection::Store;
use crate::database::{Row, Value, placeholders};
use crate::error::Result;

/// One statement looks up this many keys.
const KEYS_AT_ONCE: usize = 128;

/// A line of another scheduler's accounting.
///
/// Equal lines in one file are as many records, and an import may be interrupted between two of them. So only the last
/// is stored under the key of their text, which then stands for all of them. Each earlier one adds its number to it.
pub struct ImportedLine {
    pub text: String,
    pub job: JobId,
    pub(crate) text_key: Vec<u8>,
    /// Among the equal lines of its file, from 1.
    pub(crate) copy: u32,
    pub(crate) is_last_copy: bool,
}

impl ImportedLine {
    pub(crate) fn new(text: String, job: JobId) -> Self {
        // The job's number comes first, so that the keys of a file arrive nearly in order.
        let text_key = [&job.0.to_be_bytes(), &digest(&SHA256, text.as_bytes()).as_ref()[..8]].concat();
        Self { text, job, text_key, copy: 1, is_last_copy: true }
    }

    /// What it is to be stored under.
    pub fn key(&self) -> Bytes {
        if self.is_last_copy { self.text_key.clone().into() } else { self.copy_key().into() }
    }

    fn copy_key(&self) -> Vec<u8> {
        [&self.text_key[..], &self.copy.to_be_bytes()].concat()
    }
}

/// A job that this cell has numbered itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnJob {
    Queued,
    Ended,
}

impl Store {
    /// The numbers that an import goes on from.
    pub fn sequences_for_import(&self) -> Result<Sequences> {
        self.require_format()?;
        self.sequences()
    }

    /// Keeps those whose lines have not been imported.
    pub fn retain_new<T>(&self, items: &mut Vec<T>, line_of: impl Fn(&T) -> &ImportedLine) -> Result<()> {
        let mut keys = Vec::new();
        for line in items.iter().map(&line_of) {
            keys.push(Value::Bytes(line.text_key.clone()));
            keys.push(Value::Bytes(line.copy_key()));
        }
        let known = self.look_up("SELECT line FROM imported WHERE line", &keys, |row| Ok(row.bytes(0)?.to_vec()))?;
        let known: HashSet<Vec<u8>> = known.into_iter().collect();
        items.retain(|item| {
            let line = line_of(item);
            !known.contains(&line.text_key) && !known.contains(&line.copy_key())
        });
        Ok(())
    }

    /// Those of these numbers that the cell has given to jobs of its own, and still remembers.
    pub fn own_jobs(&self, jobs: impl Iterator<Item = JobId>) -> Result<BTreeMap<JobId, OwnJob>> {
        let keys = Vec::from_iter(BTreeSet::from_iter(jobs.map(Value::from)));
        let mut own = BTreeMap::new();
        // In this order, a job that ends between the two queries is still found.
        for (table, kind) in [("jobs", OwnJob::Queued), ("ended_jobs", OwnJob::Ended)] {
            let select = format!("SELECT job FROM {table} WHERE job");
            own.extend(self.look_up(&select, &keys, |row| Ok((JobId(row.number(0)?), kind)))?);
        }
        Ok(own)
    }

    /// The jobs in the queue that were submitted after this one.
    pub fn queued_after(&self, job: JobId) -> Result<Vec<JobId>> {
        self.rows("SELECT job FROM jobs WHERE job > $1", &[job.into()], |row| Ok(JobId(row.number(0)?)))
    }

    fn look_up<T>(&self, select: &str, keys: &[Value], read: impl Fn(&dyn Row) -> Result<T>) -> Result<Vec<T>> {
        let sql = format!("{select} IN ({})", placeholders(KEYS_AT_ONCE));
        let mut found = Vec::new();
        for keys in keys.chunks(KEYS_AT_ONCE) {
            let filled: Vec<_> = keys.iter().cycle().take(KEYS_AT_ONCE).cloned().collect();
            found.extend(self.rows(&sql, &filled, &read)?);
        }
        Ok(found)
    }
}
