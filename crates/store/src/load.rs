//! Rows into a snapshot. What stands in for a damaged record lets nobody in, and starts nothing.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashSet;
use model::change::{Change, ConfigChange, Sequences, Snapshot};
use model::config::{ALL_HOSTS, Object};
use model::job::{Job, JobPatch, Run};
use model::{JobId, Name, ReservationId, Timestamp};
use serde::de::DeserializeOwned;

use crate::connection::Store;
use crate::error::{Error, Result};
use crate::parallel::{Decoded, Key};
use crate::record;
use crate::write::{ROLE_UIDS, SEQUENCE, SEQUENCES, SHARE_USAGE, Writer};

impl Writer {
    /// Like [`Store::load`], and takes the damaged runs out of the store.
    pub fn load(&mut self) -> Result<Snapshot> {
        let mut repairs = Vec::new();
        let snapshot = self.store.load_noting(&mut repairs)?;
        if !repairs.is_empty() {
            self.commit(&repairs)?;
        }
        Ok(snapshot)
    }
}

impl Store {
    pub fn load(&self) -> Result<Snapshot> {
        self.load_noting(&mut Vec::new())
    }

    fn load_noting(&self, repairs: &mut Vec<Change>) -> Result<Snapshot> {
        let resource_specs = Copies::default();
        let Decoded { records: mut jobs, damaged: mut damaged_jobs } = self.load_jobs(&resource_specs)?;
        self.apply_patches(&mut jobs, &mut damaged_jobs)?;
        let Decoded { records: runs, damaged: damaged_runs } = self.load_runs(&resource_specs)?;
        for ((id, _), problem) in damaged_jobs {
            let why = self.damage.note(format_args!("job {id}"), problem);
            // Its running tasks go on. One more waits, so that no successor takes the job for a success.
            let last_running = runs.iter().filter(|run| run.attempt.job == id).map(|run| run.attempt.task).max();
            let task = last_running.unwrap_or(0).saturating_add(1);
            let mut job = Job::stand_in(id, "damaged", Timestamp::from(std::time::SystemTime::now()));
            job.add_waiting_task(task);
            job.errors.insert(task, format!("{why}; delete the job"));
            jobs.push(Arc::new(job));
        }
        jobs.sort_by_key(|job| job.id);
        for ((id, task), problem) in damaged_runs {
            let why = self.damage.note(format_args!("the run of job {id}, task {task}"), problem);
            repairs.push(Change::RunEnded(id, task));
            if let Ok(at) = jobs.binary_search_by_key(&id, |job| job.id) {
                let job = Arc::make_mut(&mut jobs[at]);
                job.add_waiting_task(task);
                job.errors.insert(task, format!("{why}; the task had started, and is ended"));
                repairs.push(Change::Job(jobs[at].clone()));
            }
        }
        Ok(Snapshot {
            sequences: self.sequences()?,
            share_usage: self.intact("the share tree's usage", self.singleton(SHARE_USAGE))?.unwrap_or_default(),
            objects: self.load_objects()?,
            role_uids: self
                .intact("the uids of managers and operators", self.singleton(ROLE_UIDS))?
                .unwrap_or_default(),
            hosts: self.by_name("host", "SELECT name, record FROM hosts", Default::default())?,
            credentials: self.credentials()?,
            tokens: self.all_intact("token", "SELECT record, hash FROM tokens", &[])?,
            reservations: self.all_intact("reservation", "SELECT record, id FROM reservations ORDER BY id", &[])?,
            submit_records: self.all_intact(
                "the receipt for job",
                "SELECT record, job FROM receipts ORDER BY job",
                &[],
            )?,
            jobs,
            runs,
        })
    }

    fn load_jobs(&self, resource_specs: &Copies<model::job::ResourceSpec>) -> Result<Decoded<Job>> {
        let owners = Copies::default();
        self.decode_in_parallel("SELECT record, job, CAST(0 AS BIGINT) FROM jobs ORDER BY job", |chunk| {
            let mut share_resources = resource_specs.sharer();
            let mut share_owner = owners.sharer();
            let mut read = |(id, _): Key, stored| {
                let mut job: Job = record::decode(stored)?;
                // In a record without a checksum, a field whose name is damaged takes its default.
                if job.id != id || job.spec.tasks().step == 0 {
                    return Err(Error::Damaged("its id or its range is wrong".into()));
                }
                job.spec.resources = share_resources(job.spec.resources);
                job.owner = share_owner(job.owner);
                Ok(job)
            };
            chunk.rows().map(|(key, stored)| (key, read(key, stored))).collect()
        })
    }

    /// A job with a damaged patch is damaged, since a task that has ended might run again.
    fn apply_patches(&self, jobs: &mut Vec<Arc<Job>>, damaged: &mut Vec<(Key, String)>) -> Result<()> {
        self.database.query("SELECT job, record FROM job_patches ORDER BY job, kind, part", &[], &mut |row| {
            let id = JobId(row.number(0)?);
            let Ok(at) = jobs.binary_search_by_key(&id, |job| job.id) else { return Ok(()) };
            match row.record::<JobPatch>(1) {
                Ok(patch) => patch.apply_to(Arc::make_mut(&mut jobs[at])),
                Err(error) => {
                    jobs.remove(at);
                    damaged.push(((id, 0), error.to_string()));
                }
            }
            Ok(())
        })
    }

