//! How much of each quota is in use.

use std::collections::BTreeMap;

use model::api::{QuotaScope, QuotaUse};
use model::{Amount, Value};

use crate::pools::table::QuotaKey;
use crate::scheduler::Scheduler;
use crate::site::quota::QuotaAmount;

impl Scheduler {
    /// Every share of a quota that is in use, and every limit on a resource that is not consumable.
    pub fn quotas(&self) -> Vec<QuotaUse> {
        let site = &self.site;
        // Each with its limit, and what is used of it.
        let mut shares: BTreeMap<QuotaKey, (Value, Option<Amount>)> = BTreeMap::new();
        for (key, pool) in &self.pools.quotas {
            if let Some(pool) = pool.map(|id| &self.pools[id])
                && pool.used() > Amount::ZERO
            {
                shares.insert(key.clone(), (Value::Number(pool.capacity), Some(pool.used())));
            }
        }
        for (set, compiled) in site.quota_sets.iter().enumerate() {
            for (position, rule) in compiled.rules.iter().enumerate() {
                for (complex, amount) in &rule.limits {
                    if let QuotaAmount::Fixed(limit) = amount
                        && !site.complexes[*complex].is_consumable()
                    {
                        let key = QuotaKey { rule: (set, position), scope: QuotaScope::default(), complex: *complex };
                        shares.insert(key, (limit.clone(), None));
                    }
                }
            }
        }
        let mut uses = Vec::with_capacity(shares.len());
        for (QuotaKey { rule: (set, rule), scope, complex }, (limit, used)) in shares {
            let complex = &site.complexes[complex];
            let set = site.quota_sets[set].name.clone();
            uses.push(QuotaUse { set, rule, scope, complex: complex.name.clone(), kind: complex.kind, limit, used });
        }
        uses
    }
}
