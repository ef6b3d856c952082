//! The rules of resource quota sets. An error's field is `set` or `set/number`, as `qconf` names a rule.

use std::collections::BTreeSet;

use crate::config::{Config, ConfigError, Kind, Notation, ObjectKey, Problem, QuotaLimit, QuotaRule, QuotaSet, Style};
use crate::config::{reads_back, rules};
use crate::{Name, pattern};

fn numbered(set: &QuotaSet) -> impl Iterator<Item = (String, &QuotaRule)> {
    set.rules.iter().zip(1..).map(|(rule, number)| (format!("{}/{number}", set.name), rule))
}

/// Every limit, after the name of its rule.
pub fn limits(sets: &[QuotaSet]) -> impl Iterator<Item = (String, &QuotaLimit)> {
    sets.iter().flat_map(numbered).flat_map(|(place, rule)| rule.limits.iter().map(move |limit| (place.clone(), limit)))
}

pub fn use_full_names(sets: &mut [QuotaSet], config: &Config) {
    for limit in sets.iter_mut().flat_map(|set| &mut set.rules).flat_map(|rule| &mut rule.limits) {
        config.use_full_name(&mut limit.complex);
    }
}

pub fn check(sets: &[QuotaSet]) -> Result<(), ConfigError> {
    let at = |place: &str, problem| ConfigError::new(ObjectKey::new(Kind::QuotaSets, ""), Some(place), problem);
    let mut names = BTreeSet::new();
    for set in sets {
        check_set(set, &mut names).map_err(|problem| at(&set.name, problem))?;
        let mut rule_names = BTreeSet::new();
        for (place, rule) in numbered(set) {
            check_rule(rule, &mut rule_names).map_err(|problem| at(&place, problem))?;
        }
    }
    Ok(())
}

fn check_set<'a>(set: &'a QuotaSet, names: &mut BTreeSet<&'a Name>) -> Result<(), Problem> {
    rules::object_name(&set.name)?;
    if !names.insert(&set.name) {
        Err("a set of that name already exists".into())
    } else if set.description.as_ref().is_some_and(|text| text.contains(|c: char| c == '"' || c.is_control())) {
        Err("a description may hold no quotation mark and no control character".into())
    } else if set.rules.is_empty() {
        Err("it has no rule; add one, such as \"limit to slots=10\"".into())
    } else {
        Ok(())
    }
}

fn check_rule<'a>(rule: &'a QuotaRule, names: &mut BTreeSet<&'a Name>) -> Result<(), Problem> {
    reads_back(rule, Style::PLAIN)?;
    if let Some(name) = rule.name.as_ref().filter(|name| !names.insert(name)) {
        return Err(format!("another rule of the set is named \"{name}\""));
    }
    let is_one_host = |hosts: &[Name]| matches!(hosts, [host] if pattern::is_literal(host) && !host.starts_with('@'));
    let per_host = rule.hosts.as_ref().is_some_and(|hosts| hosts.each || is_one_host(&hosts.include));
    match rule.limits.iter().find(|limit| limit.formula.is_some()) {
        Some(limit) if !per_host => Err(format!("{} is worked out for each host; write hosts {{*}}", limit.value)),
        _ => Ok(()),
    }
}

/// A filter may name what does not exist yet, but more often that is a slip.
pub fn unknown_members(config: &Config, before: &Config) -> Vec<String> {
    let mut warnings = Vec::new();
    for (place, rule) in config.quota_sets.iter().filter(|set| !before.quota_sets.contains(set)).flat_map(numbered) {
        for (word, filter) in rule.filters() {
            for entry in filter.include.iter().chain(&filter.exclude).filter(|entry| pattern::is_literal(entry)) {
                let (kind, name) = match (word, entry.strip_prefix('@')) {
                    ("users", Some(set)) => (Kind::Userset, set),
                    ("hosts", Some(_)) => (Kind::HostGroup, entry.as_str()),
                    ("projects", _) => (Kind::Project, entry.as_str()),
                    ("pes", _) => (Kind::Pe, entry.as_str()),
                    ("queues", _) => (Kind::Queue, entry.as_str()),
                    _ => continue,
                };
                if !config.has(kind, name) {
                    warnings.push(format!(
                        "quota rule {place}: {word} {}: {}",
                        filter.write(Style::PLAIN),
                        config.lacks(kind, name)
                    ));
                }
            }
        }
    }
    warnings
}
