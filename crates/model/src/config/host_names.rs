//! What hosts are called.
//!
//! The cluster knows a host by its short name, so no two of its hosts may have the same. A host's domain is remembered
//! too, if it has told it: a name or a pattern with another domain then does not mean that host.

use std::net::IpAddr;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::Problem;
use crate::Name;
use crate::pattern::{is_literal, wildcard};

pub fn is_address(name: &str) -> bool {
    name.parse::<IpAddr>().is_ok()
}

/// A host's name in the cluster: in lower case and without a domain. An address and a pattern are not cut, and a
/// `@group` stays as it is.
pub fn short_host_name(name: &str) -> Name {
    if name.starts_with('@') {
        return name.into();
    }
    match name.split_once('.') {
        Some((short, _)) if is_literal(name) && !is_address(name) => short.to_ascii_lowercase().into(),
        _ => name.to_ascii_lowercase().into(),
    }
}

/// The name in lower case, if it is a host's and has a domain.
pub fn full_host_name(name: &str) -> Option<Name> {
    let name = name.strip_suffix('.').unwrap_or(name);
    if short_host_name(name).len() < name.len() { Some(name.to_ascii_lowercase().into()) } else { None }
}

/// Whether two full names mean one host. One may leave out the end of the domain, as `n1.gpu` does.
fn is_same_host(one: &str, other: &str) -> bool {
    let extends = |long: &str, short: &str| long.strip_prefix(short).is_some_and(|rest| rest.starts_with('.'));
    one == other || extends(one, other) || extends(other, one)
}

/// Refuses a name with another domain than that of the host which is `known` by the same short name.
pub fn refuse_namesake(typed: &str, known: Option<&Name>) -> Result<(), Problem> {
    match (full_host_name(typed), known) {
        (Some(typed), Some(known)) if !is_same_host(&typed, known) => Err(format!(
            "{typed} is not {known}, and only one host of a cluster can be called {}",
            short_host_name(known)
        )),
        _ => Ok(()),
    }
}

/// The full names of some hosts, by their short names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FullNames(OrdMap<Name, Name>);

impl FullNames {
    /// Those of one host.
    pub fn of(name: &str) -> Self {
        full_host_name(name).map(|full| (short_host_name(name), full)).into_iter().collect()
    }

    /// Refuses a name that would be taken for another host's.
    pub fn check(&self, typed: &str) -> Result<(), Problem> {
        refuse_namesake(typed, self.0.get(&short_host_name(typed)))
    }

    /// Checks a name, and remembers its domain.
    pub fn add(&mut self, typed: &str) -> Result<(), Problem> {
        self.check(typed)?;
        if let Some(full) = full_host_name(typed) {
            self.0.entry(short_host_name(typed)).or_insert(full);
        }
        Ok(())
    }

    /// Returns whether it had another before.
    pub fn set(&mut self, host: &Name, full: Option<Name>) -> bool {
        let old = match &full {
            Some(full) => self.0.insert(host.clone(), full.clone()),
            None => self.0.remove(host),
        };
        old != full
    }

    /// The host's full name if it has told one, and else its short one.
    pub fn get<'a>(&'a self, host: &'a str) -> &'a str {
        self.0.get(host).map_or(host, Name::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Name> {
        self.0.values()
    }

    /// Whether a name or a wildcard, with or without a domain, means the host of this short name.
    pub fn matches(&self, pattern: &str, host: &str) -> bool {
        if pattern.bytes().any(|byte| byte.is_ascii_uppercase()) {
            return self.matches(&pattern.to_ascii_lowercase(), host);
        }
        let pattern = pattern.strip_suffix('.').unwrap_or(pattern);
        let label = match pattern.split_once('.') {
            Some((label, _)) if !is_address(host) => label,
            _ => return wildcard(pattern, host),
        };
        match self.0.get(host) {
            Some(full) => wildcard(pattern, full) || is_same_host(pattern, full),
            // The host has told no domain, so only its own name can mean it.
            None => label == host && !is_address(pattern),
        }
    }
}

impl FromIterator<(Name, Name)> for FullNames {
    fn from_iter<I: IntoIterator<Item = (Name, Name)>>(names: I) -> Self {
        Self(names.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_name_of_a_host_is_cut() {
        let typed = ["Node1.Example.org", "10.77.0.11", "*.GPU.example.org", "@Rack.1"];
        assert_eq!(typed.map(short_host_name), ["node1", "10.77.0.11", "*.gpu.example.org", "@Rack.1"]);
    }

    #[test]
    fn a_pattern_with_a_domain_matches_only_hosts_in_it() {
        let mut names = FullNames::default();
        names.add("g1.gpu.example.org").unwrap();
        names.add("C1.cpu.example.org").unwrap();
        let matching = |pattern| -> Vec<_> {
            ["g1", "c1", "bare", "10.0.0.1"].into_iter().filter(|host| names.matches(pattern, host)).collect()
        };
        assert_eq!(matching("*.GPU.example.org"), ["g1"]);
        assert_eq!(matching("*.example.org"), ["g1", "c1"]);
        assert_eq!(matching("?1"), ["g1", "c1"]);
        assert_eq!(matching("g1.gpu"), ["g1"]);
        assert_eq!(matching("bare.example.org."), ["bare"]);
        assert_eq!(matching("10.0.0.*"), ["10.0.0.1"]);
        assert!(matching("g1.cpu.example.org").is_empty() && matching("10").is_empty());
    }

    #[test]
    fn a_namesake_is_refused() {
        let mut names = FullNames::default();
        for same in ["n7", "n7.a.example.org", "N7.A.example.org.", "n7.a"] {
            names.add(same).unwrap();
        }
        assert!(names.add("n7.b.example.org").unwrap_err().contains("n7.b.example.org is not n7.a.example.org"));
    }
}
