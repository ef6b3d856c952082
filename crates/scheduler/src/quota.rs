//! Resource quotas: which rule covers a slot, and the counter that it is debited from.

use fixedbitset::FixedBitSet;
use model::api::{QuotaScope, QuotaUse};
use model::config::{Config, Consumable, QuotaFilter, QuotaRule, QuotaSet};
use model::pattern::wildcard;
use model::reason::{HostReason, Origin};
use model::{Amount, Name, Value};

use crate::counter::CounterId;
use crate::matching::Matcher;
use crate::site::{ComplexId, HostId, InstanceId, PeId, Site, value_of};
use crate::wish::Wish;
use crate::{Claim, Scheduler};

#[derive(Debug)]
pub(crate) struct CompiledSet {
    name: Name,
    rules: Vec<CompiledRule>,
}

#[derive(Debug)]
struct CompiledRule {
    rule: QuotaRule,
    /// Its name, or its number from 1.
    label: Name,
    instances: FixedBitSet,
    /// Each complex's place in the rule's limits.
    limits: Vec<(ComplexId, usize)>,
}

/// A rule, by its set's place and its own.
pub(crate) type RuleId = (usize, usize);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QuotaKey {
    rule: RuleId,
    scope: QuotaScope,
    complex: ComplexId,
}

fn passes(filter: Option<&QuotaFilter>, matches: impl Fn(&str) -> bool) -> bool {
    filter.is_none_or(|filter| filter.admits(matches))
}

impl CompiledSet {
    pub fn new(set: &QuotaSet, site: &Site) -> Self {
        let compile = |(index, rule): (usize, &QuotaRule)| {
            let covers = |&id: &InstanceId| {
                let instance = &site.instances[id];
                passes(rule.queues.as_ref(), |entry| wildcard(entry, &instance.name.queue))
                    && passes(rule.hosts.as_ref(), |entry| site.host_matches(entry, instance.host))
            };
            let limits = rule.limits.iter().enumerate();
            CompiledRule {
                rule: rule.clone(),
                label: rule.name.clone().unwrap_or_else(|| (index + 1).to_string().into()),
                instances: site.instance_ids().filter(covers).map(|id| id.0).collect(),
                limits: limits.filter_map(|(at, limit)| Some((site.complex_id(&limit.complex)?, at))).collect(),
            }
        };
        Self { name: set.name.clone(), rules: set.rules.iter().enumerate().map(compile).collect() }
    }

    pub fn rules_covering(&self, claim: &Claim, config: &Config) -> Vec<usize> {
        let (owner, project) = (&claim.owner, claim.resources.project.as_ref());
        let is_user = |entry: &str| match entry.strip_prefix('@') {
            Some(sets) => {
                config.usersets.values().any(|set| wildcard(sets, &set.name) && set.has(&owner.user, &owner.group))
            }
            None => wildcard(entry, &owner.user),
        };
        let covers = |rule: &QuotaRule| {
            passes(rule.users.as_ref(), is_user)
                && passes(rule.projects.as_ref(), |entry| project.is_some_and(|project| wildcard(entry, project)))
        };
        (0..self.rules.len()).filter(|&index| covers(&self.rules[index].rule)).collect()
    }
}

impl Site {
    fn rule(&self, (set, rule): RuleId) -> &CompiledRule {
        &self.quota_sets[set].rules[rule]
    }

    /// The rule of each set that covers a slot on `instance`. With no instance, those that cover it wherever it lies.
    pub(crate) fn quota_rules<'a>(
        &'a self,
        wish: &'a Wish,
        pe: Option<PeId>,
        instance: Option<InstanceId>,
    ) -> impl Iterator<Item = RuleId> + 'a {
        let pe = pe.map(|pe| &self.pes[pe].0.pe_name);
        let sets = if wish.claim.resources.reservation.is_some() { &[][..] } else { &wish.quota_rules };
        sets.iter().enumerate().filter_map(move |(set, rules)| {
            let mut rules = rules.iter().map(|&rule| (set, rule)).filter(|&id| {
                passes(self.rule(id).rule.pes.as_ref(), |entry| pe.is_some_and(|pe| wildcard(entry, pe)))
            });
            match instance {
                Some(instance) => rules.find(|&id| self.rule(id).instances.contains(instance.0)),
                None => {
                    rules.next().filter(|&id| self.rule(id).rule.queues.is_none() && self.rule(id).rule.hosts.is_none())
                }
            }
        })
    }

    fn quota_scope(&self, id: RuleId, wish: &Wish, pe: Option<PeId>, instance: Option<InstanceId>) -> QuotaScope {
        let rule = &self.rule(id).rule;
        let each = |filter: &Option<QuotaFilter>, member: Option<&Name>| {
            member.filter(|_| filter.as_ref().is_some_and(|filter| filter.each)).cloned()
        };
        let place = instance.map(|instance| &self.instances[instance].name);
        QuotaScope {
            user: each(&rule.users, Some(&wish.claim.owner.user)),
            project: each(&rule.projects, wish.claim.resources.project.as_ref()),
            pe: each(&rule.pes, pe.map(|pe| &self.pes[pe].0.pe_name)),
            queue: each(&rule.queues, place.map(|place| &place.queue)),
            host: each(&rule.hosts, place.map(|place| &place.host)),
        }
    }

    fn quota_origin(&self, id: RuleId, scope: &QuotaScope) -> Origin {
        let QuotaScope { user, project, pe, queue, host } = scope;
        let members = [("users", user), ("projects", project), ("pes", pe), ("queues", queue), ("hosts", host)];
        let words: Vec<String> =
            members.iter().filter_map(|(word, member)| Some(format!("{word} {}", member.as_ref()?))).collect();
        Origin::Quota {
            set: self.quota_sets[id.0].name.clone(),
            rule: self.rule(id).label.clone(),
            scope: words.join(" ").into(),
        }
    }
}

