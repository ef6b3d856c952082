//! Clients that wait for jobs or steps. They are told; they never have to ask.

use std::collections::{BTreeMap, BTreeSet};

use model::api::{Notice, Response};
use model::{JobId, StepId};

use crate::boundary::{Batch, ClientId, Effect};

#[derive(Default)]
pub struct Watchers {
    by_job: BTreeMap<JobId, BTreeSet<ClientId>>,
    by_client: BTreeSet<(ClientId, JobId)>,
    /// An entry goes when its step ends. A notice to a client that has left is dropped by the master.
    by_step: BTreeMap<StepId, ClientId>,
}

impl Watchers {
    pub fn watch_job(&mut self, client: ClientId, job: JobId) {
        self.by_job.entry(job).or_default().insert(client);
        self.by_client.insert((client, job));
    }

    pub fn watch_step(&mut self, client: ClientId, step: StepId) {
        self.by_step.insert(step, client);
    }

    pub fn is_watched(&self, job: JobId) -> bool {
        self.by_job.contains_key(&job)
    }

    /// `notice` is called only if someone watches.
    pub fn notify(&self, job: JobId, batch: &mut Batch, notice: impl FnOnce() -> Notice) {
        let Some(clients) = self.by_job.get(&job) else { return };
        let notice = notice();
        for &client in clients {
            batch.effect(Effect::Respond(client, Response::Notice(notice.clone())));
        }
    }

    /// A step has only one notice.
    pub fn notify_step(&mut self, step: StepId, batch: &mut Batch, notice: Notice) {
        if let Some(client) = self.by_step.remove(&step) {
            batch.effect(Effect::Respond(client, Response::Notice(notice)));
        }
    }

    pub fn forget_client(&mut self, client: ClientId) {
        let watched: Vec<_> = self.by_client.range((client, JobId(0))..=(client, JobId(u64::MAX))).copied().collect();
        for (_, job) in watched {
            self.by_client.remove(&(client, job));
            if let Some(clients) = self.by_job.get_mut(&job) {
                clients.remove(&client);
            }
        }
    }

    pub fn forget_job(&mut self, job: JobId) {
        for client in self.by_job.remove(&job).unwrap_or_default() {
            self.by_client.remove(&(client, job));
        }
    }
}
