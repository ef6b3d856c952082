//! Resource quota sets, compiled: which rules cover which jobs and queue instances.

use fixedbitset::FixedBitSet;
use model::config::{Config, Formula, QuotaFilter, QuotaRule, QuotaSet};
use model::pattern::wildcard;
use model::{Name, Value};

use super::tables::Site;
use crate::ids::{ComplexId, HostId, InstanceId, RuleId, value_of};
use crate::pools::table::ResourcePools;
use crate::task::ClassKey;

#[derive(Debug)]
pub(crate) struct CompiledSet {
    pub name: Name,
    pub rules: Vec<CompiledRule>,
}

#[derive(Debug)]
pub(crate) struct CompiledRule {
    pub rule: QuotaRule,
    /// Its name, or its number from 1.
    pub label: Name,
    /// Those that its filters on queues and hosts admit.
    pub instances: FixedBitSet,
    pub limits: Vec<(ComplexId, QuotaAmount)>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum QuotaAmount {
    Fixed(Value),
    /// Worked out from each host's own values.
    Formula(Formula),
}

/// A rule that has no such filter admits all.
pub(crate) fn passes(filter: Option<&QuotaFilter>, matches: impl Fn(&str) -> bool) -> bool {
    filter.is_none_or(|filter| filter.admits(matches))
}

impl CompiledRule {
    /// It covers no queue instance yet.
    fn new(position: usize, rule: &QuotaRule, site: &Site) -> Self {
        let mut limits = Vec::new();
        for limit in &rule.limits {
            let Some(id) = site.complex_id(&limit.complex) else { continue };
            if let Some(formula) = &limit.formula {
                limits.push((id, QuotaAmount::Formula(formula.clone())));
            } else if let Some(value) = site.complexes[id].value(&limit.value) {
                limits.push((id, QuotaAmount::Fixed(value)));
            }
        }
        let label = rule.name.clone().unwrap_or_else(|| (position + 1).to_string().into());
        Self { rule: rule.clone(), label, instances: FixedBitSet::new(), limits }
    }

    /// Whether it gives each host one share, which every job there draws on.
    fn is_for_whole_hosts(&self) -> bool {
        let QuotaRule { users, projects, pes, queues, hosts, .. } = &self.rule;
        let is_everyone = |filter: &QuotaFilter| !filter.each && filter.include == ["*"] && filter.exclude.is_empty();
        users.as_ref().is_none_or(is_everyone)
            && projects.is_none()
            && pes.is_none()
            && !is_for_each(queues)
            && is_for_each(hosts)
    }

    /// Whether the other has the same shares, and differs at most in the amounts that consumables are limited to.
    fn differs_only_in_amounts(&self, other: &Self, site: &Site) -> bool {
        let but_limits = |compiled: &Self| QuotaRule { limits: Vec::new(), ..compiled.rule.clone() };
        let is_alike = |((complex, own), (other_complex, other)): (&(ComplexId, _), &(ComplexId, _))| {
            let are_fixed = matches!((own, other), (&QuotaAmount::Fixed(_), &QuotaAmount::Fixed(_)));
            complex == other_complex && (own == other || (are_fixed && site.complexes[*complex].is_consumable()))
        };
        but_limits(self) == but_limits(other)
            && self.limits.len() == other.limits.len()
            && self.limits.iter().zip(&other.limits).all(is_alike)
    }
}

/// Whether a filter gives each of its members a share of its own.
pub(crate) fn is_for_each(filter: &Option<QuotaFilter>) -> bool {
    filter.as_ref().is_some_and(|filter| filter.each)
}

impl Site {
    /// Works out which rules cover an instance. Returns whether that has changed.
    pub(super) fn update_quota_coverage(&mut self, id: InstanceId) -> bool {
        let mut sets = std::mem::take(&mut self.quota_sets);
        let instance = &self.instances[id];
        let mut has_changed = false;
        for CompiledRule { rule, instances, .. } in sets.iter_mut().flat_map(|set| &mut set.rules) {
            let covers = passes(rule.queues.as_ref(), |entry| wildcard(entry, &instance.name.queue))
                && passes(rule.hosts.as_ref(), |entry| self.host_matches(entry, instance.host));
            has_changed |= instances.contains(id.0) != covers;
            instances.grow(id.0 + 1);
            instances.set(id.0, covers);
        }
        self.quota_sets = sets;
        has_changed
    }

