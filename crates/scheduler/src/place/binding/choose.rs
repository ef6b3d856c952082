//! Which of one host's free processors a strategy takes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use model::binding::{Strategy, Unit};
use model::topology::{Core, CoreAddress, Processor, Topology};
use smallvec::SmallVec;

/// One unit of a host. It is free if all its processors are.
struct HostUnit {
    address: CoreAddress,
    node: u32,
    processors: SmallVec<[Processor; 2]>,
    free: bool,
}

/// A host, cut into the units of one strategy.
pub(super) struct HostUnits<'a> {
    strategy: &'a Strategy,
    units: Vec<HostUnit>,
}

impl<'a> HostUnits<'a> {
    pub fn new(topology: &Topology, strategy: &'a Strategy, taken: &BTreeSet<Processor>) -> Self {
        let mut units: Vec<HostUnit> = Vec::new();
        let mut add = |core: Core, processors: &[Processor]| {
            let same = match strategy.unit() {
                Unit::Thread | Unit::Core => None,
                Unit::Node => units.iter_mut().find(|unit| unit.node == core.node),
                Unit::Socket => units.iter_mut().find(|unit| unit.address.socket == core.address.socket),
            };
            let free = processors.iter().all(|processor| !taken.contains(processor));
            match same {
                Some(unit) => {
                    unit.processors.extend_from_slice(processors);
                    unit.free &= free;
                }
                None => {
                    units.push(HostUnit { address: core.address, node: core.node, processors: processors.into(), free })
                }
            }
        };
        for core in topology.cores() {
            match strategy.unit() {
                Unit::Thread => {
                    for thread in core.threads.chunks(1) {
                        add(core, thread);
                    }
                }
                _ => add(core, core.threads),
            }
        }
        Self { strategy, units }
    }

    pub fn free_count(&self) -> u32 {
        self.free().count() as u32
    }

    /// The processors for a task that has these slots here. What fits for some slots also fits for fewer.
    pub fn choose(&self, slots: u32) -> Option<BTreeSet<Processor>> {
        let count = self.strategy.units_for(slots) as usize;
        if count > self.free().count() {
            return None;
        }
        let chosen = match *self.strategy {
            Strategy::Linear { start: None, .. } => from_emptiest(self.free_by(|unit| unit.address.socket), count),
            Strategy::Linear { start: Some(start), .. } => self.run(self.position(start)?, 1, count)?,
            Strategy::Striding { step, start: Some(start), .. } => self.run(self.position(start)?, step, count)?,
            Strategy::Striding { step, start: None, .. } => {
                (0..self.units.len()).find_map(|first| self.run(first, step, count))?
            }
            Strategy::Explicit(ref cores) => {
                cores.iter().map(|&core| self.free_at(self.position(core)?)).collect::<Option<_>>()?
            }
            Strategy::Packed(_) => {
                let nodes = self.free_by(|unit| unit.node);
                let sockets = self.free_by(|unit| unit.address.socket);
                from_fullest(&nodes, count)
                    .or_else(|| from_fullest(&sockets, count))
                    .unwrap_or_else(|| from_emptiest(nodes, count))
            }
        };
        Some(chosen.iter().flat_map(|unit| &unit.processors).copied().collect())
    }

    fn free(&self) -> impl Iterator<Item = &HostUnit> {
        self.units.iter().filter(|unit| unit.free)
    }

    fn free_at(&self, position: usize) -> Option<&HostUnit> {
        self.units.get(position).filter(|unit| unit.free)
    }

    fn free_by(&self, key: impl Fn(&HostUnit) -> u32) -> Vec<Vec<&HostUnit>> {
        let mut groups: BTreeMap<u32, Vec<&HostUnit>> = BTreeMap::new();
        for unit in self.free() {
            groups.entry(key(unit)).or_default().push(unit);
        }
        groups.into_values().collect()
    }

    fn position(&self, address: CoreAddress) -> Option<usize> {
        self.units.iter().position(|unit| unit.address == address)
    }

    fn run(&self, first: usize, step: u32, count: usize) -> Option<Vec<&HostUnit>> {
        (0..count).map(|index| self.free_at(first + index * step as usize)).collect()
    }
}

/// From the fullest group that has enough, which leaves the emptier ones to larger jobs.
fn from_fullest<'a>(groups: &[Vec<&'a HostUnit>], count: usize) -> Option<Vec<&'a HostUnit>> {
    let group = groups.iter().filter(|group| group.len() >= count).min_by_key(|group| group.len())?;
    Some(group[..count].to_vec())
}

/// From as few groups as will do.
fn from_emptiest(mut groups: Vec<Vec<&HostUnit>>, count: usize) -> Vec<&HostUnit> {
    groups.sort_by_key(|group| Reverse(group.len()));
    groups.into_iter().flatten().take(count).collect()
}
