//! Beginning to watch jobs.

use std::collections::BTreeSet;

use model::JobId;
use model::api::{Notice, Reply};

use crate::boundary::ClientId;
use crate::cluster::Cluster;

impl Cluster {
    pub(crate) fn watch(&mut self, client: ClientId, jobs: Vec<JobId>) -> Reply {
        let mut gone = Vec::new();
        let mut errors = Vec::new();
        for id in BTreeSet::from_iter(jobs) {
            let Some(job) = self.jobs.get(id) else {
                gone.push(id);
                continue;
            };
            for (&task, message) in job.errors.iter() {
                errors.push(Notice::Error { job: id, task, message: message.clone() });
            }
            self.watchers.watch_job(client, id);
        }
        Reply::Watch { gone, errors }
    }
}
