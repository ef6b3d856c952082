//! Changes into rows. Of several changes to one row in a commit, only the last is encoded and written.

use std::collections::{BTreeMap, HashSet, VecDeque};

use model::JobId;
use model::change::{Change, ConfigChange, Receipt};
use model::job::Payload;
use ring::digest::{SHA256, digest};
use serde::Serialize;

use crate::database::{Edit, Value, Verb};
use crate::schema::*;
use crate::{Lease, Result, Store};

pub(crate) const COUNTERS: &str = "counters";
pub(crate) const SHARE_USAGE: &str = "share usage";
/// The last number that was given to an accounting record or an event.
pub(crate) const SEQUENCE: &str = "sequence";

/// The leader's connection.
pub struct Writer {
    pub(crate) store: Store,
    epoch: u64,
    lease: Lease,
    pub(crate) memory: Memory,
}

/// What the only writer knows of the store without asking.
#[derive(Default)]
pub(crate) struct Memory {
    sequence: u64,
    /// The blobs that the newest cohort is known to use.
    pub blobs: (u64, HashSet<Vec<u8>>),
    receipts: VecDeque<(JobId, model::Timestamp)>,
}

impl Writer {
    pub(crate) fn new(store: Store, epoch: u64, lease: Lease) -> Result<Self> {
        let receipts = store.rows("SELECT job, time FROM receipts ORDER BY job", &[], |row| {
            Ok((JobId(row.number(0)?), model::Timestamp(row.integer(1)?)))
        })?;
        let memory = Memory { sequence: store.singleton(SEQUENCE)?, receipts: receipts.into(), ..Memory::default() };
        Ok(Self { store, epoch, lease, memory })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    /// All the changes or none. When it returns, they are on disk. After an error, the writer is of no more use.
    pub fn commit<'a>(&mut self, changes: impl IntoIterator<Item = &'a Change>) -> Result<()> {
        let edits = self.memory.edits(changes);
        edits.and_then(|edits| self.write(&edits)).inspect_err(|_| self.lease.end())
    }

    pub(crate) fn write(&self, edits: &[Edit]) -> Result<()> {
        if self.lease.holds() { self.store.database.commit(self.epoch, edits) } else { Err(crate::Error::Deposed) }
    }

    /// Finds out whether there is room to write, where the seat's one page would not tell.
    pub fn probe(&self) -> Result<()> {
        let key = || Value::from("probe");
        let noise = (0..8192u32).flat_map(|block| digest(&SHA256, &block.to_le_bytes()).as_ref().to_vec()).collect();
        self.write(&[Edit { table: &SINGLETONS, verb: Verb::Put, rows: vec![vec![key(), Value::Bytes(noise)]] }])?;
        self.write(&[Edit { table: &SINGLETONS, verb: Verb::Delete, rows: vec![vec![key()]] }])
    }
}

