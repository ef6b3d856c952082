//! The sizes of a job that a queue can bound or fill in, and that every dialect has a word for.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{ResourceSpec, Shape};
use crate::amount::BadValue;
use crate::{Amount, NameValue, Span, ValueType};

/// A size in seconds, in bytes or as a count. Those for a slot, and the run time, are plain requests of a complex.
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

impl StandardResource {
    pub const ALL: [Self; 11] = [
        Self::RunTime,
        Self::Cpu,
        Self::SlotCpu,
        Self::Memory,
        Self::SlotMemory,
        Self::Vmem,
        Self::SlotVmem,
        Self::FileSize,
        Self::Hosts,
        Self::Slots,
        Self::HostSlots,
    ];

    /// Each total of memory, and the same for one slot.
    pub const MEMORIES: [(Self, Self); 2] = [(Self::Memory, Self::SlotMemory), (Self::Vmem, Self::SlotVmem)];

    /// What a queue's defaults and bounds call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::RunTime => "run_time",
            Self::Cpu => "cpu",
            Self::SlotCpu => "cpu_per_slot",
            Self::Memory => "memory",
            Self::SlotMemory => "memory_per_slot",
            Self::Vmem => "vmem",
            Self::SlotVmem => "vmem_per_slot",
            Self::FileSize => "file_size",
            Self::Hosts => "hosts",
            Self::Slots => "slots",
            Self::HostSlots => "slots_per_host",
        }
    }

    pub fn kind(self) -> ValueType {
        match self {
            Self::RunTime | Self::Cpu | Self::SlotCpu => ValueType::Time,
            Self::Memory | Self::SlotMemory | Self::Vmem | Self::SlotVmem | Self::FileSize => ValueType::Memory,
            Self::Hosts | Self::Slots | Self::HostSlots => ValueType::Int,
        }
    }

    /// The complex that it is an amount of, and whether it is a total that the task's slots share. Nothing for the
    /// sizes of the layout.
    pub fn complex(self) -> Option<(&'static str, bool)> {
        match self {
            Self::RunTime => Some(("h_rt", false)),
            Self::Cpu => Some(("h_cpu", true)),
            Self::SlotCpu => Some(("h_cpu", false)),
            Self::Memory => Some(("m_mem_free", true)),
            Self::SlotMemory => Some(("m_mem_free", false)),
            Self::Vmem => Some(("h_vmem", true)),
            Self::SlotVmem => Some(("h_vmem", false)),
            Self::FileSize => Some(("h_fsize", false)),
            Self::Hosts | Self::Slots | Self::HostSlots => None,
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|standard| name == standard.name())
    }

    /// A value as a queue's defaults and bounds write it.
    pub fn parse(self, text: &str) -> Result<u64, BadValue> {
        let amount = match self.kind() {
            ValueType::Time => Amount::parse_duration(text)?,
            kind => kind.parse_amount(text)?,
        };
        if amount < Amount::ZERO {
            return Err(BadValue { text: text.into(), expected: "0 or more" });
        }
        Ok(amount.to_u64())
    }

    /// Reads an entry such as `run_time=1:00:00`. Nothing for 0, which is no bound and no default.
    pub fn read(entry: &NameValue) -> Option<(Self, u64)> {
        let standard = Self::named(&entry.name)?;
        match standard.parse(&entry.value).ok()? {
            0 => None,
            value => Some((standard, value)),
        }
    }

    /// Its value in a list of such entries.
    pub fn find_in(self, entries: &[NameValue]) -> Option<u64> {
        let (_, value) = Self::read(entries.iter().find(|entry| entry.name == self.name())?)?;
        Some(value)
    }

    pub fn show(self, value: u64) -> String {
        match self.kind() {
            _ if value == u64::MAX => "INFINITY".into(),
            ValueType::Time => Span::from_seconds(value.try_into().unwrap_or(i64::MAX)).to_string(),
            kind => kind.show_amount(Amount::whole(value)),
        }
    }
}

/// For front ends and for a queue's defaults, which work on a request before it is admitted.
impl ResourceSpec {
    /// Nothing for what it leaves open or unlimited.
    pub fn amount(&self, standard: StandardResource) -> Option<u64> {
        let Some((_, is_total)) = standard.complex() else { return self.size_of_shape(standard) };
        if is_total {
            return self.totals.iter().find(|(known, _)| *known == standard).map(|(_, value)| *value);
        }
        let amount = self.hard_amount(standard)?;
        if amount.is_infinite() { None } else { Some(amount.to_u64()) }
    }

    /// Whether it asks in so many words for no limit.
    pub fn is_unlimited(&self, standard: StandardResource) -> bool {
        self.hard_amount(standard).is_some_and(Amount::is_infinite)
    }

    fn hard_amount(&self, standard: StandardResource) -> Option<Amount> {
        let (complex, _) = standard.complex()?;
        standard.kind().parse_amount(NameValue::find(&self.hard, complex)?).ok()
    }

    fn size_of_shape(&self, standard: StandardResource) -> Option<u64> {
        match (standard, &self.shape) {
            (StandardResource::Slots, _) | (StandardResource::HostSlots, Shape::Serial) => {
                Some(self.slot_bounds().min.into())
            }
            (StandardResource::HostSlots, Shape::Hosts(parts)) => parts.iter().map(|part| part.slots.into()).max(),
            (StandardResource::HostSlots, Shape::Chunks { slots, .. }) => Some((*slots).into()),
            (StandardResource::Hosts, Shape::Serial) => Some(1),
            (StandardResource::Hosts, Shape::Hosts(parts)) => Some(parts.iter().map(|it| u64::from(it.hosts)).sum()),
            _ => None,
        }
    }

    /// Hosts and slots are set through the shape instead.
    pub fn set_amount(&mut self, standard: StandardResource, value: u64) {
        let Some((complex, is_total)) = standard.complex() else { return };
        if is_total {
            self.clear_amount(standard);
            self.totals.push((standard, value));
            self.totals.sort_unstable();
        } else {
            self.request(complex, value);
        }
    }

    pub fn clear_amount(&mut self, standard: StandardResource) {
        let Some((complex, is_total)) = standard.complex() else { return };
        if is_total {
            self.totals.retain(|(known, _)| *known != standard);
        } else {
            self.hard.retain(|request| request.name != complex);
        }
    }

    /// Adds a hard request, in place of any for the same complex.
    pub fn request(&mut self, complex: &str, value: impl ToString) {
        self.hard.retain(|request| request.name != complex);
        self.hard.push(NameValue::new(complex, value.to_string()));
    }

    /// The hard requests as listings and accounting show them, with each slot's part of the totals.
    pub fn requests(&self) -> Cow<'_, [NameValue]> {
        let mut requests = Cow::from(&self.hard);
        for &(standard, total) in &self.totals {
            let Some((complex, _)) = standard.complex() else { continue };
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
