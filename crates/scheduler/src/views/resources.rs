//! The values of resources at a place: the cluster, a host, or a queue instance on that host.

use fixedbitset::FixedBitSet;
use model::api::{Level, ResourceView, Source};
use model::config::{GLOBAL_HOST, Relation};
use model::{Amount, Name, NameValue, Value};

use crate::hosts::state::SiteState;
use crate::ids::{ComplexId, HostId, InstanceId};
use crate::place::filter::CONSTANT_LOAD;
use crate::request::Constraint;
use crate::site::tables::Layer;

impl SiteState<'_> {
    /// The value of a resource that binds at a place.
    pub fn tightest(&self, host: Option<HostId>, instance: Option<InstanceId>, id: ComplexId) -> Option<ResourceView> {
        let site = self.site;
        let complex = &site.complexes[id];
        let mut tightest: Option<ResourceView> = None;
        let mut offer = |level, source, value| {
            let nearer = ResourceView { name: complex.name.clone(), kind: complex.kind, value, level, source };
            if tightest.as_ref().is_none_or(|known| is_tighter(&nearer, known, complex.relation)) {
                tightest = Some(nearer);
            }
        };
        let mut offer_level = |level, layer: &Layer, load: Option<&Value>| {
            if let Some(value) = load {
                // To a queue, a measured value is a bound on what is left of the consumable.
                let is_consumable = instance.is_some() && layer.pool(id).is_some();
                offer(level, if is_consumable { Source::Consumable } else { Source::Load }, value.clone());
            }
            if let Some(value) = layer.fixed(id) {
                offer(level, Source::Fixed, value.clone());
            }
            if let Some(pool) = layer.pool(id) {
                let mut free = self.pools[pool].free_now();
                if complex.relation == Relation::Exclusive {
                    free = Amount::whole(u8::from(free > Amount::ZERO));
                }
                offer(level, Source::Consumable, Value::Number(free));
            }
        };

        offer_level(Level::Global, &site.global, self.availability.global_load().get(id));
        if let Some(host) = host {
            let load = self.availability.host(host).load.get(id);
            if complex.name != "hostname" {
                offer_level(Level::Host, &site.hosts[host].layer, load);
            } else if instance.is_some() {
                offer_level(Level::Queue, &site.hosts[host].layer, load);
            }
        }
        if let Some(instance) = instance {
            offer_level(Level::Queue, &site.instances[instance].layer, None);
        }
        tightest
    }

    /// Load values in the order of their report, then what the configuration sets, from the cluster inward.
    /// `wanted` is nothing for no resources, and empty for all.
    pub(super) fn resources(
        &self,
        host: Option<HostId>,
        instance: Option<InstanceId>,
        wanted: Option<&[Name]>,
    ) -> Vec<ResourceView> {
        let Some(wanted) = wanted else { return Vec::new() };
        let site = self.site;
        let mut order: Vec<ComplexId> = Vec::new();
        let mut add_host = |name: &str, load: &[(ComplexId, Value)], layer: &Layer| {
            order.extend(load.iter().map(|(id, _)| *id));
            if let Some(host) = site.config.exec_hosts.get(name) {
                order.extend(host.complex_values.iter().filter_map(|value| site.complex_id(&value.name)));
            }
            order.extend(layer.consumables().chain(layer.fixed_complexes()));
        };
        add_host(GLOBAL_HOST, &self.availability.global_load().values, &site.global);
        if let Some(host) = host {
            add_host(&site.hosts[host].name, &self.availability.host(host).load.values, &site.hosts[host].layer);
        }
        if let Some(instance) = instance {
            let layer = &site.instances[instance].layer;
            order.extend(layer.consumables().chain(layer.fixed_complexes()));
        }

        let wanted_ids: Vec<ComplexId> = wanted.iter().filter_map(|name| site.complex_id(name)).collect();
        let mut seen = FixedBitSet::with_capacity(site.complexes.len());
        order.retain(|id| (wanted.is_empty() || wanted_ids.contains(id)) && !seen.put(id.0));
        order.into_iter().filter_map(|id| self.tightest(host, instance, id)).collect()
    }

    /// Whether an idle place could meet a constraint. Of load values, only those that never change count.
    pub(super) fn could_meet(
        &self,
        host: Option<HostId>,
        instance: Option<InstanceId>,
        constraint: &Constraint,
    ) -> bool {
        let site = self.site;
        let layers =
            [Some(&site.global), host.map(|id| &site.hosts[id].layer), instance.map(|id| &site.instances[id].layer)];
        let mut values = Vec::new();
        for layer in layers.into_iter().flatten() {
            values.extend(layer.fixed(constraint.complex).cloned());
            values.extend(layer.pool(constraint.complex).map(|pool| Value::Number(self.pools[pool].capacity)));
        }
        if CONSTANT_LOAD.contains(&site.complexes[constraint.complex].name.as_str()) {
            values.extend(self.tightest(host, instance, constraint.complex).map(|view| view.value));
        }
        !values.is_empty() && values.iter().all(|value| constraint.is_met_by(site, value))
    }

    /// The requests by which a listing picks its queues or hosts.
    pub(super) fn constraints(&self, requests: &[NameValue]) -> Vec<Constraint> {
        self.site.typed(requests).into_iter().map(|(id, value)| Constraint::new(self.site, id, value)).collect()
    }

    pub fn free_slots(&self, id: InstanceId) -> u64 {
        let slots = self.pools[self.site.instances[id].slots].capacity.to_u64();
        slots.saturating_sub(self.availability.instance(id).used.into())
    }

    /// All of a host's slots, and those in use.
    pub fn slots_of(&self, id: HostId) -> (u64, u64) {
        let host = &self.site.hosts[id];
        let used: u64 = host.instances.iter().map(|&id| u64::from(self.availability.instance(id).used)).sum();
        let in_queues = used + host.instances.iter().map(|&id| self.free_slots(id)).sum::<u64>();
        match host.layer.pool(self.site.slots) {
            Some(own) => (self.pools[own].capacity.to_u64().clamp(used, in_queues), used),
            None => (in_queues, used),
        }
    }
}

/// The strictest value wins. Among equals it is that of the widest level, and there the one that is configured.
fn is_tighter(nearer: &ResourceView, known: &ResourceView, relation: Relation) -> bool {
    if let (Value::Number(new), Value::Number(old)) = (&nearer.value, &known.value)
        && new != old
    {
        match relation {
            Relation::AtMost | Relation::Less | Relation::Exclusive => return new < old,
            Relation::AtLeast | Relation::Greater => return new > old,
            Relation::Equal | Relation::NotEqual => {}
        }
    }
    nearer.level == known.level
}
