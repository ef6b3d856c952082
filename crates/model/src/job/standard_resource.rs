//! The sizes of a job that a queue can bound or fill in.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{ResourceSpec, Shape};
use crate::{NameValue, Span, ValueType};

/// Seconds, bytes or a count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum StandardResource {
    RunTime,
    Cpu,
    SlotCpu,
    Memory,
    SlotMemory,
    Vmem,
    SlotVmem,
    FileSize,
    Hosts,
    Slots,
    /// The most that it needs on one host.
    HostSlots,
}

/// Where a demand keeps a measure.
enum Place {
    Request(&'static str),
    /// In its totals, from which each slot gets a part of this complex.
    Total(&'static str),
    Shape,
}

impl StandardResource {
    const TABLE: [(Self, &str, ValueType, Place); 11] = [
        (Self::RunTime, "run_time", ValueType::Time, Place::Request("h_rt")),
        (Self::Cpu, "cpu", ValueType::Time, Place::Total("h_cpu")),
        (Self::SlotCpu, "cpu_per_slot", ValueType::Time, Place::Request("h_cpu")),
        (Self::Memory, "memory", ValueType::Memory, Place::Total("m_mem_free")),
        (Self::SlotMemory, "memory_per_slot", ValueType::Memory, Place::Request("m_mem_free")),
        (Self::Vmem, "vmem", ValueType::Memory, Place::Total("h_vmem")),
        (Self::SlotVmem, "vmem_per_slot", ValueType::Memory, Place::Request("h_vmem")),
        (Self::FileSize, "file_size", ValueType::Memory, Place::Request("h_fsize")),
        (Self::Hosts, "hosts", ValueType::Int, Place::Shape),
        (Self::Slots, "slots", ValueType::Int, Place::Shape),
        (Self::HostSlots, "slots_per_host", ValueType::Int, Place::Shape),
    ];

    /// Each total of memory, and the same for one slot.
    pub const MEMORIES: [(Self, Self); 2] = [(Self::Memory, Self::SlotMemory), (Self::Vmem, Self::SlotVmem)];

    pub fn name(self) -> &'static str {
        Self::TABLE[self as usize].1
    }

    pub fn kind(self) -> ValueType {
        Self::TABLE[self as usize].2
    }

    fn place(self) -> &'static Place {
        &Self::TABLE[self as usize].3
    }

    /// `run_time=1:00:00`
    pub fn read(setting: &NameValue) -> Option<(Self, u64)> {
        let (standard, _, kind, _) = Self::TABLE.iter().find(|(_, name, ..)| setting.name == *name)?;
        Some((*standard, kind.parse_amount(&setting.value).ok()?.to_u64()))
    }

    pub fn show(self, value: u64) -> String {
        match self.kind() {
            _ if value == u64::MAX => "INFINITY".into(),
            ValueType::Time => Span::from_seconds(value.try_into().unwrap_or(i64::MAX)).to_string(),
            kind => kind.show_amount(crate::Amount::whole(value)),
        }
    }
}

impl ResourceSpec {
    /// Nothing for what it leaves open.
    pub fn amount(&self, standard: StandardResource) -> Option<u64> {
        match (standard.place(), &self.shape) {
            (Place::Request(complex), _) => {
                let amount = standard.kind().parse_amount(NameValue::find(&self.hard, complex)?).ok()?;
                (!amount.is_infinite()).then(|| amount.to_u64())
            }
            (Place::Total(_), _) => self.totals.iter().find(|(known, _)| *known == standard).map(|(_, value)| *value),
            (Place::Shape, _) if standard == StandardResource::Slots => Some(self.slot_bounds().min.into()),
            (Place::Shape, shape) if standard == StandardResource::HostSlots => match shape {
                Shape::Serial => Some(self.slot_bounds().min.into()),
                Shape::Hosts(parts) => parts.iter().map(|part| part.slots.into()).max(),
                Shape::Chunks { slots, .. } => Some((*slots).into()),
                Shape::Parallel { .. } => None,
            },
            (Place::Shape, Shape::Serial) => Some(1),
            (Place::Shape, Shape::Hosts(parts)) => Some(parts.iter().map(|part| u64::from(part.hosts)).sum()),
            (Place::Shape, Shape::Parallel { .. } | Shape::Chunks { .. }) => None,
        }
    }

    /// What a limit on the measure is held against. Unlike [`Self::amount`], it counts a request for no limit at all,
    /// and memory that is asked for each slot.
    pub fn extent(&self, standard: StandardResource) -> Option<u64> {
        if let Some(value) = self.amount(standard) {
            return Some(value);
        }
        let (Place::Request(complex) | Place::Total(complex)) = standard.place() else { return None };
        let each = standard.kind().parse_amount(NameValue::find(&self.hard, complex)?).ok()?;
        if each.is_infinite() {
            return Some(u64::MAX);
        }
        // CPU time for each slot may bound each process, and then says nothing of the sum.
        (standard != StandardResource::Cpu).then(|| each.times(self.slot_bounds().min).to_u64())
    }

    /// Hosts and slots are set through the shape instead.
    pub fn set_amount(&mut self, standard: StandardResource, value: u64) {
        match standard.place() {
            Place::Request(complex) => self.request(complex, value),
            Place::Total(_) => {
                self.totals.retain(|(known, _)| *known != standard);
                self.totals.push((standard, value));
                self.totals.sort_unstable();
            }
            Place::Shape => {}
        }
    }

    pub fn clear_amount(&mut self, standard: StandardResource) {
        match standard.place() {
            Place::Request(complex) => self.hard.retain(|request| request.name != *complex),
            Place::Total(_) => self.totals.retain(|(known, _)| *known != standard),
            Place::Shape => {}
        }
    }

    /// Adds a hard request, in place of any for the same complex.
    pub fn request(&mut self, complex: &str, value: impl ToString) {
        self.hard.retain(|request| request.name != complex);
        self.hard.push(NameValue::new(complex, value.to_string()));
    }

    /// The hard requests, with each slot's part of the totals. Where both are given, the total holds.
    pub fn requests(&self) -> Cow<'_, [NameValue]> {
        let mut requests = Cow::from(&self.hard);
        for &(standard, total) in &self.totals {
            let Place::Total(complex) = *standard.place() else { continue };
            let each = total.div_ceil(self.slot_bounds().min.max(1).into());
            requests.to_mut().retain(|request| request.name != complex);
            requests.to_mut().push(NameValue::new(complex, each.to_string()));
        }
        requests
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_in_the_order_of_the_variants() {
        assert!(StandardResource::TABLE.iter().enumerate().all(|(at, (standard, ..))| *standard as usize == at));
    }

    #[test]
    fn slots_share_a_total_and_none_of_it_is_rounded_away() {
        let mut resources = ResourceSpec { shape: Shape::Chunks { count: 3, slots: 1 }, ..ResourceSpec::default() };
        resources.set_amount(StandardResource::Memory, 100);
        assert_eq!(*resources.requests(), [NameValue::new("m_mem_free", "34")]);
        resources.set_amount(StandardResource::SlotMemory, 50);
        assert_eq!(*resources.requests(), [NameValue::new("m_mem_free", "34")]);
        resources.clear_amount(StandardResource::Memory);
        assert_eq!(*resources.requests(), [NameValue::new("m_mem_free", "50")]);
    }
}
