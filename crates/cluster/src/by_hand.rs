//! Starting a task out of turn. The log keeps who did it, and whether by force.

use model::api::{Caller, Refusal};
use model::job::{Allocation, EventKind};
use model::{JobId, Name, TaskId, TaskRange};
use scheduler::Claim;

use crate::{Cluster, invalid};

impl Cluster {
    pub(crate) fn start_by_hand(
        &mut self,
        caller: &Caller,
        (id, task): (JobId, Option<TaskId>),
        hosts: &[Name],
        force: bool,
    ) -> Result<Allocation, Refusal> {
        self.require_operator(caller, "start a job out of turn")?;
        if let Some(host) = hosts.iter().find(|host| !self.scheduler.matches_any_host(host)) {
            return Err(Refusal::unknown("host", host, self.config.exec_hosts.keys().map(Name::as_str)));
        }
        let job = self.jobs.require(id)?;
        let Some(task) = task.or(job.waiting.first()).filter(|&task| job.waiting.contains(task)) else {
            return invalid(format!("job {id} does not wait"));
        };
        if !force && (!job.ready().contains(task) || job.spec.start_after.is_some_and(|time| time > self.now)) {
            return invalid(format!("job {id} is held, or waits for a time or another job"));
        }
        let claim = Claim::new(job.owner.clone(), job.resources_of(task).clone());
        let placement =
            self.scheduler.place_by_hand((id, task), &claim, hosts, force).map_err(|fit| match fit.allocation {
                Some(_) => Refusal::Invalid(format!("job {id} does not fit on {}", hosts.join(", "))),
                None => Refusal::NoSuitableQueue(fit),
            })?;
        let allocation = placement.allocation.clone();
        let event =
            EventKind::StartedByHand { hosts: allocation.hosts().into_iter().cloned().collect(), forced: force };
        self.log(id, TaskRange::single(task).into(), Some(&caller.signature()), event);
        if let Some(job) = self.jobs.edit(id) {
            job.errors.remove(&task);
        }
        self.start(placement);
        Ok(allocation)
    }
}
