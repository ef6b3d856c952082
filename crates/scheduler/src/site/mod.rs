//! The configuration, compiled into tables: hosts, queue instances, and the values and counters at each level.

mod compile;

use std::collections::BTreeMap;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use model::api::QueueCondition;
use model::config::*;
use model::topology::Topology;
use model::{Amount, Name, NameValue, QueueInstance, Span, Value};

use crate::counter::CounterId;
use crate::quota::CompiledSet;

crate::index!(ComplexId);
crate::index!(HostId);
crate::index!(InstanceId);
crate::index!(PeId);

/// The capacity of an exclusive resource. An exclusive job takes all of it, and any other job a little for each slot.
pub(crate) fn whole_place() -> Amount {
    Amount::whole(1u64 << 40)
}

#[derive(Debug, Default)]
pub(crate) struct Site {
    pub config: Arc<Config>,
    pub complexes: Vec<Complex>,
    complex_ids: HashMap<Name, ComplexId>,
    pub slots: ComplexId,
    pub global: Layer,
    /// By name.
    pub hosts: Vec<Host>,
    host_ids: HashMap<Name, HostId>,
    groups: BTreeMap<Name, FixedBitSet>,
    /// By queue, then host.
    pub instances: Vec<Instance>,
    /// See [`Self::first_alike`].
    pub alike: Vec<InstanceId>,
    pub pes: Vec<(Pe, CounterId)>,
    pub quota_sets: Vec<CompiledSet>,
    /// The global counters that some queue has a threshold on.
    pub watched_globals: Vec<CounterId>,
    /// What each new slot adds to a load value.
    pub adjustments: Vec<(ComplexId, Amount)>,
}

/// The values at one level: the cluster, a host or a queue instance.
#[derive(Debug, Default)]
pub(crate) struct Layer {
    pub fixed: Arc<[(ComplexId, Value)]>,
    pub counters: Vec<(ComplexId, CounterId)>,
}

impl Layer {
    pub fn fixed(&self, complex: ComplexId) -> Option<&Value> {
        value_of(&self.fixed, complex)
    }

    pub fn counter(&self, complex: ComplexId) -> Option<CounterId> {
        value_of(&self.counters, complex).copied()
    }
}

pub(crate) fn value_of<T>(values: &[(ComplexId, T)], complex: ComplexId) -> Option<&T> {
    values.iter().find(|(id, _)| *id == complex).map(|(_, value)| value)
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

#[derive(Debug)]
pub(crate) struct Instance {
    pub name: QueueInstance,
    pub host: HostId,
    pub profile: Arc<Profile>,
    pub layer: Layer,
    pub slots: CounterId,
}

/// What all instances of a queue that have the same overrides share.
#[derive(Debug)]
pub(crate) struct Profile {
    pub settings: QueueSettings,
    /// It is ambiguous or orphaned.
    pub defect: Option<QueueCondition>,
    pub load_thresholds: Vec<Threshold>,
    pub suspend_thresholds: Vec<Threshold>,
    fixed: Arc<[(ComplexId, Value)]>,
    capacities: Vec<(ComplexId, Amount)>,
}

#[derive(Debug)]
pub(crate) struct Threshold {
    pub complex: ComplexId,
    pub value: Value,
    pub text: Name,
}

impl Instance {
    /// How long a task that asks for `run_time` can hold its slots if its script runs here.
    pub fn bound(&self, run_time: Span) -> Span {
        run_time.min(self.profile.settings.h_rt.value).max(Span(1))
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

    pub fn pe_id(&self, name: &str) -> Option<PeId> {
        self.pes.iter().position(|(pe, _)| pe.pe_name == name).map(PeId)
    }

    /// `entry` is a name or a wildcard, of hosts or of `@groups`.
    pub fn host_matches(&self, entry: &str, host: HostId) -> bool {
        if entry.starts_with('@') {
            return self
                .groups
                .iter()
                .any(|(name, hosts)| hosts.contains(host.0) && model::pattern::wildcard(entry, name));
        }
        self.config.full_names.matches(entry, &self.hosts[host].name)
    }

    /// The settings whose names are known and whose values have the right type.
    pub fn typed(&self, settings: &[NameValue]) -> Vec<(ComplexId, Value)> {
        let typed = |setting: &NameValue| {
            let id = self.complex_id(&setting.name)?;
            Some((id, self.complexes[id].kind.parse(&setting.value).ok()?))
        };
        settings.iter().filter_map(typed).collect()
    }
}
