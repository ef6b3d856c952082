//! Who may do what. The rights of managers and operators hold only on administrative hosts.

use model::api::{Caller, Refusal};
use model::job::Job;

use crate::{Cluster, Reader};

impl Cluster {
    fn is_on_admin_host(&self, caller: &Caller) -> bool {
        self.config.admin_hosts.contains(&caller.host)
    }

    pub(crate) fn is_manager(&self, caller: &Caller) -> bool {
        self.is_on_admin_host(caller) && self.config.is_manager(&caller.owner)
    }

    pub(crate) fn is_operator(&self, caller: &Caller) -> bool {
        self.is_on_admin_host(caller) && self.config.is_operator(&caller.owner)
    }

    pub(crate) fn reader(&self, caller: &Caller) -> Reader {
        if self.is_manager(caller) {
            Reader::Manager
        } else if self.require_trusted_host(caller).is_ok() {
            Reader::User(caller.owner.clone())
        } else {
            Reader::Stranger
        }
    }

    /// A host that runs a job has been sent its payload anyway.
    pub(crate) fn may_read(&self, caller: &Caller, job: &Job) -> bool {
        let runs_there = || self.runs_of(job.id).any(|run| run.allocation.slots_on(&caller.host) > 0);
        self.reader(caller).may_read(job) || job.owner.is_same_account(&caller.owner) && runs_there()
    }

    /// `action` completes "must be a manager to".
    pub(crate) fn require_manager(&self, caller: &Caller, action: &str) -> Result<(), Refusal> {
        self.require_role(caller, self.config.is_manager(&caller.owner), "a manager", action)
    }

    pub(crate) fn require_operator(&self, caller: &Caller, action: &str) -> Result<(), Refusal> {
        self.require_role(caller, self.config.is_operator(&caller.owner), "an operator or a manager", action)
    }

    fn require_role(&self, caller: &Caller, has_role: bool, role: &str, action: &str) -> Result<(), Refusal> {
        if !has_role {
            let mut why = format!("denied: \"{}\" must be {role} to {action}", caller.owner.user);
            if let Some(namesake) = self.config.role_of_namesake(&caller.owner) {
                why = format!("{why}; {namesake}");
            }
            return Err(Refusal::Denied(why));
        }
        self.require_admin_host(caller)
    }

    pub(crate) fn require_admin_host(&self, caller: &Caller) -> Result<(), Refusal> {
        let host = &caller.host;
        if self.is_on_admin_host(caller) {
            Ok(())
        } else {
            Err(Refusal::Denied(format!("denied: host \"{host}\" is no admin host (qconf -ah {host})")))
        }
    }

    /// Root on a host that is not administrative could be anybody, so root's jobs do not come from there.
    pub(crate) fn require_submit_host(&self, caller: &Caller) -> Result<(), Refusal> {
        let host = &caller.host;
        if !self.config.submit_hosts.contains(host) {
            return Err(Refusal::Denied(format!("denied: host \"{host}\" is no submit host (qconf -as {host})")));
        }
        if caller.owner.uid == 0 || caller.owner.user == "root" { self.require_admin_host(caller) } else { Ok(()) }
    }

    pub(crate) fn require_control(&self, caller: &Caller, job: &Job) -> Result<(), Refusal> {
        if !job.owner.is_same_account(&caller.owner) {
            let owner = job.owner.name_for(&caller.owner);
            return self.require_operator(caller, &format!("change job {}, which belongs to {owner}", job.id));
        }
        self.require_trusted_host(caller)
    }

    /// Owning something counts only on a host whose root may act as any user.
    pub(crate) fn require_trusted_host(&self, caller: &Caller) -> Result<(), Refusal> {
        if self.is_on_admin_host(caller) { Ok(()) } else { self.require_submit_host(caller) }
    }
}
