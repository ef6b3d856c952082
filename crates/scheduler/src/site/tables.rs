//! Hosts, queue instances, and the values and pools at each level.

use std::collections::BTreeMap;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use model::api::QueueCondition;
use model::config::{Complex, Config, Pe, QueueSettings, Settings};
use model::topology::Topology;
use model::{Amount, Name, NameValue, QueueInstance, Span, Value};

use super::quota::CompiledSet;
use crate::ids::{ComplexId, HostId, InstanceId, PeId, PoolId, value_of};

/// The capacity of an exclusive resource. An exclusive job takes all of it, and any other job a little for each slot.
pub(crate) fn exclusive_capacity() -> Amount {
    Amount::whole(1u64 << 40)
}

#[derive(Debug, Default)]
pub(crate) struct Site {
    pub config: Arc<Config>,
    pub settings: Settings,
    pub complexes: Vec<Complex>,
    pub(super) complex_ids: HashMap<Name, ComplexId>,
    pub slots: ComplexId,
    pub global: Layer,
    /// By name.
    pub hosts: Vec<Host>,
    pub(super) host_ids: HashMap<Name, HostId>,
    pub(super) groups: BTreeMap<Name, FixedBitSet>,
    /// By queue, then host.
    pub instances: Vec<Instance>,
    /// For each instance, the first that is eligible for the same jobs, unless they name a host.
    pub alike: Vec<InstanceId>,
    /// Those firsts, in order.
    pub kinds: Vec<InstanceId>,
    /// Each with the pool of its slots.
    pub pes: Vec<(Pe, PoolId)>,
    pub quota_sets: Vec<CompiledSet>,
    /// The global pools that some queue has a threshold on.
    pub watched_globals: Vec<PoolId>,
    /// What each new slot adds to a load value.
    pub adjustments: Vec<(ComplexId, Amount)>,
}

/// The values at one level: the cluster, a host or a queue instance.
#[derive(Debug, Default)]
pub(crate) struct Layer {
    pub fixed: Arc<[(ComplexId, Value)]>,
    pub pools: Vec<(ComplexId, PoolId)>,
}

impl Layer {
    pub fn fixed(&self, complex: ComplexId) -> Option<&Value> {
        value_of(&self.fixed, complex)
    }

    pub fn pool(&self, complex: ComplexId) -> Option<PoolId> {
        value_of(&self.pools, complex).copied()
    }

    pub fn fixed_complexes(&self) -> impl Iterator<Item = ComplexId> {
        self.fixed.iter().map(|(id, _)| *id)
    }

    pub fn consumables(&self) -> impl Iterator<Item = ComplexId> {
        self.pools.iter().map(|(id, _)| *id)
    }
}

#[derive(Debug)]
pub(crate) struct Host {
    pub name: Name,
    pub layer: Layer,
    /// By sequence number.
    pub instances: Vec<InstanceId>,
    /// Nothing until the host has reported.
    pub topology: Option<Arc<Topology>>,
}

/// A queue on one host.
#[derive(Debug)]
pub(crate) struct Instance {
    pub name: QueueInstance,
    pub host: HostId,
    pub profile: Arc<Profile>,
    pub layer: Layer,
    pub slots: PoolId,
}

/// What all instances of a queue that have the same overrides share.
#[derive(Debug)]
pub(crate) struct Profile {
    pub settings: QueueSettings,
    /// It is ambiguous or orphaned.
    pub defect: Option<QueueCondition>,
    pub load_thresholds: Vec<Threshold>,
    pub suspend_thresholds: Vec<Threshold>,
    pub(super) fixed: Arc<[(ComplexId, Value)]>,
    pub(super) capacities: Vec<(ComplexId, Amount)>,
}

#[derive(Debug)]
pub(crate) struct Threshold {
    pub complex: ComplexId,
    pub value: Value,
    /// As it was typed.
    pub text: Name,
}

impl Instance {
    pub fn settings(&self) -> &QueueSettings {
        &self.profile.settings
    }

    /// How long a task that asks for `run_time` can hold its slots if its script runs here.
    pub fn limit_run_time(&self, run_time: Span) -> Span {
        run_time.min(self.settings().h_rt.value).max(Span(1))
    }
}

impl Site {
    /// By name or shortcut.
    pub fn complex_id(&self, name: &str) -> Option<ComplexId> {
        self.complex_ids.get(name).copied()
    }

    pub fn host_id(&self, name: &str) -> Option<HostId> {
        self.host_ids.get(name).copied()
    }

    pub fn instance_id(&self, name: &QueueInstance) -> Option<InstanceId> {
        self.queue_on(self.host_id(&name.host)?, &name.queue)
    }

    pub fn queue_on(&self, host: HostId, queue: &str) -> Option<InstanceId> {
        self.hosts[host].instances.iter().copied().find(|&id| self.instances[id].name.queue == queue)
    }

    pub fn instance_ids(&self) -> impl Iterator<Item = InstanceId> + Clone + use<> {
        (0..self.instances.len()).map(InstanceId)
    }

    pub fn host_ids(&self) -> impl Iterator<Item = HostId> + use<> {
        (0..self.hosts.len()).map(HostId)
    }

    pub fn pe_id(&self, name: &str) -> Option<PeId> {
        self.pes.iter().position(|(pe, _)| pe.pe_name == name).map(PeId)
    }

    pub fn pe_name(&self, pe: PeId) -> &Name {
        &self.pes[pe].0.pe_name
    }

    /// `entry` is a name or a wildcard, of hosts or of `@groups`.
    pub fn host_matches(&self, entry: &str, host: HostId) -> bool {
        if entry.starts_with('@') {
            let mut groups = self.groups.iter();
            return groups.any(|(name, hosts)| hosts.contains(host.0) && model::pattern::wildcard(entry, name));
        }
        self.config.full_names.matches(entry, &self.hosts[host].name)
    }

    /// The configured or reported values whose names are known and that have the right type.
    pub fn typed(&self, values: &[NameValue]) -> Vec<(ComplexId, Value)> {
        values.iter().filter_map(|value| self.typed_one(value)).collect()
    }

    pub fn typed_one(&self, value: &NameValue) -> Option<(ComplexId, Value)> {
        let id = self.complex_id(&value.name)?;
        Some((id, self.complexes[id].value(&value.value)?))
    }
}
