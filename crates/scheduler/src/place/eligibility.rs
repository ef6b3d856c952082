//! Where a request may go at all, whatever is running: queue lists, access lists and fixed values.
//!
//! Instances that are alike are checked once. What is read here of a host must also be compared in `Site::first_alike`.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use model::config::{GLOBAL_HOST, Requestable, projects_admit};
use model::reason::{HostReason, Origin};
use model::{Name, Value};

use super::size_limits::SizeLimits;
use crate::ids::InstanceId;
use crate::request::{CompiledRequest, Constraint};
use crate::site::queue_pattern::QueuePattern;
use crate::site::tables::{Layer, Site};

/// Sets of queue instances.
#[derive(Clone, Debug, Default)]
pub(crate) struct Eligibility {
    /// Where any slot may lie.
    pub slots: FixedBitSet,
    /// Where the script may run.
    pub script: FixedBitSet,
    pub either: FixedBitSet,
}

impl Eligibility {
    pub fn instances(&self) -> impl Iterator<Item = InstanceId> + Clone {
        self.either.ones().map(InstanceId)
    }

    pub fn remove(&mut self, id: InstanceId) {
        self.slots.remove(id.0);
        self.script.remove(id.0);
        self.either.remove(id.0);
    }
}

/// One copy of each eligibility. It takes a look at every queue instance to work one out, and few requests differ in it.
#[derive(Debug, Default)]
pub(crate) struct Eligibilities(HashMap<EligibilityKey, Arc<Eligibility>>);

/// All that an eligibility depends on.
#[derive(Debug, PartialEq, Eq, Hash)]
struct EligibilityKey {
    admitted_kinds: FixedBitSet,
    queues: Vec<Name>,
    master_queues: Vec<Name>,
    avoided_hosts: Vec<Name>,
    properties: Vec<Name>,
    hostname: Option<Value>,
}

impl Eligibilities {
    pub fn of(&mut self, request: &CompiledRequest, admitted_kinds: &FixedBitSet, site: &Site) -> Arc<Eligibility> {
        let asked = &request.key.request;
        let key = EligibilityKey {
            admitted_kinds: admitted_kinds.clone(),
            queues: asked.hard_queues.clone(),
            master_queues: if request.has_pe() { asked.master_queues.clone() } else { Vec::new() },
            avoided_hosts: request.key.avoided_hosts.clone(),
            properties: asked.properties.clone(),
            hostname: asked.unsplit("hostname").map(|requirement| requirement.value.clone()),
        };
        self.0.entry(key).or_insert_with(|| Arc::new(request.eligibility(site))).clone()
    }

    /// Drops those that no group has.
    pub fn sweep(&mut self) {
        self.0.retain(|_, eligibility| Arc::strong_count(eligibility) > 1);
    }
}

/// Whether a check is of one queue instance, or speaks for all that are alike.
#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Instance,
    /// It leaves out what a request asks of its host's name and properties.
    Kind,
}

/// The cluster, a host or a queue instance, with the way to name it in a reason.
type Level<'a> = (&'a Layer, &'a dyn Fn() -> Origin);

impl CompiledRequest {
    pub fn eligibility(&self, site: &Site) -> Eligibility {
        let mut slots = FixedBitSet::with_capacity(site.instances.len());
        let mut script = slots.clone();
        let names_hosts =
            self.properties().next().is_some() || site.complex_id("hostname").is_some_and(|id| self.asks_for(id));
        let mut is_admitted = vec![None; site.instances.len()];
        for id in site.instance_ids() {
            let for_slots = self.lists_for_slots(site, id);
            let for_script = self.lists_for_script(site, id);
            if !(for_slots || for_script) || self.avoids(site, id) {
                continue;
            }
            let alike = if names_hosts { id } else { site.alike[id] };
            if *is_admitted[alike].get_or_insert_with(|| self.check_admitted(site, alike, Subject::Instance).is_ok()) {
                slots.set(id.0, for_slots);
                script.set(id.0, for_script);
            }
        }
        Eligibility { either: &slots | &script, slots, script }
    }

    /// By their positions in [`Site::kinds`].
    pub fn admitted_kinds(&self, site: &Site) -> FixedBitSet {
        let mut admitted = FixedBitSet::with_capacity(site.kinds.len());
        for (position, &id) in site.kinds.iter().enumerate() {
            admitted.set(position, self.check_admitted(site, id, Subject::Kind).is_ok());
        }
        admitted
    }

    /// Why an instance is not in its [`Eligibility`].
    pub fn check_eligible(&self, site: &Site, id: InstanceId) -> Result<(), HostReason> {
        if !self.lists_for_slots(site, id) && !self.lists_for_script(site, id) {
            return Err(HostReason::NotRequested);
        }
        self.check_admitted(site, id, Subject::Instance)?;
        if self.avoids(site, id) {
            return Err(HostReason::FailedToStart);
        }
        Ok(())
    }

    fn avoids(&self, site: &Site, id: InstanceId) -> bool {
        self.key.avoided_hosts.binary_search(&site.instances[id].name.host).is_ok()
    }

    fn lists_for_slots(&self, site: &Site, id: InstanceId) -> bool {
        self.queues.is_empty() || any_matches(&self.queues, site, id)
    }

    pub fn lists_for_script(&self, site: &Site, id: InstanceId) -> bool {
        if self.master_queues.is_empty() || !self.has_pe() {
            return self.lists_for_slots(site, id);
        }
        any_matches(&self.master_queues, site, id)
    }

    fn properties(&self) -> impl Iterator<Item = &Name> {
        self.key.request.properties.iter().chain(self.own_part().into_iter().flat_map(|part| &part.properties))
    }