    /// See [`Host::quotas`](super::tables::Host::quotas).
    pub(super) fn quotas_on_whole_host(&self, host: HostId) -> Vec<RuleId> {
        let instances = &self.hosts[host].instances;
        let mut rules = Vec::new();
        for (number, set) in self.quota_sets.iter().enumerate() {
            // Of each set, the first rule that covers a slot is the one that holds.
            let first = set.rules.iter().position(|rule| instances.iter().any(|id| rule.instances.contains(id.0)));
            if let Some(position) = first
                && set.rules[position].is_for_whole_hosts()
                && instances.iter().all(|id| set.rules[position].instances.contains(id.0))
            {
                rules.push((number, position));
            }
        }
        rules
    }

    /// Takes in quota sets in which only amounts have changed. Returns false, and does nothing, if more has.
    pub fn update_quota_limits(&mut self, pools: &mut ResourcePools) -> bool {
        let enabled = self.config.quota_sets.iter().filter(|set| set.enabled);
        let new_sets: Vec<CompiledSet> = enabled.map(|set| CompiledSet::new(set, self)).collect();
        let is_alike = |(old, new): (&CompiledSet, &CompiledSet)| {
            // The shares of a host are remembered as full until something changes on that host.
            let is_rule_alike = |(old, new): (&CompiledRule, &CompiledRule)| {
                old.differs_only_in_amounts(new, self) && (old.limits == new.limits || !is_for_each(&old.rule.hosts))
            };
            old.name == new.name
                && old.rules.len() == new.rules.len()
                && old.rules.iter().zip(&new.rules).all(is_rule_alike)
        };
        if new_sets.len() != self.quota_sets.len() || !self.quota_sets.iter().zip(&new_sets).all(is_alike) {
            return false;
        }
        for (old, new) in self.quota_sets.iter_mut().zip(new_sets) {
            for (old, new) in old.rules.iter_mut().zip(new.rules) {
                old.rule = new.rule;
                old.limits = new.limits;
            }
        }
        pools.resize_quotas(|(set, rule), complex| match value_of(&self.quota_sets[set].rules[rule].limits, complex) {
            Some(QuotaAmount::Fixed(limit)) => limit.number(),
            _ => None,
        });
        true
    }
}

impl CompiledSet {
    pub(super) fn new(set: &QuotaSet, site: &Site) -> Self {
        let rules = set.rules.iter().enumerate().map(|(position, rule)| CompiledRule::new(position, rule, site));
        Self { name: set.name.clone(), rules: rules.collect() }
    }

    /// The positions of the rules whose filters on users and projects admit a class.
    pub fn rules_covering(&self, key: &ClassKey, config: &Config) -> Vec<usize> {
        let owner = &key.owner;
        let is_user = |entry: &str| match entry.strip_prefix('@') {
            Some(sets) => {
                config.usersets.values().any(|set| wildcard(sets, &set.name) && set.has(&owner.user, &owner.group))
            }
            None => wildcard(entry, &owner.user),
        };
        let is_project = |entry: &str| key.request.project.as_ref().is_some_and(|project| wildcard(entry, project));
        let mut covering = Vec::new();
        for (position, CompiledRule { rule, .. }) in self.rules.iter().enumerate() {
            if passes(rule.users.as_ref(), is_user) && passes(rule.projects.as_ref(), is_project) {
                covering.push(position);
            }
        }
        covering
    }
}
