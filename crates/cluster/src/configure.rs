//! Changing the configuration. The model checks it as a whole; here are the checks that need the live state.

use std::sync::Arc;

use model::api::{Administration, Caller, Refusal};
use model::change::{Change, ConfigChange, ObjectChange};
use model::config::{Config, ConfigError, Edit, Edited, EnforceUser, Kind, Object, ObjectKey, User, short_host_name};
use model::exec::Order;
use model::job::{Owner, ResourceSpec, Shape};
use model::{Name, QueueInstance, Span};

use crate::{Cluster, Effect, Timer};

/// How often users who were made automatically are looked at for removal.
pub(crate) const USER_SWEEP: Span = Span::from_seconds(600);

/// It leaves room for all the jobs to come, also in the numbers of JSON.
const MAX_FIRST_JOB: u64 = 1 << 48;

impl Cluster {
    pub(crate) fn change_config(
        &mut self,
        caller: &Caller,
        based_on: Option<u64>,
        edits: Vec<Edit>,
        uids: &[(Name, u32)],
    ) -> Result<Vec<String>, Refusal> {
        // Operators label hosts and keep access lists, except those through which someone is a manager.
        let is_for_operators = |key: ObjectKey| {
            key.kind == Kind::HostLabels
                || key.kind == Kind::Userset && !self.config.managers.contains(format!("@{}", key.name).as_str())
        };
        if edits.iter().map(Edit::key).all(is_for_operators) {
            self.require_operator(caller, "change usersets or the labels of hosts")?;
        } else {
            self.require_manager(caller, "change the configuration")?;
        }
        if based_on.is_some_and(|version| version != self.sequences.config_version) {
            return Err(Refusal::Conflict);
        }
        let given_roles: Vec<Name> = self.config.users_given_roles(&edits).into_iter().cloned().collect();
        let warnings = self.edit_config(edits, caller.signature())?;
        for (user, uid) in uids {
            if given_roles.binary_search(user).is_ok() {
                self.bind_roles(user, *uid);
            }
        }
        Ok(warnings)
    }

    /// Makes this uid the only one that has the roles of this name, unless they are bound already.
    pub(crate) fn bind_roles(&mut self, user: &Name, uid: u32) {
        if self.config.has_unbound_role(user) {
            Arc::make_mut(&mut self.config).bind_roles(user, uid);
            self.change(Change::RoleUids(self.config.role_uids.clone()));
        }
    }

    pub(crate) fn edit_config(&mut self, edits: Vec<Edit>, by: Name) -> Result<Vec<String>, Refusal> {
        let Edited { config, changes, warnings } = self.config.edited(edits).map_err(Refusal::Config)?;
        for change in &changes {
            if let Some(problem) = self.live_objection(change, &config) {
                return Err(Refusal::Config(ConfigError { object: change.key.clone(), field: None, problem }));
            }
        }
        if let Some(change) =
            changes.iter().find(|change| [Kind::Queue, Kind::HostGroup, Kind::Pe].contains(&change.key.kind))
            && let Some(problem) = self.reservation_objection(&config)
        {
            return Err(Refusal::Config(ConfigError { object: change.key.clone(), field: None, problem }));
        }
        if !changes.is_empty() {
            self.adopt(config, changes, by);
        }
        Ok(warnings)
    }