    fn check_admitted(&self, site: &Site, id: InstanceId, subject: Subject) -> Result<(), HostReason> {
        let instance = &site.instances[id];
        let host = &site.hosts[instance.host];
        let levels: [Level; 3] = [
            (&site.global, &|| Origin::Global),
            (&host.layer, &|| Origin::Host(host.name.clone())),
            (&instance.layer, &|| Origin::Queue(instance.name.clone())),
        ];
        // What else a place lacks does not matter if the job has asked for another place.
        for constraint in self.constraints_on(subject, site) {
            if ["hostname", "qname"].contains(&site.complexes[constraint.complex].name.as_str()) {
                for (layer, origin) in levels {
                    if let Some(offered) = layer.fixed(constraint.complex) {
                        constraint.check(site, offered, origin)?;
                    }
                }
            }
        }
        self.check_admission(site, id, subject)?;
        self.check_kind_of_job(site, id)?;

        for (name, (_, origin)) in [GLOBAL_HOST, &host.name].into_iter().zip(levels) {
            if let Some(lists) = site.config.exec_hosts.get(name) {
                self.check_users(site, &lists.user_lists, &lists.xuser_lists, origin)?;
                self.check_project(&lists.projects, &lists.xprojects, origin)?;
            }
        }
        let settings = instance.settings();
        let [.., (_, queue)] = levels;
        self.check_users(site, &settings.user_lists, &settings.xuser_lists, queue)?;
        self.check_project(&settings.projects, &settings.xprojects, queue)?;
        for level in levels {
            self.check_fixed_values(site, level, subject)?;
        }
        Ok(())
    }

    fn constraints_on(&self, subject: Subject, site: &Site) -> impl Iterator<Item = &Constraint> {
        let left_out = if subject == Subject::Kind { site.complex_id("hostname") } else { None };
        self.hard.iter().filter(move |constraint| Some(constraint.complex) != left_out)
    }

    fn check_admission(&self, site: &Site, id: InstanceId, subject: Subject) -> Result<(), HostReason> {
        let name = &site.instances[id].name;
        let admission = site.config.admission(&name.queue);
        // A job that names the queue was admitted to it, and stays whatever becomes of its rules.
        if let Some(admission) = admission
            && self.key.request.queue() != Some(&name.queue)
        {
            admission.admits(&self.key.owner, &self.key.request, false).map_err(HostReason::Admission)?;
        }
        SizeLimits::of(site, self, id).admit(self).map_err(HostReason::Admission)?;
        let own = self.properties().take(if subject == Subject::Kind { 0 } else { usize::MAX });
        for property in own.chain(admission.into_iter().flat_map(|admission| &admission.properties)) {
            if !site.config.has_property(&name.host, property) {
                return Err(HostReason::LacksProperty { property: property.clone() });
            }
        }
        Ok(())
    }

    fn check_kind_of_job(&self, site: &Site, id: InstanceId) -> Result<(), HostReason> {
        let request = &self.key.request;
        let settings = site.instances[id].settings();
        if let Some(pattern) = &request.pe
            && !self.choices().filter_map(|choice| choice.pe).any(|pe| settings.pe_list.contains(site.pe_name(pe)))
        {
            return Err(HostReason::LacksPe { pe: pattern.clone() });
        }
        if let Some(checkpoint) = &request.checkpoint
            && !settings.ckpt_list.contains(checkpoint)
        {
            return Err(HostReason::LacksCheckpoint { checkpoint: checkpoint.clone() });
        }
        // A queue that lists the job's environment takes it, whatever its `qtype`.
        let has_environment = request.pe.is_some() || request.checkpoint.is_some();
        let is_taken =
            if request.immediate { settings.qtype.interactive } else { settings.qtype.batch || has_environment };
        if !is_taken {
            return Err(HostReason::WrongQueueType { immediate: request.immediate });
        }
        Ok(())
    }

    fn check_fixed_values(&self, site: &Site, (layer, origin): Level, subject: Subject) -> Result<(), HostReason> {
        for id in layer.fixed_complexes().chain(layer.consumables()) {
            let complex = &site.complexes[id];
            if id != site.slots && complex.requestable == Requestable::Forced && !self.names(&complex.name) {
                return Err(HostReason::Forced { complex: complex.name.clone(), set_by: origin() });
            }
        }
        for constraint in self.constraints_on(subject, site) {
            if let Some(offered) = layer.fixed(constraint.complex) {
                constraint.check(site, offered, origin)?;
            }
        }
        Ok(())
    }

    /// Whether it has any hard requirement of a resource, even one for none of it.
    fn names(&self, resource: &Name) -> bool {
        let own = self.own_part().into_iter().flat_map(|part| &part.requirements);
        self.key.request.hard.iter().chain(own).any(|requirement| requirement.resource == *resource)
    }

    pub(super) fn check_users(
        &self,
        site: &Site,
        allowed: &[Name],
        barred: &[Name],
        by: &dyn Fn() -> Origin,
    ) -> Result<(), HostReason> {
        let owner = &self.key.owner;
        if site.config.lists_admit(allowed, barred, &owner.user, &owner.group) {
            return Ok(());
        }
        Err(HostReason::UserBarred { by: by() })
    }

    fn check_project(&self, allowed: &[Name], barred: &[Name], by: &dyn Fn() -> Origin) -> Result<(), HostReason> {
        let project = &self.key.request.project;
        if projects_admit(allowed, barred, project.as_ref()) {
            return Ok(());
        }
        Err(HostReason::ProjectBarred { project: project.clone(), by: by() })
    }
}

fn any_matches(patterns: &[QueuePattern], site: &Site, id: InstanceId) -> bool {
    patterns.iter().any(|pattern| pattern.matches(site, id))
}
