//! Changes into rows.

use model::JobId;
use model::change::{Change, ConfigChange, Receipt};
use model::job::Payload;
use rusqlite::{Params, Transaction, TransactionBehavior};
use serde::Serialize;

use crate::{Result, Store, encode, key};

/// Old receipts are cleared away with every this many jobs.
const RECEIPT_SWEEP: u64 = 256;

impl Store {
    /// All the changes or none. When it returns, they are on disk.
    pub fn commit<'a>(&mut self, changes: impl IntoIterator<Item = &'a Change>) -> Result<()> {
        let writer = Writer(self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?);
        changes.into_iter().try_for_each(|change| writer.apply(change))?;
        Ok(writer.0.commit()?)
    }

    /// Finds out whether there is room to write again.
    pub fn probe(&mut self) -> Result<()> {
        let fill = "INSERT OR REPLACE INTO singletons VALUES ('probe', randomblob(262144))";
        Ok(self.connection.execute_batch(&format!("{fill}; DELETE FROM singletons WHERE name = 'probe';"))?)
    }
}

struct Writer<'a>(Transaction<'a>);

impl Writer<'_> {
    fn run(&self, sql: &str, parameters: impl Params) -> Result<()> {
        self.0.prepare_cached(sql)?.execute(parameters)?;
        Ok(())
    }

    fn apply(&self, change: &Change) -> Result<()> {
        match change {
            Change::Job(job) => match job.ended {
                None => self.run(
                    "INSERT INTO jobs VALUES (?1, ?2) ON CONFLICT DO UPDATE SET record = ?2",
                    (key(job.id.0), encode(job)?),
                ),
                Some(ended) => {
                    self.run("DELETE FROM jobs WHERE id = ?", [key(job.id.0)])?;
                    self.run("INSERT INTO ended_jobs VALUES (?, ?, ?)", (key(job.id.0), ended.0, encode(job)?))
                }
            },
            Change::Payload(job, payload) => self.payload(*job, payload),
            Change::Run(run) => self.run(
                "INSERT OR REPLACE INTO runs VALUES (?, ?, ?)",
                (key(run.attempt.job.0), run.attempt.task, encode(run)?),
            ),
            Change::RunEnded(job, task) => self.run("DELETE FROM runs WHERE job = ? AND task = ?", (key(job.0), task)),
            Change::Account(record) => self.run(
                "INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?)",
                (key(record.step.attempt.job.0), &*record.name, &*record.user, record.started.0, encode(record)?),
            ),
            Change::Event(event) => {
                self.run("INSERT INTO events VALUES (NULL, ?, ?)", (key(event.job.0), encode(event)?))
            }
            Change::Config(change) => self.config(change),
            Change::Host(name, Some(host)) => {
                self.run("INSERT OR REPLACE INTO hosts VALUES (?, ?)", (&**name, encode(host)?))
            }
            Change::Host(name, None) => self.run("DELETE FROM hosts WHERE name = ?", [&**name]),
            Change::Reservation(id, Some(booked)) => {
                self.run("INSERT OR REPLACE INTO reservations VALUES (?, ?)", (key(id.0), encode(booked)?))
            }
            Change::Reservation(id, None) => self.run("DELETE FROM reservations WHERE id = ?", [key(id.0)]),
            Change::Counters(counters) => self.singleton("counters", counters),
            Change::ShareUsage(usage) => self.singleton("share usage", usage),
            Change::Receipt(receipt) => {
                if receipt.job.0.is_multiple_of(RECEIPT_SWEEP) {
                    let first_kept = "SELECT job FROM receipts WHERE time >= ? ORDER BY job LIMIT 1";
                    self.run(
                        &format!("DELETE FROM receipts WHERE job < ({first_kept})"),
                        [(receipt.time - Receipt::KEPT).0],
                    )?;
                }
                self.run(
                    "INSERT INTO receipts VALUES (?, ?, ?)",
                    (key(receipt.job.0), receipt.time.0, encode(receipt)?),
                )
            }
        }
    }

    fn singleton(&self, name: &str, record: &impl Serialize) -> Result<()> {
        self.run("INSERT OR REPLACE INTO singletons VALUES (?, ?)", (name, encode(record)?))
    }

    fn payload(&self, job: JobId, payload: &Payload) -> Result<()> {
        let (environment, script) = (self.blob(&payload.environment)?, self.blob(&payload.script)?);
        let row = (key(job.0), encode(&payload.command)?, environment.as_ref(), script.as_ref());
        self.run("INSERT OR REPLACE INTO payloads VALUES (?, ?, ?, ?)", row)
    }

    fn blob(&self, record: &impl Serialize) -> Result<ring::digest::Digest> {
        let bytes = encode(record)?;
        let hash = ring::digest::digest(&ring::digest::SHA256, &bytes);
        self.run("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (hash.as_ref(), bytes))?;
        Ok(hash)
    }

    fn config(&self, change: &ConfigChange) -> Result<()> {
        for object in &change.objects {
            let (kind, name) = (object.key.kind.noun(), &*object.key.name);
            match &object.after {
                Some(after) => {
                    self.run("INSERT OR REPLACE INTO config VALUES (?, ?, ?)", (kind, name, encode(after)?))?
                }
                None => self.run("DELETE FROM config WHERE kind = ? AND name = ?", (kind, name))?,
            }
        }
        self.run("INSERT INTO config_log VALUES (?, ?)", (key(change.version), encode(change)?))
    }
}
