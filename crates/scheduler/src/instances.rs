//! Which instances of an RSMAP a task gets. Matching only counts them; they are named when the task is placed.

use std::collections::{BTreeMap, BTreeSet};

use model::config::{Consumable, GLOBAL_HOST};
use model::job::Allocation;
use model::units::Grant;
use model::{Amount, Name, ValueType};

use crate::Scheduler;
use crate::counter::Debit;
use crate::site::Site;
use crate::wish::Wish;

/// How often each name is held, by place and complex.
#[derive(Default)]
pub(crate) struct Taken(BTreeMap<(Name, Name), BTreeMap<Name, u32>>);

impl Taken {
    pub fn count(&mut self, grants: &[Grant], add: bool) {
        for grant in grants {
            let held = self.0.entry((grant.place.clone(), grant.complex.clone())).or_default();
            for name in &grant.units {
                let holders = held.entry(name.clone()).or_default();
                *holders = if add { *holders + 1 } else { *holders - 1 };
            }
        }
    }
}

impl Scheduler {
    /// The first free instances of each place. Nothing if one has too few, so that none is ever shared.
    pub(crate) fn grants(&self, wish: &Wish, allocation: &Allocation) -> Option<Vec<Grant>> {
        let mut grants = Vec::new();
        let needs = wish.needs.iter().chain(wish.parts.iter().flat_map(|part| &part.needs));
        let named = needs.map(|need| need.complex).filter(|&id| self.site.complexes[id].kind == ValueType::Map);
        for id in named.collect::<BTreeSet<_>>() {
            let complex = &self.site.complexes[id].name;
            let inventory = |place: &str| {
                self.config.inventory(complex, place, self.inputs.get(place).and_then(|it| it.record.facts.as_ref()))
            };
            let mut wanted: BTreeMap<&str, Amount> = BTreeMap::new();
            for (index, host) in allocation.hosts().into_iter().enumerate() {
                let Some(need) = wish.on_host(index).needs.iter().find(|need| need.complex == id) else { continue };
                let times = match need.per {
                    Consumable::No | Consumable::PerSlot => allocation.slots_on(host),
                    Consumable::PerJob => (index == 0).into(),
                    Consumable::PerHost => 1,
                };
                let place = if inventory(host).is_some() { host } else { GLOBAL_HOST };
                *wanted.entry(place).or_default() += need.each.times(times);
            }
            for (place, amount) in wanted.into_iter().filter(|(_, amount)| *amount > Amount::ZERO) {
                // A queue's capacity alone gives a count and no names.
                let Some(inventory) = inventory(place) else { continue };
                let mut held = self.taken.0.get(&(place.into(), complex.clone())).cloned().unwrap_or_default();
                let is_free = |name: &Name| {
                    held.get_mut(name).filter(|holders| **holders > 0).map(|holders| *holders -= 1).is_none()
                };
                let count = amount.to_u64() as usize;
                let units: Vec<_> = inventory.names().filter(is_free).take(count).collect();
                if units.len() < count {
                    return None;
                }
                grants.push(Grant { complex: complex.clone(), place: place.into(), units });
            }
        }
        Some(grants)
    }
}

impl Site {
    /// A task keeps its instances when their complex is redefined, so it is debited for no fewer.
    pub(crate) fn debit_grants(&self, grants: &[Grant], debits: &mut Vec<Debit>) {
        for grant in grants {
            let layer = self.host_id(&grant.place).map_or(&self.global, |host| &self.hosts[host].layer);
            let Some(counter) = self.complex_id(&grant.complex).and_then(|id| layer.counter(id)) else { continue };
            let held = Amount::whole(grant.units.len() as u64);
            match debits.iter_mut().find(|(debited, _)| *debited == counter) {
                Some((_, amount)) => *amount = held.max(*amount),
                None => debits.push((counter, held)),
            }
        }
    }
}