    fn live_objection(&mut self, change: &ObjectChange, config: &Config) -> Option<String> {
        let name = &change.key.name;
        if let Some(Object::Complex(complex)) = &change.after {
            let misfits = |resources: &ResourceSpec| {
                resources
                    .hard
                    .iter()
                    .chain(&resources.soft)
                    .any(|request| request.name == *name && complex.kind.parse(&request.value).is_err())
            };
            return change
                .before
                .as_ref()
                .and_then(|_| self.user_of(misfits))
                .map(|user| format!("the request of {user} does not have the new type"));
        }
        if change.after.is_some() {
            return None;
        }
        let runs_in = |test: &dyn Fn(&model::job::Allocation) -> bool| {
            let job = self
                .runs
                .values()
                .find(|run| test(&run.allocation))
                .map(|run| format!("the running job {}", run.attempt.job));
            job.or_else(|| {
                self.reservations
                    .values()
                    .find(|known| test(&known.allocation))
                    .map(|known| format!("advance reservation {}", known.id))
            })
        };
        let user = match change.key.kind {
            Kind::AdminHost if *name == self.setup.master_host => {
                return Some("the master's host is always an admin host".into());
            }
            Kind::Queue => runs_in(&|allocation| allocation.parts.iter().any(|part| part.instance.queue == *name)),
            Kind::ExecHost => runs_in(&|allocation| allocation.slots_on(name) > 0).or_else(|| {
                let queue =
                    config.queues.values().find(|queue| config.resolve_hosts(&queue.hostlist).contains(name))?;
                Some(format!("the hostlist of queue {}", queue.qname))
            }),
            Kind::Pe => runs_in(&|allocation| allocation.pe.as_ref() == Some(name)).or_else(|| {
                self.user_of(|resources| matches!(&resources.shape, Shape::Parallel { pe, .. } if pe == name))
            }),
            Kind::Complex => self
                .user_of(|resources| resources.hard.iter().chain(&resources.soft).any(|request| request.name == *name)),
            Kind::Project => self.user_of(|resources| resources.project.as_ref() == Some(name)),
            Kind::Checkpoint => self.user_of(|resources| resources.checkpoint.as_ref() == Some(name)),
            _ => None,
        };
        user.map(|user| format!("it is still used by {user}"))
    }

    /// A job or a reservation whose demand passes the test.
    fn user_of(&self, test: impl Fn(&ResourceSpec) -> bool) -> Option<String> {
        let job = self.jobs.iter().find(|job| test(&job.spec.resources)).map(|job| format!("job {}", job.id));
        job.or_else(|| {
            self.reservations
                .values()
                .find(|known| test(&known.spec.resources))
                .map(|known| format!("advance reservation {}", known.id))
        })
    }

    fn adopt(&mut self, config: Config, objects: Vec<ObjectChange>, by: Name) {
        let touches = |kinds: &[Kind]| objects.iter().any(|change| kinds.contains(&change.key.kind));
        let old = std::mem::replace(&mut self.config, Arc::new(config));
        if old.role_uids != self.config.role_uids {
            self.change(Change::RoleUids(self.config.role_uids.clone()));
        }
        if objects.iter().all(|change| change.key.kind == Kind::User) {
            self.scheduler.configure_users(self.config.clone());
        } else {
            self.scheduler.configure(self.config.clone());
        }
        if old.global.max_aj_instances != self.config.global.max_aj_instances {
            self.jobs.reoffer_arrays();
        }
        let hosts = || self.scheduler.hosts().keys().cloned().collect::<Vec<_>>();
        let removes_queue = objects.iter().any(|change| change.key.kind == Kind::Queue && change.after.is_none());
        for host in if touches(&[Kind::Global, Kind::HostConfig]) || removes_queue { hosts() } else { Vec::new() } {
            if self.is_connected(&host) {
                self.order(&host, Order::Configure(self.host_settings(&host)));
            } else {
                self.await_host(&host);
            }
            for queue in
                old.queues.keys().filter(|queue| !self.config.queues.contains_key(*queue)).cloned().collect::<Vec<_>>()
            {
                self.switch_queue(&QueueInstance { queue, host: host.clone() }, |switches| {
                    *switches = Default::default()
                });
            }
        }
        for host in objects
            .iter()
            .filter(|change| change.key.kind == Kind::ExecHost && change.after.is_none())
            .map(|change| &change.key.name)
        {
            self.order(host, Order::NotEnrolled(format!("{by} has deleted the execution host {host}")));
            self.remove_host(host);
        }
        for change in objects.iter().filter(|change| change.key.kind == Kind::AdminHost && change.before.is_none()) {
            self.undo_removal(&change.key.name);
        }
        if touches(&[Kind::Queue, Kind::HostGroup]) {
            let members: std::collections::BTreeMap<_, _> =
                old.queues.values().map(|queue| (&queue.qname, old.resolve_hosts(&queue.hostlist))).collect();
            for instance in self.instances_with_initial_states() {
                if !members.get(&instance.queue).is_some_and(|hosts| hosts.contains(&instance.host)) {
                    self.apply_initial_state(&instance);
                }
            }
        }
        self.sequences.config_version += 1;
        self.change(Change::Config(Arc::new(ConfigChange {
            version: self.sequences.config_version,
            time: self.now,
            by,
            objects,
        })));
    }

