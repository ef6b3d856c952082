//! Questions about jobs that are not submitted, and slots that are not used.

use std::sync::Arc;

use model::api::{Caller, Refusal};
use model::job::{JobSpec, Owner, ResourceSpec};
use model::reason::{BackfillWindow, Fit, IdleSlots};
use scheduler::ClassKey;

use crate::cluster::Cluster;

impl Cluster {
    /// Whether a job would fit: now, or on an `idle` cluster.
    pub(crate) fn verify(&mut self, caller: &Caller, mut spec: JobSpec, idle: bool) -> Result<Fit, Refusal> {
        self.admit(caller, &caller.owner, &mut spec, None, 1)?;
        self.update_ready_tasks();
        let key =
            ClassKey::new(self.jobs.intern_owner(&caller.owner), self.requests.get(&self.config, &spec.resources));
        Ok(self.scheduler.verify(&key, idle))
    }

    pub(crate) fn backfill_windows(
        &mut self,
        owner: Owner,
        mut resources: Arc<ResourceSpec>,
    ) -> Result<Vec<BackfillWindow>, Refusal> {
        self.admit_resources(Arc::make_mut(&mut resources))?;
        self.update_ready_tasks();
        let key = ClassKey::new(Arc::new(owner), self.requests.get(&self.config, &resources));
        Ok(self.scheduler.backfill_windows(&key))
    }

    pub(crate) fn idle_slots_of(&mut self, host: &str) -> Result<Vec<IdleSlots>, Refusal> {
        self.update_ready_tasks();
        self.scheduler.idle_slots_of(host).ok_or_else(|| self.unknown_host("execution host", host))
    }
}
