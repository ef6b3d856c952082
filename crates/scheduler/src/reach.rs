//! Where a wish may go at all: queue lists, access lists and fixed values.

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use model::Name;
use model::config::{GLOBAL_HOST, Requestable, projects_admit};
use model::job::Shape;
use model::reason::{HostReason, Origin};

use crate::QueuePattern;
use crate::site::{Instance, InstanceId, Layer, Site};
use crate::size_limits::SizeLimits;
use crate::wish::Wish;

/// Where a wish may go, whatever is running.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reach {
    /// Where any slot may lie.
    pub slots: FixedBitSet,
    /// Where the script may run.
    pub master: FixedBitSet,
    pub either: FixedBitSet,
}

impl Site {
    /// For each instance, the first that differs from it in nothing that [`Wish::admitted`] reads but its host's name.
    pub(crate) fn first_alike(&self) -> Vec<InstanceId> {
        let (mut firsts, hostname) = (HashMap::default(), self.complex_id("hostname"));
        let traits = |instance: &Instance| {
            let (host, config) = (&self.hosts[instance.host], &self.config);
            let lists = config.exec_hosts.get(&host.name);
            let mut properties = config.intakes.get(&instance.name.queue).into_iter().flat_map(|it| &it.properties);
            (
                std::sync::Arc::as_ptr(&instance.profile),
                lists.map(|it| [&it.user_lists, &it.xuser_lists, &it.projects, &it.xprojects]),
                Vec::from_iter(host.layer.fixed.iter().filter(|(id, _)| Some(*id) != hostname)),
                Vec::from_iter(host.layer.counters.iter().map(|(id, _)| *id)),
                properties.all(|property| config.has_property(&host.name, property)),
            )
        };
        self.instance_ids().map(|id| *firsts.entry(traits(&self.instances[id])).or_insert(id)).collect()
    }
}

impl Wish {
    pub fn reach(&self, site: &Site) -> Reach {
        let empty = FixedBitSet::with_capacity(site.instances.len());
        let (mut slots, mut master) = (empty.clone(), empty);
        let names_hosts = !self.claim.resources.properties.is_empty()
            || site.complex_id("hostname").is_some_and(|id| self.asks_for(id));
        let mut verdicts = vec![None; site.instances.len()];
        for id in site.instance_ids() {
            let (for_slots, for_master) = self.listed(site, id);
            let like = if names_hosts { id } else { site.alike[id] };
            if self.avoids(site, id) {
                continue;
            }
            if (for_slots || for_master) && *verdicts[like].get_or_insert_with(|| self.admitted(site, like).is_ok()) {
                slots.set(id.0, for_slots);
                master.set(id.0, for_master);
            }
        }
        Reach { either: &slots | &master, slots, master }
    }

    /// Why an instance is not in the wish's [`Reach`].
    pub fn exclusion(&self, site: &Site, id: InstanceId) -> Result<(), HostReason> {
        if self.listed(site, id) == (false, false) {
            return Err(HostReason::NotRequested);
        }
        self.admitted(site, id)?;
        if self.avoids(site, id) { Err(HostReason::FailedToStart) } else { Ok(()) }
    }

    fn avoids(&self, site: &Site, id: InstanceId) -> bool {
        self.claim.avoided_hosts.binary_search(&site.instances[id].name.host).is_ok()
    }

    /// Whether the queue lists allow slots here, and whether they allow the script.
    fn listed(&self, site: &Site, id: InstanceId) -> (bool, bool) {
        let any = |patterns: &[QueuePattern]| patterns.iter().any(|pattern| pattern.matches(site, id));
        let for_slots = self.queues.is_empty() || any(&self.queues);
        (
            for_slots,
            if self.master_queues.is_empty() || !self.is_parallel() { for_slots } else { any(&self.master_queues) },
        )
    }

