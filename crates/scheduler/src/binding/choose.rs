//! Which of one host's free processors a strategy takes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use model::binding::{Strategy, Unit};
use model::topology::{Core, CoreAddress, Processor, Topology};
use smallvec::SmallVec;

/// One unit of a host. It is free if all its processors are.
struct Piece {
    address: CoreAddress,
    node: u32,
    processors: SmallVec<[Processor; 2]>,
    free: bool,
}

/// A host, cut into the units of one strategy.
pub(super) struct Board<'a> {
    strategy: &'a Strategy,
    pieces: Vec<Piece>,
}

impl<'a> Board<'a> {
    pub fn new(topology: &Topology, strategy: &'a Strategy, taken: &BTreeSet<Processor>) -> Self {
        let mut pieces: Vec<Piece> = Vec::new();
        let mut add = |core: Core, processors: &[Processor]| {
            let same = match strategy.unit() {
                Unit::Thread | Unit::Core => None,
                Unit::Node => pieces.iter_mut().find(|piece| piece.node == core.node),
                Unit::Socket => pieces.iter_mut().find(|piece| piece.address.socket == core.address.socket),
            };
            let free = processors.iter().all(|processor| !taken.contains(processor));
            match same {
                Some(piece) => {
                    piece.processors.extend_from_slice(processors);
                    piece.free &= free;
                }
                None => {
                    pieces.push(Piece { address: core.address, node: core.node, processors: processors.into(), free })
                }
            }
        };
        for core in topology.cores() {
            match strategy.unit() {
                Unit::Thread => core.threads.chunks(1).for_each(|thread| add(core, thread)),
                _ => add(core, core.threads),
            }
        }
        Self { strategy, pieces }
    }

    pub fn free_units(&self) -> u32 {
        self.free().count() as u32
    }

    /// The processors for a task that has these slots here. What fits for some slots also fits for fewer.
    pub fn choose(&self, slots: u32) -> Option<BTreeSet<Processor>> {
        let count = self.strategy.units_for(slots) as usize;
        if count > self.free().count() {
            return None;
        }
        let chosen = match *self.strategy {
            Strategy::Linear { start: None, .. } => roomiest(self.free_by(|piece| piece.address.socket), count),
            Strategy::Linear { start: Some(start), .. } => self.run(self.position(start)?, 1, count)?,
            Strategy::Striding { step, start: Some(start), .. } => self.run(self.position(start)?, step, count)?,
            Strategy::Striding { step, start: None, .. } => {
                (0..self.pieces.len()).find_map(|first| self.run(first, step, count))?
            }
            Strategy::Explicit(ref cores) => {
                cores.iter().map(|&core| self.free_at(self.position(core)?)).collect::<Option<_>>()?
            }
            Strategy::Packed(_) => {
                let (nodes, sockets) = (self.free_by(|piece| piece.node), self.free_by(|piece| piece.address.socket));
                tightest(&nodes, count).or_else(|| tightest(&sockets, count)).unwrap_or_else(|| roomiest(nodes, count))
            }
        };
        Some(chosen.iter().flat_map(|piece| &piece.processors).copied().collect())
    }

    fn free(&self) -> impl Iterator<Item = &Piece> {
        self.pieces.iter().filter(|piece| piece.free)
    }

    fn free_at(&self, position: usize) -> Option<&Piece> {
        self.pieces.get(position).filter(|piece| piece.free)
    }

    fn free_by(&self, key: impl Fn(&Piece) -> u32) -> Vec<Vec<&Piece>> {
        let mut groups: BTreeMap<u32, Vec<&Piece>> = BTreeMap::new();
        self.free().for_each(|piece| groups.entry(key(piece)).or_default().push(piece));
        groups.into_values().collect()
    }

    fn position(&self, address: CoreAddress) -> Option<usize> {
        self.pieces.iter().position(|piece| piece.address == address)
    }

    fn run(&self, first: usize, step: u32, count: usize) -> Option<Vec<&Piece>> {
        (0..count).map(|index| self.free_at(first + index * step as usize)).collect()
    }
}

/// From the fullest group that has enough, which leaves the emptier ones to larger jobs.
fn tightest<'a>(groups: &[Vec<&'a Piece>], count: usize) -> Option<Vec<&'a Piece>> {
    let group = groups.iter().filter(|group| group.len() >= count).min_by_key(|group| group.len())?;
    Some(group[..count].to_vec())
}

/// From as few groups as will do.
fn roomiest(mut groups: Vec<Vec<&Piece>>, count: usize) -> Vec<&Piece> {
    groups.sort_by_key(|group| Reverse(group.len()));
    groups.into_iter().flatten().take(count).collect()
}
