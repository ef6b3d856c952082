//! Who may do what. The rights of managers and operators hold only on administrative hosts.

use model::api::{Advice, Caller, Refusal};
use model::config::Config;
use model::job::{HoldKinds, Job};

use crate::boundary::Reader;

/// The rights of one caller.
#[derive(Clone, Copy)]
pub struct Rights<'a> {
    pub config: &'a Config,
    pub caller: &'a Caller,
}

impl Rights<'_> {
    pub fn is_on_admin_host(self) -> bool {
        self.config.admin_hosts.contains(&self.caller.host)
    }

    pub fn is_manager(self) -> bool {
        self.is_on_admin_host() && self.config.is_manager(&self.caller.owner)
    }

    pub fn is_operator(self) -> bool {
        self.is_on_admin_host() && self.config.is_operator(&self.caller.owner)
    }

    /// Whether a userset lists them, or they are a manager.
    pub fn is_manager_or_in(self, userset: &str) -> bool {
        let owner = &self.caller.owner;
        self.config.userset_has(userset, &owner.user, &owner.group) || self.is_manager()
    }

    pub fn reader(self) -> Reader {
        if self.is_manager() {
            Reader::Manager
        } else if self.require_trusted_host().is_ok() {
            Reader::User(self.caller.owner.clone())
        } else {
            Reader::Stranger
        }
    }

    /// `action` completes "must be a manager to".
    pub fn require_manager(self, action: &str) -> Result<(), Refusal> {
        self.require_role(self.config.is_manager(&self.caller.owner), "a manager", action)
    }

    pub fn require_operator(self, action: &str) -> Result<(), Refusal> {
        self.require_role(self.config.is_operator(&self.caller.owner), "an operator or a manager", action)
    }

    fn require_role(self, has_role: bool, role: &str, action: &str) -> Result<(), Refusal> {
        if !has_role {
            let mut why = format!("denied: \"{}\" must be {role} to {action}", self.caller.owner.user);
            if let Some(namesake) = self.config.role_of_namesake(&self.caller.owner) {
                why = format!("{why}; {namesake}");
            }
            return Err(Refusal::Denied(why));
        }
        self.require_admin_host()
    }

    fn require_admin_host(self) -> Result<(), Refusal> {
        if self.is_on_admin_host() {
            return Ok(());
        }
        let host = &self.caller.host;
        let refusal = Refusal::Denied(format!("denied: host \"{host}\" is no admin host"));
        Err(refusal.with_advice(Advice::AddAdminHost(host.clone())))
    }

    /// Root on a host that is not administrative could be anybody, so root's jobs do not come from there.
    pub fn require_submit_host(self) -> Result<(), Refusal> {
        let Caller { owner, host } = self.caller;
        if !self.config.submit_hosts.contains(host) {
            let refusal = Refusal::Denied(format!("denied: host \"{host}\" is no submit host"));
            return Err(refusal.with_advice(Advice::AddSubmitHost(host.clone())));
        }
        if owner.uid == 0 || owner.user == "root" { self.require_admin_host() } else { Ok(()) }
    }

    /// Owning something counts only on a host whose root may act as any user.
    pub fn require_trusted_host(self) -> Result<(), Refusal> {
        if self.is_on_admin_host() { Ok(()) } else { self.require_submit_host() }
    }

    pub fn require_control_of(self, job: &Job) -> Result<(), Refusal> {
        if !job.owner.is_same_account(&self.caller.owner) {
            let owner = job.owner.name_for(&self.caller.owner);
            return self.require_operator(&format!("change job {}, which belongs to {owner}", job.id));
        }
        self.require_trusted_host()
    }

    /// For setting or releasing holds of these kinds, on a job that they control.
    pub fn require_holds(self, kinds: HoldKinds) -> Result<(), Refusal> {
        if kinds.system {
            self.require_manager("set or release a system hold")
        } else if kinds.operator {
            self.require_operator("set or release an operator hold")
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use model::job::Owner;

    use super::*;

    fn caller(user: &str, uid: u32, host: &str) -> Caller {
        Caller { owner: Owner { user: user.into(), uid, group: "staff".into(), gid: 50 }, host: host.into() }
    }

    #[test]
    fn root_is_a_manager_only_on_an_admin_host_and_submits_only_from_one() {
        let mut config = Config::new_cell("head", "root");
        config.submit_hosts.insert("login".into());
        assert!(Rights { config: &config, caller: &caller("root", 0, "head") }.is_manager());

        let root = caller("root", 0, "login");
        let rights = Rights { config: &config, caller: &root };
        assert!(!rights.is_manager() && matches!(rights.reader(), Reader::Stranger));
        let refused = rights.require_submit_host();
        assert!(matches!(refused, Err(Refusal::Advised { advice: Advice::AddAdminHost(_), .. })), "{refused:?}");
        assert_eq!(Rights { config: &config, caller: &caller("alice", 1000, "login") }.require_submit_host(), Ok(()));
    }
}
