//! How a task's slots lie over hosts. A parallel environment and a list of nodes both become a [`Layout`].

use super::request::Requirement;
use crate::Name;

/// From `min` to `max`, both included. `max` is `u32::MAX` where the range is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CountRange {
    pub min: u32,
    pub max: u32,
}

impl CountRange {
    pub const ONE_OR_MORE: Self = Self { min: 1, max: u32::MAX };

    pub const fn exactly(count: u32) -> Self {
        Self { min: count, max: count }
    }
}

/// The order in which ranks are dealt to hosts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Distribution {
    /// Each host is filled before the next is used.
    #[default]
    Block,
    /// Each host gets one rank in turn.
    Cyclic,
}

/// One way to lay a task out.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// Never empty. The script runs on a host of the first, and no two share a host. Where there are several, each has
    /// an exact number of hosts and of ranks on each.
    pub parts: Vec<LayoutPart>,
    pub distribution: Distribution,
    /// All its slots are in one queue.
    pub single_queue: bool,
    /// The parallel environment whose slots, access lists and hooks come with it.
    pub pe: Option<Name>,
}

/// Some hosts of which the same is wanted. A rank is a group of slots that stay together in one queue instance.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LayoutPart {
    pub hosts: CountRange,
    /// The counts that will do, on all these hosts together. The largest that fits is taken.
    pub ranks: Vec<CountRange>,
    pub slots_per_rank: u32,
    /// Set if every host has exactly so many.
    pub ranks_per_host: Option<u32>,
    /// What these hosts must have besides the job's own properties.
    pub properties: Vec<Name>,
    /// On these hosts, each replaces the job's own requirement of the same resource.
    pub requirements: Vec<Requirement>,
}

impl LayoutPart {
    /// Ranks of one slot each.
    pub fn new(hosts: CountRange, ranks: Vec<CountRange>) -> Self {
        Self { hosts, ranks, slots_per_rank: 1, ranks_per_host: None, properties: Vec::new(), requirements: Vec::new() }
    }

    pub fn min_slots(&self) -> u32 {
        let ranks = self.ranks.iter().map(|range| range.min).min().unwrap_or(1);
        ranks.saturating_mul(self.slots_per_rank).max(1)
    }

    pub fn max_slots(&self) -> u32 {
        let ranks = self.ranks.iter().map(|range| range.max).max().unwrap_or(1);
        ranks.saturating_mul(self.slots_per_rank)
    }

    /// Its slots come in multiples of this.
    pub fn slot_step(&self) -> u32 {
        self.ranks_per_host.unwrap_or(1).saturating_mul(self.slots_per_rank).max(1)
    }

    /// A host that has fewer slots than this is of no use to it.
    pub fn min_slots_on_a_host(&self) -> u32 {
        if self.hosts.max == 1 { self.min_slots() } else { self.slot_step() }
    }

    fn max_slots_within(&self, available: u32) -> Option<u32> {
        let step = self.slot_step();
        let mut best = None;
        for range in &self.ranks {
            let slots = range.max.saturating_mul(self.slots_per_rank).min(available) / step * step;
            if slots >= range.min.saturating_mul(self.slots_per_rank).max(1) {
                best = best.max(Some(slots));
            }
        }
        best
    }
}

impl Layout {
    /// So many slots on one host, in any of its queues.
    pub fn one_host(slots: u32) -> Self {
        Self::of(LayoutPart::new(CountRange::exactly(1), vec![CountRange::exactly(slots)]))
    }

    pub fn of(part: LayoutPart) -> Self {
        Self { parts: vec![part], distribution: Distribution::Block, single_queue: false, pe: None }
    }

    pub fn min_slots(&self) -> u32 {
        self.parts.iter().map(LayoutPart::min_slots).fold(0, u32::saturating_add)
    }

    pub fn max_slots(&self) -> u32 {
        self.parts.iter().map(LayoutPart::max_slots).fold(0, u32::saturating_add)
    }

    /// The most slots that it can use out of `available`. Nothing if no count that it allows is so small.
    pub fn max_slots_within(&self, available: u32) -> Option<u32> {
        match &self.parts[..] {
            [only] => only.max_slots_within(available),
            _ if self.min_slots() <= available => Some(self.min_slots()),
            _ => None,
        }
    }

    /// Whether it has several parts, or one that asks for things of its own.
    pub fn has_distinct_parts(&self) -> bool {
        self.parts.len() > 1
            || self.parts.iter().any(|part| !part.requirements.is_empty() || !part.properties.is_empty())
    }

    /// Whether it takes one host, and asks nothing of it but what the job asks.
    pub fn is_one_host(&self) -> bool {
        !self.single_queue && matches!(&self.parts[..], [only] if only.hosts.max == 1)
    }

    /// The part that the host at this position in an allocation belongs to.
    pub fn part_of_host(&self, mut position: usize) -> usize {
        for (index, part) in self.parts.iter().enumerate() {
            match position.checked_sub(part.hosts.max as usize) {
                Some(later) => position = later,
                None => return index,
            }
        }
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_allowed_count_is_a_whole_number_of_hosts_and_ranks() {
        let ranks = vec![CountRange { min: 2, max: 4 }, CountRange { min: 9, max: 12 }];
        let mut part = LayoutPart::new(CountRange::ONE_OR_MORE, ranks);
        let within = |part: &LayoutPart, available| Layout::of(part.clone()).max_slots_within(available);
        assert_eq!([1, 3, 8, 11].map(|slots| within(&part, slots)), [None, Some(3), Some(4), Some(11)]);
        part.ranks_per_host = Some(5);
        assert_eq!([9, 11].map(|slots| within(&part, slots)), [None, Some(10)]);
        part.slots_per_rank = 2;
        assert_eq!([19, 25].map(|slots| within(&part, slots)), [None, Some(20)]);
    }
}