impl Matcher<'_> {
    /// The counter for this job's share of a rule's limit on `complex`, if the rule has one.
    pub fn quota_counter(
        &mut self,
        rule: RuleId,
        complex: ComplexId,
        wish: &Wish,
        pe: Option<PeId>,
        instance: Option<InstanceId>,
    ) -> Option<CounterId> {
        value_of(&self.site.rule(rule).limits, complex)?;
        let key = QuotaKey { rule, scope: self.site.quota_scope(rule, wish, pe, instance), complex };
        if let Some(&known) = self.counters.quotas.get(&key) {
            return known;
        }
        let capacity = self.quota_limit(rule, complex, instance).and_then(|limit| limit.number());
        let counter =
            capacity.map(|capacity| self.counters.add(complex, capacity, self.site.quota_origin(rule, &key.scope)));
        self.counters.quotas.insert(key, counter);
        let has_formula = self.site.rule(rule).rule.limits.iter().any(|limit| limit.formula.is_some());
        if let Some((counter, instance)) = counter.zip(instance).filter(|_| has_formula) {
            let host = self.site.instances[instance].host;
            self.counters.by_formula.entry(host).or_default().push((counter, rule, instance));
        }
        counter
    }

    /// A quota's formula is worked out from values that are there from a host's first report on.
    pub fn work_out_formulas(&mut self, host: HostId) {
        for (id, rule, instance) in self.counters.by_formula.get(&host).cloned().unwrap_or_default() {
            let limit = self.quota_limit(rule, self.counters.all[id].complex, Some(instance));
            self.counters.all[id].capacity = limit.and_then(|limit| limit.number()).unwrap_or_default();
        }
    }

    /// A quota on a resource that is not consumable caps what each job may ask for.
    pub fn check_fixed_quotas(&self, wish: &Wish, pe: Option<PeId>, instance: InstanceId) -> Result<(), HostReason> {
        let site = self.site;
        for rule in site.quota_rules(wish, pe, Some(instance)) {
            for request in
                wish.hard.iter().filter(|request| site.complexes[request.complex].consumable == Consumable::No)
            {
                if let Some(limit) = self.quota_limit(rule, request.complex, Some(instance)) {
                    request.check(site, &limit, || {
                        site.quota_origin(rule, &site.quota_scope(rule, wish, pe, Some(instance)))
                    })?;
                }
            }
        }
        Ok(())
    }

    /// A formula that names a value which the host lacks allows nothing.
    fn quota_limit(&self, id: RuleId, complex: ComplexId, instance: Option<InstanceId>) -> Option<Value> {
        let (site, rule) = (self.site, self.site.rule(id));
        let limit = &rule.rule.limits[*value_of(&rule.limits, complex)?];
        let Some(formula) = &limit.formula else { return site.complexes[complex].kind.parse(&limit.value).ok() };
        let host = site.instances[instance?].host;
        let value = |name: &Name| {
            let id = site.complex_id(name)?;
            let capacity = site.hosts[host].layer.counter(id).map(|counter| self.counters.all[counter].capacity);
            let other = || site.hosts[host].layer.fixed(id).or(self.availability.hosts[host].load(id))?.number();
            capacity.or_else(other).map(Amount::to_f64)
        };
        Some(Value::Number(formula.evaluate(value).map_or(Amount::ZERO, Amount::from_f64)))
    }
}

impl Scheduler {
    /// Every share of a quota that is in use, and every limit on a resource that is not consumable.
    pub fn quotas(&mut self) -> Vec<QuotaUse> {
        self.compile();
        let site = &self.site;
        let entry = |key: &QuotaKey, limit: Value, used| {
            let complex = &site.complexes[key.complex];
            let set = site.quota_sets[key.rule.0].name.clone();
            let listed = QuotaUse {
                set,
                rule: key.rule.1,
                scope: key.scope.clone(),
                complex: complex.name.clone(),
                kind: complex.kind,
                limit,
                used,
            };
            (key.clone(), listed)
        };
        let counted =
            self.counters.quotas.iter().filter_map(|(key, counter)| Some((key, &self.counters.all[(*counter)?])));
        let mut uses: Vec<_> = counted
            .filter(|(_, counter)| counter.used > Amount::ZERO)
            .map(|(key, counter)| entry(key, Value::Number(counter.capacity), Some(counter.used)))
            .collect();
        for (set, compiled) in site.quota_sets.iter().enumerate() {
            for (index, rule) in compiled.rules.iter().enumerate() {
                for &(complex, at) in
                    rule.limits.iter().filter(|(id, _)| site.complexes[*id].consumable == Consumable::No)
                {
                    let key = QuotaKey { rule: (set, index), scope: QuotaScope::default(), complex };
                    uses.extend(
                        site.complexes[complex]
                            .kind
                            .parse(&rule.rule.limits[at].value)
                            .map(|limit| entry(&key, limit, None)),
                    );
                }
            }
        }
        uses.sort_by(|a, b| a.0.cmp(&b.0));
        uses.into_iter().map(|(_, listed)| listed).collect()
    }
}
