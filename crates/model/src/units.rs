//! Resources whose units have names (type RSMAP): `gpu=2(0 1)`, `port=3(80 8080-8081)`, or `gpu=2` for `2(0 1)`.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::config::{Config, GLOBAL_HOST};
use crate::exec::{Gpu, HostFacts};
use crate::{Name, NameValue, ValueType};

/// The complex that an execd fills with its NVIDIA devices.
pub const GPU: &str = "gpu";

/// Sites number their GPUs `0` or `gpu0`.
pub fn gpu_number(unit: &str) -> Option<usize> {
    unit.strip_prefix("gpu").or(unit.strip_prefix("GPU")).unwrap_or(unit).parse().ok()
}

pub fn gpu_named<'a>(gpus: &'a [Gpu], unit: &str) -> Option<&'a Gpu> {
    match gpu_number(unit) {
        Some(number) => gpus.iter().find(|gpu| gpu.number as usize == number),
        None => gpus.iter().find(|gpu| gpu.uuid == unit || gpu.device == unit),
    }
}

/// The units of one resource that a task holds on one host, or on the global host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub complex: Name,
    pub place: Name,
    #[serde(rename = "instances")]
    pub units: Vec<Name>,
}

impl Grant {
    pub fn is_seen_on(&self, host: &str) -> bool {
        self.place == host || self.place == GLOBAL_HOST
    }
}

/// `gpu=node1=(0 1)`
impl std::fmt::Display for Grant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}={}=({})", self.complex, self.place, self.units.join(" "))
    }
}

/// The units that a place has. A name that is listed twice is two units.
#[derive(Debug)]
pub struct Inventory<'a> {
    pub count: u32,
    entries: Vec<Entry<'a>>,
}

#[derive(Debug)]
enum Entry<'a> {
    Word(&'a str),
    Numbers(RangeInclusive<u32>),
}

impl<'a> Entry<'a> {
    fn parse(word: &'a str) -> Self {
        let range = word.split_once('-').and_then(|(first, last)| Some(first.parse().ok()?..=last.parse().ok()?));
        range.map_or(Self::Word(word), Self::Numbers)
    }

    fn count(&self) -> u64 {
        match self {
            Self::Word(_) => 1,
            Self::Numbers(range) => (u64::from(*range.end()) + 1).saturating_sub((*range.start()).into()),
        }
    }
}

impl<'a> Inventory<'a> {
    /// Nothing unless the list has as many names as the count says.
    pub fn parse(text: &'a str) -> Option<Self> {
        let Some((count, list)) = text.split_once('(') else {
            let count: u32 = text.parse().ok()?;
            let numbers = count.checked_sub(1).map(|last| Entry::Numbers(0..=last));
            return Some(Self { count, entries: numbers.into_iter().collect() });
        };
        let list = list.strip_suffix(')').filter(|list| !list.contains(['(', ')', ',']))?;
        let (count, entries): (u32, Vec<_>) =
            (count.parse().ok()?, list.split_whitespace().map(Entry::parse).collect());
        (entries.iter().map(Entry::count).sum::<u64>() == count.into()).then_some(Self { count, entries })
    }

    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.entries.iter().flat_map(|entry| {
            let (word, numbers) = match entry {
                Entry::Word(word) => (Some(Name::from(*word)), None),
                Entry::Numbers(range) => (None, Some(range.clone())),
            };
            word.into_iter().chain(numbers.into_iter().flatten().map(|number| number.to_string().into()))
        })
    }

    /// The names that are written out, which may be paths.
    pub fn words(&self) -> impl Iterator<Item = &'a str> {
        self.entries.iter().filter_map(|entry| if let Entry::Word(word) = entry { Some(*word) } else { None })
    }
}

impl Config {
    /// What `complex_values` gives a host, else what the host found. Nothing for a complex of another type.
    pub fn inventory<'a>(&'a self, complex: &str, host: &str, facts: Option<&'a HostFacts>) -> Option<Inventory<'a>> {
        self.complexes.get(complex).filter(|complex| complex.kind == ValueType::Map)?;
        let configured = self.exec_hosts.get(host).and_then(|host| NameValue::find(&host.complex_values, complex));
        Inventory::parse(configured.or_else(|| NameValue::find(&facts?.capacities, complex))?)
    }

    /// A site that has redefined `gpu`, or set `gpu=0` on the host, hands its GPUs out in its own way.
    pub fn hands_out_gpus(&self, host: &str, facts: &HostFacts) -> bool {
        let is_map = self.complexes.get(GPU).is_some_and(|complex| complex.kind == ValueType::Map);
        is_map && self.inventory(GPU, host, Some(facts)).is_none_or(|inventory| inventory.count > 0)
    }

    /// Whether a host's `complex_values` names a GPU that its execd has failed to list. Such a GPU cannot be told from
    /// the others, unless it is named by its path.
    pub fn names_unlisted_gpus(&self, host: &str, facts: &HostFacts) -> bool {
        if facts.gpu_error.is_none() {
            return false;
        }
        let Some(inventory) = self.inventory(GPU, host, Some(facts)) else { return false };
        inventory.names().any(|name| !name.starts_with("/dev/") && gpu_named(&facts.gpus, &name).is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_must_match_the_count() {
        let names = |text| Inventory::parse(text).map(|it| it.names().collect::<Vec<_>>().join(" "));
        assert_eq!(names("3").unwrap(), "0 1 2");
        assert_eq!(names("0").unwrap(), "");
        assert_eq!(names("5(a-b 7-9  a-b)").unwrap(), "a-b 7 8 9 a-b");
        for bad in ["", "-1", "1.5", "2(a)", "1(a", "1(a,b)", "(a)", "1(9-7)", "1(0-4294967295)"] {
            assert_eq!(names(bad), None, "{bad}");
        }
    }
}