    /// A standby that takes over makes its host an admin host, as the first master's has been from the start.
    pub(crate) fn administer_from_own_host(&mut self) {
        let host = self.setup.master_host.clone();
        if !self.config.admin_hosts.contains(&host) {
            let _ = self
                .edit_config(vec![Edit::Add(Object::AdminHost(host.clone()))], format!("the master on {host}").into());
        }
    }

    pub(crate) fn add_user_automatically(&mut self, owner: &Owner) -> Result<(), Refusal> {
        let global = &self.config.global;
        if global.enforce_user != EnforceUser::Auto || self.config.users.contains_key(&owner.user) {
            return Ok(());
        }
        let lifetime = global.auto_user_delete_time.value;
        let user = User {
            name: owner.user.clone(),
            oticket: global.auto_user_oticket,
            fshare: global.auto_user_fshare,
            delete_time: if lifetime > Span::ZERO { (self.now + lifetime).seconds().unsigned_abs() } else { 0 },
            default_project: global.auto_user_default_project.clone(),
        };
        self.edit_config(vec![Edit::Add(Object::User(user))], "the user's first job".into()).map(drop)
    }

    pub(crate) fn expire_users(&mut self) {
        self.timers.set(Timer::ExpireUsers, self.now + USER_SWEEP);
        let is_due = |user: &&User| {
            (1..=self.now.seconds().unsigned_abs()).contains(&user.delete_time) && self.jobs.count_of(&user.name) == 0
        };
        for name in self.config.users.values().filter(is_due).map(|user| user.name.clone()).collect::<Vec<_>>() {
            // One that the share tree names is refused, and stays.
            let _ =
                self.edit_config(vec![Edit::Remove(ObjectKey::new(Kind::User, name))], "auto_user_delete_time".into());
        }
    }

    pub(crate) fn administer(&mut self, caller: &Caller, order: Administration) -> Result<(), Refusal> {
        self.require_manager(caller, "administer the cluster")?;
        match order {
            Administration::ClearUsage(users) => {
                self.scheduler.clear_share_usage(&users);
                self.change(Change::ShareUsage(self.scheduler.share_usage()));
            }
            Administration::Invite { host, serial, role, until } => {
                self.invite(caller, &host, (serial, role, until))?
            }
            Administration::Revoke(host) => self.revoke(&self.host_named(&host)?)?,
            Administration::Readmit(host) => self.readmit(&short_host_name(&host))?,
            Administration::NumberJobsFrom(first) if first.0 > MAX_FIRST_JOB => {
                return crate::invalid(format!("the ids of jobs can be moved up to {MAX_FIRST_JOB} at most"));
            }
            Administration::NumberJobsFrom(first) => {
                self.sequences.last_job = self.sequences.last_job.max(model::JobId(first.0.saturating_sub(1)))
            }
            Administration::StopMaster => self.effect(Effect::StopMaster),
            Administration::StopExecds { hosts, kill_jobs } => {
                let mut hosts = hosts.iter().map(|host| self.host_named(host)).collect::<Result<Vec<_>, _>>()?;
                if let Some(host) = hosts.iter().find(|host| !self.config.exec_hosts.contains_key(*host)) {
                    return Err(Refusal::unknown(
                        "execution host",
                        host,
                        self.config.exec_hosts.keys().map(Name::as_str),
                    ));
                } else if hosts.is_empty() {
                    hosts.extend(self.scheduler.hosts().keys().cloned());
                }
                hosts.iter().for_each(|host| self.stop_execd(host, kill_jobs.then(|| caller.signature())));
            }
        }
        Ok(())
    }

    fn stop_execd(&mut self, host: &Name, killer: Option<Name>) {
        for key in self.scheduler.tasks_on(host) {
            if let Some(by) = &killer {
                self.delete_run(key, by, false);
            } else if self.runs.get(&key).is_some_and(|run| {
                run.stopping.is_none() && self.checkpoint_when(run).is_some_and(|when| when.shutdown)
            }) {
                self.edit_run(key, |run| run.stopping = Some(model::job::Stop::Migrate));
                self.signal(key, model::exec::StepCommand::Migrate);
            }
        }
        self.order(host, Order::Shutdown);
        self.host_lost(host);
    }
}