    fn admitted(&self, site: &Site, id: InstanceId) -> Result<(), HostReason> {
        let (instance, resources) = (&site.instances[id], &self.claim.resources);
        let settings = &instance.profile.settings;
        let host = &site.hosts[instance.host];
        let layers: [(&Layer, &dyn Fn() -> Origin); 3] = [
            (&site.global, &|| Origin::Global),
            (&host.layer, &|| Origin::Host(host.name.clone())),
            (&instance.layer, &|| Origin::Queue(instance.name.clone())),
        ];

        // What else a place lacks is no obstacle if the job has asked for another place.
        for request in &self.hard {
            if ["hostname", "qname"].contains(&site.complexes[request.complex].name.as_str()) {
                for (layer, origin) in layers {
                    layer.fixed(request.complex).map_or(Ok(()), |offered| request.check(site, offered, origin))?;
                }
            }
        }
        // A job that names the queue has passed its intake, and stays whatever becomes of that.
        let intake = site.config.intakes.get(&instance.name.queue);
        if let Some(intake) = intake.filter(|intake| !self.is_part && resources.queue() != Some(&intake.intake_name)) {
            intake.admits(&self.claim.owner, resources, false).map_err(HostReason::Admission)?;
        }
        SizeLimits::of(site, self, id).admit(site, self).map_err(HostReason::Admission)?;
        let mut properties =
            resources.properties.iter().chain(intake.into_iter().flat_map(|intake| &intake.properties));
        if let Some(property) = properties.find(|property| !site.config.has_property(&host.name, property)) {
            return Err(HostReason::LacksProperty { property: property.clone() });
        }
        if let Shape::Parallel { pe, .. } = &resources.shape
            && !self.pes.iter().any(|&pe| settings.pe_list.contains(&site.pes[pe].0.pe_name))
        {
            return Err(HostReason::LacksPe { pe: pe.clone() });
        }
        if let Some(checkpoint) = resources.checkpoint.as_ref().filter(|name| !settings.ckpt_list.contains(name)) {
            return Err(HostReason::LacksCheckpoint { checkpoint: checkpoint.clone() });
        }
        let is_plain = !self.is_parallel() && resources.checkpoint.is_none();
        if if resources.immediate { !settings.qtype.interactive } else { is_plain && !settings.qtype.batch } {
            return Err(HostReason::WrongQueueType { immediate: resources.immediate });
        }
        for (name, (_, origin)) in [GLOBAL_HOST, &host.name].into_iter().zip(layers) {
            if let Some(lists) = site.config.exec_hosts.get(name) {
                self.check_users(site, &lists.user_lists, &lists.xuser_lists, origin)?;
                self.check_project(&lists.projects, &lists.xprojects, origin)?;
            }
        }
        self.check_users(site, &settings.user_lists, &settings.xuser_lists, layers[2].1)?;
        self.check_project(&settings.projects, &settings.xprojects, layers[2].1)?;

        for (layer, origin) in layers {
            let held = layer.fixed.iter().map(|(id, _)| *id).chain(layer.counters.iter().map(|(id, _)| *id));
            for complex in held.filter(|&id| id != site.slots && site.complexes[id].requestable == Requestable::Forced)
            {
                let name = &site.complexes[complex].name;
                if !resources.hard.iter().any(|setting| setting.name == *name) {
                    return Err(HostReason::Forced { complex: name.clone(), set_by: origin() });
                }
            }
            for request in &self.hard {
                layer.fixed(request.complex).map_or(Ok(()), |offered| request.check(site, offered, origin))?;
            }
        }
        Ok(())
    }

    pub fn check_users(
        &self,
        site: &Site,
        allowed: &[Name],
        barred: &[Name],
        by: &dyn Fn() -> Origin,
    ) -> Result<(), HostReason> {
        let owner = &self.claim.owner;
        if site.config.lists_admit(allowed, barred, &owner.user, &owner.group) {
            Ok(())
        } else {
            Err(HostReason::UserBarred { by: by() })
        }
    }

    fn check_project(&self, allowed: &[Name], barred: &[Name], by: &dyn Fn() -> Origin) -> Result<(), HostReason> {
        let project = &self.claim.resources.project;
        if projects_admit(allowed, barred, project.as_ref()) {
            return Ok(());
        }
        Err(HostReason::ProjectBarred { project: project.clone(), by: by() })
    }
}
