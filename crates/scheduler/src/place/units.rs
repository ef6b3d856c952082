//! Which units of an RSMAP a task gets. Matching only counts them; they are named when the task is placed.

use std::collections::{BTreeMap, BTreeSet};

use model::config::GLOBAL_HOST;
use model::job::Allocation;
use model::resource::Scope;
use model::units::{Grant, Inventory};
use model::{Amount, ValueType};

use super::matcher::Matcher;
use crate::ids::ComplexId;
use crate::pools::pool::Debit;
use crate::pools::units::UnitsInUse;
use crate::request::CompiledRequest;

impl<'a> Matcher<'a> {
    /// The first free units of each place. Nothing if one has too few.
    pub fn grants(
        &self,
        request: &CompiledRequest,
        allocation: &Allocation,
        in_use: &UnitsInUse,
    ) -> Option<Vec<Grant>> {
        let is_named = |&id: &ComplexId| self.site.complexes[id].kind == ValueType::Map;
        let named: BTreeSet<ComplexId> = request.all_needs().map(|need| need.complex).filter(is_named).collect();
        let mut grants = Vec::new();
        for id in named {
            for (place, amount) in self.units_wanted(request, allocation, id) {
                // A queue's capacity alone gives a count and no names.
                if amount > Amount::ZERO
                    && let Some(inventory) = self.inventory(id, place)
                {
                    let count = amount.to_u64() as usize;
                    grants.push(in_use.first_free(place, &self.site.complexes[id].name, &inventory, count)?);
                }
            }
        }
        Some(grants)
    }

    /// By the host that has them, or the global one.
    fn units_wanted<'b>(
        &self,
        request: &CompiledRequest,
        allocation: &'b Allocation,
        id: ComplexId,
    ) -> BTreeMap<&'b str, Amount> {
        let mut wanted = BTreeMap::new();
        for (position, host) in allocation.hosts().into_iter().enumerate() {
            let request = request.on_host(position);
            let Some(need) = request.needs.iter().find(|need| need.complex == id) else { continue };
            if position > 0 && matches!(need.scope, Scope::Job { .. }) {
                continue;
            }
            let place = if self.inventory(id, host).is_some() { host } else { GLOBAL_HOST };
            *wanted.entry(place).or_default() += need.on_one_host(allocation.slots_on(host), request.slots_per_rank());
        }
        wanted
    }

    fn inventory(&self, id: ComplexId, place: &str) -> Option<Inventory<'a>> {
        let facts = self.availability.inputs().get(place).and_then(|input| input.facts());
        self.site.config.inventory(&self.site.complexes[id].name, place, facts)
    }

    /// A task keeps its units when their complex is redefined, so it is debited for no fewer.
    pub(super) fn debit_units(&self, grants: &[Grant], debits: &mut Vec<Debit>) {
        let site = self.site;
        for grant in grants {
            let layer = site.host_id(&grant.place).map_or(&site.global, |host| &site.hosts[host].layer);
            let Some(pool) = site.complex_id(&grant.complex).and_then(|id| layer.pool(id)) else { continue };
            let held = Amount::whole(grant.units.len() as u64);
            match debits.iter_mut().find(|(debited, _)| *debited == pool) {
                Some((_, amount)) => *amount = held.max(*amount),
                None => debits.push((pool, held)),
            }
        }
    }
}
