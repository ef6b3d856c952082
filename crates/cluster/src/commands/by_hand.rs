//! Starting a task out of turn. The log keeps who did it, and whether by force.

use model::api::{Caller, Refusal};
use model::job::{Allocation, EventKind};
use model::{JobId, Name, TaskId, TaskRange};

use crate::admission::checks::invalid;
use crate::cluster::Cluster;

impl Cluster {
    /// With no `task`, the job's first waiting one.
    pub(crate) fn start_by_hand(
        &mut self,
        caller: &Caller,
        id: JobId,
        task: Option<TaskId>,
        hosts: &[Name],
        force: bool,
    ) -> Result<Allocation, Refusal> {
        self.rights(caller).require_operator("start a job out of turn")?;
        if let Some(host) = hosts.iter().find(|host| !self.scheduler.matches_any_host(host)) {
            return Err(self.unknown_host("host", host));
        }
        let job = self.jobs.require(id)?;
        let Some(task) = task.or(job.waiting.first()).filter(|&task| job.waiting.contains(task)) else {
            return invalid(format!("job {id} does not wait"));
        };
        if !force && (!job.ready().contains(task) || job.spec.start_after.is_some_and(|time| time > self.now)) {
            return invalid(format!("job {id} is held, or waits for a time or another job"));
        }
        let key = self.class_key_for(job, job.resources_of(task));
        let placement = match self.scheduler.place_by_hand((id, task), &key, hosts, force) {
            Ok(placement) => placement,
            Err(fit) if fit.allocation.is_some() => {
                return invalid(format!("job {id} does not fit on {}", hosts.join(", ")));
            }
            Err(fit) => return Err(Refusal::NoSuitableQueue(fit)),
        };

        let allocation = placement.allocation.clone();
        let event =
            EventKind::StartedByHand { hosts: allocation.hosts().into_iter().cloned().collect(), forced: force };
        self.log(id, TaskRange::single(task).into(), Some(&caller.signature()), event);
        if let Some(job) = self.jobs.edit(id) {
            job.errors.remove(&task);
        }
        self.start(placement);
        // Force may have put it into a suspended queue.
        for host in allocation.hosts() {
            self.follow_queue_states_on(host);
        }
        Ok(allocation)
    }
}
