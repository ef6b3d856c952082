//! Retiring a host that is gone for good: its tasks, its reservations, its place in the configuration and its key.

use model::accounting::Failure;
use model::api::{Caller, Refusal, Retirement};
use model::config::{Config, Edit, Kind, Object, ObjectKey};
use model::credential::Credential;
use model::{Name, ReservationId};

use crate::{Cluster, invalid};

impl Cluster {
    pub(crate) fn retire(&mut self, caller: &Caller, host: &Name, force: bool) -> Result<Retirement, Refusal> {
        self.require_manager(caller, "retire a host")?;
        let host = &self.host_named(host)?;
        self.require_known_host(host)?;
        self.require_replaceable(host)?;
        if self.is_connected(host) && !force {
            return invalid(format!("{host} is alive; stop its execd, or force it, which kills its jobs"));
        }
        let edits = edits_without(&self.config, host);
        // Tried first, so that a refusal comes before any job is touched.
        let changes = self.config.edited(edits.clone()).map_err(Refusal::Config)?.changes;
        let (removed, edited) = changes.into_iter().partition(|change| change.after.is_none());
        let keys = |changes: Vec<model::change::ObjectChange>| changes.into_iter().map(|change| change.key).collect();
        let mut done = Retirement { removed: keys(removed), edited: keys(edited), ..Retirement::default() };

        let why = format!("{} has retired {host}", caller.signature());
        for (id, task) in self.scheduler.tasks_on(host) {
            self.abandon((id, task), Failure::Lost(why.clone()));
            let Some(job) = self.jobs.get(id) else { continue };
            let fate = if job.waiting.contains(task) { &mut done.requeued } else { &mut done.lost };
            fate.push((id, job.spec.array.map(|_| task)));
        }
        let booked = self.reservations.values().filter(|known| known.allocation.slots_on(host) > 0);
        done.reservations = booked.map(|known| known.id).collect::<Vec<ReservationId>>();
        done.reservations.iter().for_each(|&id| self.end_reservation(id, why.as_str().into()));
        self.edit_config(edits, caller.signature())?;
        self.replace_credential(host, Some(Credential::Revoked));
        Ok(done)
    }
}

/// Quota rules keep its name: taking the last host out of a rule's list would make the rule apply to all.
fn edits_without(config: &Config, host: &Name) -> Vec<Edit> {
    let groups = config.host_groups.values().filter(|group| group.hostlist.contains(host)).cloned().map(|mut group| {
        group.hostlist.retain(|member| member != host);
        Object::HostGroup(group)
    });
    let queues = config.queues.values().cloned().map(|mut queue| {
        queue.hostlist.retain(|member| member != host);
        let record: &mut dyn model::config::Record = &mut queue;
        record.attributes().iter().for_each(|attribute| _ = record.field_mut(attribute).map(|field| field.purge(host)));
        Object::Queue(queue.into())
    });
    let own = [Kind::HostConfig, Kind::ExecHost, Kind::SubmitHost, Kind::AdminHost];
    let own = own.into_iter().filter(|&kind| config.has(kind, host)).map(|kind| ObjectKey::new(kind, host.clone()));
    groups.chain(queues).map(Edit::Replace).chain(own.map(Edit::Remove)).collect()
}
