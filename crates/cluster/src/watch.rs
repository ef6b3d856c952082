//! Clients that wait. They are told; they never have to ask.

use std::collections::{BTreeMap, BTreeSet};

use model::api::{Notice, Reply, Response};
use model::{JobId, StepId};

use crate::{ClientId, Cluster, Effect};

#[derive(Default)]
pub(crate) struct Watchers {
    by_job: BTreeMap<JobId, BTreeSet<ClientId>>,
    by_client: BTreeSet<(ClientId, JobId)>,
    /// An entry goes when its step ends. A notice to a client that has left is dropped by the shell.
    by_step: BTreeMap<StepId, ClientId>,
}

impl Watchers {
    pub fn add(&mut self, client: ClientId, job: JobId) {
        self.by_job.entry(job).or_default().insert(client);
        self.by_client.insert((client, job));
    }

    pub fn add_step(&mut self, client: ClientId, step: StepId) {
        self.by_step.insert(step, client);
    }

    pub fn forget(&mut self, client: ClientId) {
        let watched: Vec<_> = self.by_client.range((client, JobId(0))..=(client, JobId(u64::MAX))).copied().collect();
        for entry in watched {
            self.by_client.remove(&entry);
            self.by_job.get_mut(&entry.1).map(|clients| clients.remove(&client));
        }
    }

    pub fn forget_job(&mut self, job: JobId) {
        for client in self.by_job.remove(&job).into_iter().flatten() {
            self.by_client.remove(&(client, job));
        }
    }
}

impl Cluster {
    /// Whether a client waits for this job, and the end of one task is all that it waits for.
    pub fn is_awaited(&self, job: JobId) -> bool {
        self.watchers.by_job.contains_key(&job) && self.jobs.get(job).is_some_and(|job| job.spec.array.is_none())
    }

    pub(crate) fn watch(&mut self, client: ClientId, jobs: Vec<JobId>) -> Reply {
        let (mut gone, mut errors) = (Vec::new(), Vec::new());
        for id in BTreeSet::from_iter(jobs) {
            let Some(job) = self.jobs.get(id) else {
                gone.push(id);
                continue;
            };
            errors.extend(job.errors.iter().map(|(&task, message)| Notice::Error {
                job: id,
                task,
                message: message.clone(),
            }));
            self.watchers.add(client, id);
        }
        Reply::Watch { gone, errors }
    }

    pub(crate) fn notify(&mut self, job: JobId, notice: impl FnOnce() -> Notice) {
        if let Some(clients) = self.watchers.by_job.get(&job) {
            let notice = notice();
            self.batch
                .effects
                .extend(clients.iter().map(|&client| Effect::Respond(client, Response::Notice(notice.clone()))));
        }
    }

    pub(crate) fn notify_step(&mut self, step: StepId, notice: Notice) {
        if let Some(client) = self.watchers.by_step.remove(&step) {
            self.effect(Effect::Respond(client, Response::Notice(notice)));
        }
    }
}
