//! Changing the configuration, and bringing jobs, hosts and queues into line with it.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::api::{Caller, Refusal};
use model::change::{Change, ConfigChange, ObjectChange, QueueSwitches};
use model::config::{Config, Edit, Edited, Kind, Object, ObjectKey};
use model::exec::Order;
use model::job::Run;
use model::{Name, QueueInstance};

use crate::cluster::Cluster;

impl Cluster {
    /// Returns warnings. `uids` are those of the users whom the edits give a role.
    pub(crate) fn change_config(
        &mut self,
        caller: &Caller,
        based_on: Option<u64>,
        edits: Vec<Edit>,
        uids: &[(Name, u32)],
    ) -> Result<Vec<String>, Refusal> {
        if edits.iter().all(|edit| self.is_for_operators(&edit.key())) {
            self.rights(caller).require_operator("change usersets or the labels of hosts")?;
        } else {
            self.rights(caller).require_manager("change the configuration")?;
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

    /// Operators label hosts and keep access lists, except those through which someone is a manager.
    fn is_for_operators(&self, key: &ObjectKey) -> bool {
        match key.kind {
            Kind::HostLabels => true,
            Kind::Userset => !self.config.managers.contains(format!("@{}", key.name).as_str()),
            _ => false,
        }
    }

    /// Applies all the edits or none. `by` is `user@host`, or the cause where no user has asked.
    pub(crate) fn edit_config(&mut self, edits: Vec<Edit>, by: Name) -> Result<Vec<String>, Refusal> {
        let Edited { config, changes, warnings } = self.config.edited(edits).map_err(Refusal::Config)?;
        self.check_nothing_needs(&changes, &config).map_err(Refusal::Config)?;
        if !changes.is_empty() {
            self.replace_config(config, changes, by);
        }
        Ok(warnings)
    }

    fn replace_config(&mut self, config: Config, objects: Vec<ObjectChange>, by: Name) {
        let touches = |kinds: &[Kind]| objects.iter().any(|change| kinds.contains(&change.key.kind));
        let removed = |kind| -> Vec<Name> {
            let gone = objects.iter().filter(|change| change.key.kind == kind && change.after.is_none());
            gone.map(|change| change.key.name.clone()).collect()
        };
        let old = std::mem::replace(&mut self.config, Arc::new(config));
        if old.role_uids != self.config.role_uids {
            self.batch.store(Change::RoleUids(self.config.role_uids.clone()));
        }
        if objects.iter().all(keeps_site) {
            let labelled = objects.iter().filter(|change| change.key.kind == Kind::HostLabels);
            self.scheduler.configure_same_site(self.config.clone(), labelled.map(|change| &change.key.name));
        } else {
            self.scheduler.configure(self.config.clone());
            // Other queues may now have limits, or admit other jobs.
            self.task_counts = Default::default();
            self.jobs.stop_counting();
        }
        if touches(&[Kind::Complex, Kind::Pe]) {
            self.resolve_requests_again();
        }
        if old.global.max_aj_instances != self.config.global.max_aj_instances {
            self.jobs.reschedule_where(|job| job.spec.array.is_some());
        }
        if touches(&[Kind::Global, Kind::HostConfig]) {
            self.configure_hosts();
        }
        for queue in removed(Kind::Queue) {
            self.forget_switches_of(&queue);
        }
        let removed_hosts = removed(Kind::ExecHost);
        for host in &removed_hosts {
            self.order(host, Order::NotEnrolled(format!("{by} has deleted the execution host {host}")));
        }
        self.remove_hosts(&removed_hosts);
        for change in objects.iter().filter(|change| change.key.kind == Kind::AdminHost && change.before.is_none()) {
            self.undo_removal(&change.key.name);
        }
        if touches(&[Kind::Queue, Kind::HostGroup]) {
            self.apply_initial_states_to_new_instances(&old);
        }

        self.sequences.config_version += 1;
        let change = ConfigChange { version: self.sequences.config_version, time: self.now, by, objects };
        self.batch.store(Change::Config(Arc::new(change)));
    }

    /// What a request means depends on the complexes and the parallel environments.
    fn resolve_requests_again(&mut self) {
        let changed = self.requests.resolve_again(&self.config);
        if changed.is_empty() {
            return;
        }
        self.jobs.reschedule_where(|job| !job.variants.is_empty() || changed.contains(&job.spec.resources));
        let runs: Vec<Arc<Run>> = self.runs.iter().filter(|run| changed.contains(&run.resources)).cloned().collect();
        for run in &runs {
            self.debit_again(run);
        }
    }

    fn configure_hosts(&mut self) {
        let hosts: Vec<Name> = self.scheduler.hosts().keys().cloned().collect();
        for host in &hosts {
            if self.is_connected(host) {
                self.order(host, Order::Configure(self.host_settings(host)));
            } else {
                self.await_host(host);
            }
        }
    }

    /// A queue that is made again under the same name starts out enabled.
    fn forget_switches_of(&mut self, queue: &Name) {
        let hosts: Vec<Name> = self.scheduler.hosts().keys().cloned().collect();
        for host in hosts {
            self.switch_queue(&QueueInstance { queue: queue.clone(), host }, |switches| {
                *switches = QueueSwitches::default()
            });
        }
    }

    fn apply_initial_states_to_new_instances(&mut self, old: &Config) {
        let instances = self.instances_with_initial_states("*");
        if instances.is_empty() {
            return;
        }
        let members: BTreeMap<_, _> =
            old.queues.values().map(|queue| (&queue.qname, old.resolve_hosts(&queue.hostlist))).collect();
        for instance in &instances {
            if !members.get(&instance.queue).is_some_and(|hosts| hosts.contains(&instance.host)) {
                self.apply_initial_state(instance);
            }
        }
    }

    /// A standby that takes over makes its host an admin host, as the first master's has been from the start.
    pub(crate) fn administer_from_own_host(&mut self) {
        let host = self.setup.master_host.clone();
        if !self.config.admin_hosts.contains(&host) {
            // If it is refused, this master still leads, and managers work from the other admin hosts.
            let _ = self
                .edit_config(vec![Edit::Add(Object::AdminHost(host.clone()))], format!("the master on {host}").into());
        }
    }
}

/// Whether a change leaves all as it is that the scheduler has compiled.
fn keeps_site(change: &ObjectChange) -> bool {
    let properties = |object: &Option<Object>| match object {
        Some(Object::HostLabels(labels)) => labels.properties.clone(),
        _ => Vec::new(),
    };
    match change.key.kind {
        Kind::User | Kind::Manager | Kind::Operator | Kind::AdminHost | Kind::SubmitHost | Kind::HostConfig => true,
        Kind::HostLabels => properties(&change.before) == properties(&change.after),
        _ => false,
    }
}
