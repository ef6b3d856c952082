//! A step's limits. The kernel holds each process to them, and the shepherd holds the step as a whole.

use std::time::Duration;

use model::accounting::{Breach, Usage};
use model::config::parameters;
use model::exec::{Limit, Limited};
use model::{Amount, Setting, Span, ValueType};
use nix::sys::resource::{RLIM_INFINITY, Resource};

use crate::cgroup::Cgroup;

#[derive(Clone, Copy)]
pub struct Limits<'a>(pub &'a [Limit]);

impl Limits<'_> {
    /// That on the step as a whole.
    pub fn get(self, on: Limited, hard: bool) -> Option<Limit> {
        self.0.iter().copied().find(|limit| limit.on == on && limit.hard == hard && !limit.per_process)
    }

    /// The tightest that one process can reach.
    pub fn of_process(self, on: Limited, hard: bool) -> Option<Limit> {
        self.0.iter().copied().filter(|limit| limit.on == on && limit.hard == hard).min_by_key(|limit| limit.value)
    }

    /// The tighter of `h_rss` and `m_mem_free`.
    pub fn memory(self) -> Option<Limit> {
        [Limited::ReservedMemory, Limited::Rss]
            .into_iter()
            .filter_map(|on| self.get(on, true))
            .min_by_key(|limit| limit.value)
    }

    /// Whether any of them can only be enforced by sampling.
    pub fn need_watching(self) -> bool {
        self.0
            .iter()
            .filter(|limit| !limit.per_process)
            .any(|limit| matches!(limit.on, Limited::Cpu | Limited::Vmem | Limited::Rss | Limited::ReservedMemory))
    }

    /// Soft and hard. A queue's INFINITY lifts the execd's own limit; what `execd_params` leaves out is inherited.
    pub fn rlimits(self, parameters: &[Setting]) -> Vec<(Resource, u64, u64)> {
        let resources = [
            (Limited::Cpu, Resource::RLIMIT_CPU),
            (Limited::FileSize, Resource::RLIMIT_FSIZE),
            (Limited::Data, Resource::RLIMIT_DATA),
            (Limited::Stack, Resource::RLIMIT_STACK),
            (Limited::Core, Resource::RLIMIT_CORE),
            (Limited::Rss, Resource::RLIMIT_RSS),
            (Limited::Vmem, Resource::RLIMIT_AS),
        ];
        let rlimit = |(on, resource)| {
            let [soft, hard] =
                [false, true].map(|hard| self.of_process(on, hard).map_or(RLIM_INFINITY, |limit| limit.value));
            (resource, soft.min(hard), hard)
        };
        let of_host = [
            (parameters::S_DESCRIPTORS, parameters::H_DESCRIPTORS, Resource::RLIMIT_NOFILE),
            (parameters::S_MAXPROC, parameters::H_MAXPROC, Resource::RLIMIT_NPROC),
            (parameters::S_MEMORYLOCKED, parameters::H_MEMORYLOCKED, Resource::RLIMIT_MEMLOCK),
            (parameters::S_LOCKS, parameters::H_LOCKS, Resource::RLIMIT_LOCKS),
        ];
        let of_host = of_host.into_iter().filter_map(|(soft, hard, resource)| {
            let soft = soft.get(parameters);
            let hard = hard.get(parameters);
            let hard = hard.or(soft)?;
            Some((resource, soft.unwrap_or(hard).min(hard), hard))
        });
        resources.into_iter().map(rlimit).chain(of_host).collect()
    }

    /// The first hard limit that the figures have passed.
    pub fn breach(self, usage: &Usage, cgroup: &Cgroup) -> Option<Breach> {
        let sampled = "the sum over its processes";
        let cpu = self.get(Limited::Cpu, true).filter(|limit| usage.cpu_us / 1_000_000 >= limit.value);
        let vmem = self.get(Limited::Vmem, true).filter(|limit| usage.vmem_bytes > limit.value);
        let memory = |limit: Limit| match cgroup.limits_memory() {
            true => Some(breach(limit, Amount::whole(cgroup.out_of_memory(limit.value)?), "its cgroup")),
            false => (usage.rss_bytes > limit.value).then(|| breach(limit, Amount::whole(usage.rss_bytes), sampled)),
        };
        cpu.map(|limit| cpu_breach(limit, usage, cgroup))
            .or_else(|| vmem.map(|limit| breach(limit, Amount::whole(usage.vmem_bytes), sampled)))
            .or_else(|| self.memory().and_then(memory))
    }
}

pub fn cpu_breach(limit: Limit, usage: &Usage, cgroup: &Cgroup) -> Breach {
    let source = if cgroup.tracks_processes() { "its cgroup" } else { "the sum over its processes" };
    breach(limit, Span::from(Duration::from_micros(usage.cpu_us)).into(), source)
}

pub fn breach(limit: Limit, reached: Amount, source: &str) -> Breach {
    Breach {
        limit: limit.on.complex(limit.hard).unwrap_or_default().into(),
        kind: if matches!(limit.on, Limited::RunTime | Limited::Cpu) { ValueType::Time } else { ValueType::Memory },
        allowed: Amount::whole(limit.value),
        reached,
        source: source.into(),
        too_small: false,
    }
}
