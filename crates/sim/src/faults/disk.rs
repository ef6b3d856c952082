//! A store in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::accounting::Record;
use model::change::{Change, Snapshot};
use model::config::{Config, Object, ObjectKey};
use model::job::{Job, Run};
use model::{JobId, TaskId};

#[derive(Default)]
pub struct Disk {
    /// Of the only master that may commit.
    pub epoch: u64,
    rest: Snapshot,
    objects: BTreeMap<ObjectKey, Object>,
    pub jobs: BTreeMap<JobId, Arc<Job>>,
    pub ended: Vec<Arc<Job>>,
    pub runs: BTreeMap<(JobId, TaskId), Arc<Run>>,
    pub records: Vec<Arc<Record>>,
}

impl Disk {
    pub fn new(config: &Config) -> Self {
        Self { objects: config.objects().map(|object| (object.key(), object)).collect(), ..Self::default() }
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            objects: self.objects.values().cloned().collect(),
            jobs: self.jobs.values().cloned().collect(),
            runs: self.runs.values().cloned().collect(),
            ..self.rest.clone()
        }
    }

    pub fn commit(&mut self, changes: Vec<Change>) {
        for change in changes {
            match change {
                Change::Job(job) if job.ended.is_some() => {
                    self.jobs.remove(&job.id);
                    self.ended.push(job);
                }
                Change::Job(job) => drop(self.jobs.insert(job.id, job)),
                Change::Run(run) => drop(self.runs.insert((run.attempt.job, run.attempt.task), run)),
                Change::RunEnded(job, task) => drop(self.runs.remove(&(job, task))),
                Change::Account(record) => self.records.push(record),
                Change::Config(change) => {
                    for object in &change.objects {
                        self.objects.remove(&object.key);
                        self.objects.extend(object.after.clone().map(|after| (object.key.clone(), after)));
                    }
                }
                Change::Host(name, record) => {
                    self.rest.hosts.remove(&name);
                    self.rest.hosts.extend(record.map(|record| (name, record)));
                }
                Change::RoleUids(uids) => self.rest.role_uids = uids,
                Change::Sequences(sequences) => self.rest.sequences = sequences,
                Change::SubmitRecord(submit_record) => self.rest.submit_records.push(submit_record),
                Change::Payload(..)
                | Change::Credential(..)
                | Change::Series(..)
                | Change::Token(..)
                | Change::Event(_)
                | Change::Reservation(..)
                | Change::ShareUsage(_) => {}
            }
        }
    }
}