    fn load_runs(&self, resource_specs: &Copies<model::job::ResourceSpec>) -> Result<Decoded<Run>> {
        self.decode_in_parallel("SELECT record, job, task FROM runs ORDER BY job, task", |chunk| {
            let mut share_resources = resource_specs.sharer();
            let mut read = |key: Key, stored| {
                let run: Run = record::decode(stored)?;
                if (run.attempt.job, run.attempt.task) != key || run.allocation.parts.is_empty() {
                    return Err(Error::Damaged("its id or its place is wrong".into()));
                }
                Ok(Run { resources: share_resources(run.resources), ..run })
            };
            chunk.rows().map(|(key, stored)| (key, read(key, stored))).collect()
        })
    }

    /// No object can be left out, since it may be the one that bars a user. A damaged one is taken from the log.
    fn load_objects(&self) -> Result<Vec<Object>> {
        let rows = self.rows("SELECT kind, name, record FROM config", &[], |row| {
            Ok((row.text(0)?.into_owned(), row.text(1)?.into_owned(), row.record(2)))
        })?;
        let mut objects = Vec::new();
        for (kind, name, read) in rows {
            objects.push(match self.named(format_args!("{kind} {name}"), read) {
                Ok(object) => object,
                Err(error) => self.logged_object(&kind, &name)?.ok_or(error)?,
            });
        }
        let enrolled =
            self.rows("SELECT name FROM enrolled ORDER BY version, name", &[], |row| Ok(Name::from(row.text(0)?)))?;
        for object in &mut objects {
            if let Object::HostGroup(group) = object
                && group.group_name == ALL_HOSTS
            {
                group.add_in_order(&enrolled);
            }
        }
        Ok(objects)
    }

    fn logged_object(&self, kind: &str, name: &str) -> Result<Option<Object>> {
        let mut latest = None;
        self.database.query("SELECT record FROM config_log ORDER BY version", &[], &mut |row| {
            // A change that cannot be read may be the object's last.
            let Ok(change) = row.record::<ConfigChange>(0) else {
                latest = None;
                return Ok(());
            };
            for object in change.objects {
                if object.key.kind.stored_name() == kind && object.key.name == name {
                    latest = object.after;
                }
            }
            Ok(())
        })?;
        Ok(latest)
    }

    pub(crate) fn sequences(&self) -> Result<Sequences> {
        if let Some(sequences) = self.intact("the last ids", self.singleton(SEQUENCES))? {
            return Ok(sequences);
        }
        Ok(Sequences {
            last_job: JobId(self.highest("job", &["jobs", "ended_jobs", "records"])?),
            last_reservation: ReservationId(self.highest("id", &["reservations"])? as _),
            config_version: self.highest("version", &["config_log"])?,
            ..Sequences::default()
        })
    }

    pub(crate) fn sequence(&self) -> Result<u64> {
        match self.intact("the last record's number", self.singleton(SEQUENCE))? {
            Some(sequence) => Ok(sequence),
            None => self.highest("seq", &["records", "events", "milestones"]),
        }
    }

    pub(crate) fn highest(&self, column: &str, tables: &[&str]) -> Result<u64> {
        let mut found = Vec::new();
        for table in tables {
            found.extend(
                self.rows(&format!("SELECT coalesce(max({column}), 0) FROM {table}"), &[], |row| row.number(0))?,
            );
        }
        Ok(found.into_iter().max().unwrap_or(0))
    }

    pub(crate) fn by_name<T: DeserializeOwned + Clone>(
        &self,
        noun: &str,
        sql: &str,
        stand_in: T,
    ) -> Result<BTreeMap<Name, T>> {
        let rows = self.rows(sql, &[], |row| {
            let name = Name::from(row.text(0)?);
            let record = self.intact(format_args!("{noun} {name}"), row.record(1))?;
            Ok((name, record.unwrap_or_else(|| stand_in.clone())))
        })?;
        Ok(rows.into_iter().collect())
    }
}

/// One copy of equal values. They are shared as the rows come, since memory that a million copies have once taken is
/// never all given back.
#[derive(Default)]
struct Copies<T>(Mutex<HashSet<Arc<T>>>);

/// Where there are more different values than this, few are equal, and remembering them all would only cost time.
const MAX_REMEMBERED: usize = 16_384;

impl<T: Eq + Hash> Copies<T> {
    /// For one chunk. It takes the lock only for a value that is new to it.
    fn sharer(&self) -> impl FnMut(Arc<T>) -> Arc<T> {
        let mut own = HashSet::<Arc<T>>::default();
        move |value| {
            if let Some(known) = own.get(&value) {
                return known.clone();
            }
            let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let first = all.get(&value).cloned().unwrap_or(value);
            if all.len() >= MAX_REMEMBERED {
                all.clear();
            }
            all.insert(first.clone());
            own.insert(first.clone());
            first
        }
    }
}