/// The rows of one commit, as they are gathered from its last change to its first.
#[derive(Default)]
struct Plan(BTreeMap<&'static str, Rows>);

/// For each key, what is done, and the other columns.
type Rows = (&'static Table, BTreeMap<Vec<Value>, (Verb, Vec<Value>)>);

impl Plan {
    fn edit<const N: usize>(
        &mut self,
        (table, verb): (&'static Table, Verb),
        key: Vec<Value>,
        rest: impl FnOnce() -> Result<[Value; N]>,
    ) -> Result<()> {
        let (_, rows) = self.0.entry(table.name).or_insert_with(|| (table, BTreeMap::new()));
        if let std::collections::btree_map::Entry::Vacant(row) = rows.entry(key) {
            row.insert((verb, rest()?.into()));
        }
        Ok(())
    }

    fn put(&mut self, table: &'static Table, key: Vec<Value>, record: &impl Serialize) -> Result<()> {
        self.edit((table, Verb::Put), key, || Ok([Value::record(record)?]))
    }

    fn delete(&mut self, table: &'static Table, key: Vec<Value>) -> Result<()> {
        self.edit((table, Verb::Delete), key, || Ok([]))
    }

    fn set(&mut self, table: &'static Table, key: Vec<Value>, record: Option<&impl Serialize>) -> Result<()> {
        match record {
            Some(record) => self.put(table, key, record),
            None => self.delete(table, key),
        }
    }

    fn config(&mut self, change: &ConfigChange) -> Result<()> {
        for object in &change.objects {
            let key = vec![object.key.kind.noun().into(), object.key.name.as_str().into()];
            self.set(&CONFIG, key, object.after.as_ref())?;
        }
        self.put(&CONFIG_LOG, vec![change.version.into()], change)
    }

    fn into_edits(self) -> Vec<Edit> {
        let mut edits = Vec::new();
        for (table, rows) in self.0.into_values() {
            let mut by_verb = BTreeMap::<Verb, Vec<_>>::new();
            for (mut row, (verb, rest)) in rows {
                row.extend(rest);
                by_verb.entry(verb).or_default().push(row);
            }
            edits.extend(by_verb.into_iter().map(|(verb, rows)| Edit { table, verb, rows }));
        }
        edits
    }
}

impl Memory {
    pub fn edits<'a>(&mut self, changes: impl IntoIterator<Item = &'a Change>) -> Result<Vec<Edit>> {
        let (mut plan, before) = (Plan::default(), self.sequence);
        let mut numbered = Vec::new();
        for change in changes {
            match change {
                Change::Account(_) | Change::Event(_) => self.sequence += 1,
                Change::Receipt(receipt) => self.expire_receipts(receipt, &mut plan)?,
                _ => {}
            }
            numbered.push((self.sequence, change));
        }
        if self.sequence != before {
            plan.put(&SINGLETONS, vec![SEQUENCE.into()], &self.sequence)?;
        }
        numbered.into_iter().rev().try_for_each(|(number, change)| self.plan(change, number, &mut plan))?;
        Ok(plan.into_edits())
    }

    fn plan(&mut self, change: &Change, number: u64, plan: &mut Plan) -> Result<()> {
        match change {
            Change::Job(job) => {
                if let Some(ended) = job.ended {
                    plan.edit((&ENDED_JOBS, Verb::Put), vec![job.id.into()], || {
                        Ok([ended.into(), Value::record(job)?])
                    })?;
                }
                plan.set(&JOBS, vec![job.id.into()], job.ended.is_none().then_some(job))
            }
            Change::Payload(job, payload) => self.payload(*job, payload, plan),
            Change::Run(run) => plan.put(&RUNS, vec![run.attempt.job.into(), run.attempt.task.into()], run),
            Change::RunEnded(job, task) => plan.delete(&RUNS, vec![(*job).into(), (*task).into()]),
            Change::Account(record) => plan.edit((&RECORDS, Verb::Put), vec![number.into()], || {
                let (job, name, user) = (record.step.attempt.job, record.name.as_str(), record.user.as_str());
                Ok([
                    job.into(),
                    name.into(),
                    user.into(),
                    record.started.into(),
                    record.ended.into(),
                    Value::record(record)?,
                ])
            }),
            Change::Event(event) if event.is_milestone() => {
                plan.edit((&MILESTONES, Verb::Put), vec![number.into()], || {
                    Ok([event.job.into(), Value::record(event)?])
                })
            }
            Change::Event(event) => plan.put(&EVENTS, vec![event.job.into(), number.into()], event),
            Change::Config(change) => plan.config(change),
            Change::Host(name, host) => plan.set(&HOSTS, vec![name.as_str().into()], host.as_ref()),
            Change::Credential(name, held) => plan.set(&CREDENTIALS, vec![name.as_str().into()], held.as_ref()),
            Change::Token(hash, token) => plan.set(&TOKENS, vec![hash.0.as_str().into()], token.as_ref()),
            Change::Series(of, series) => {
                plan.put(&SERIES, vec![of.job.into(), of.task.into(), of.number.into()], series)
            }
            Change::Reservation(id, booked) => plan.set(&RESERVATIONS, vec![id.0.into()], booked.as_ref()),
            Change::Counters(counters) => plan.put(&SINGLETONS, vec![COUNTERS.into()], counters),
            Change::ShareUsage(usage) => plan.put(&SINGLETONS, vec![SHARE_USAGE.into()], usage),
            Change::Receipt(receipt) => plan.edit((&RECEIPTS, Verb::Put), vec![receipt.job.into()], || {
                Ok([receipt.time.into(), Value::record(receipt)?])
            }),
        }
    }

    fn expire_receipts(&mut self, newest: &Receipt, plan: &mut Plan) -> Result<()> {
        while let Some(&(job, _)) = self.receipts.front().filter(|old| newest.displaces(old.1, self.receipts.len())) {
            self.receipts.pop_front();
            plan.delete(&RECEIPTS, vec![job.into()])?;
        }
        self.receipts.push_back((newest.job, newest.time));
        Ok(())
    }

    fn payload(&mut self, job: JobId, payload: &Payload, plan: &mut Plan) -> Result<()> {
        let environment = self.blob(job, codec::encode(&payload.environment)?, plan)?;
        let script = self.blob(job, codec::encode(&payload.script)?, plan)?;
        plan.edit((&PAYLOADS, Verb::Put), vec![job.into()], || {
            Ok([Value::record(&payload.command)?, environment, script])
        })
    }

    /// Returns its hash.
    fn blob(&mut self, job: JobId, bytes: Vec<u8>, plan: &mut Plan) -> Result<Value> {
        let (hash, cohort) = (digest(&SHA256, &bytes).as_ref().to_vec(), cohort(job));
        if cohort > self.blobs.0 {
            self.blobs = (cohort, HashSet::new());
        }
        let is_new = cohort < self.blobs.0 || self.blobs.1.insert(hash.clone());
        let hash = Value::Bytes(hash);
        if is_new {
            plan.edit((&BLOBS, Verb::Offer), vec![hash.clone()], || Ok([Value::Bytes(bytes)]))?;
            plan.edit((&BLOB_USES, Verb::Offer), vec![cohort.into(), hash.clone()], || Ok([]))?;
        }
        Ok(hash)
    }
}
