//! Resource quota sets. In each set, the first rule that matches a job applies.

use serde::{Deserialize, Serialize};

use super::Formula;
use crate::Name;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QuotaSet {
    pub name: Name,
    pub description: Option<Name>,
    pub enabled: bool,
    pub rules: Vec<QuotaRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QuotaRule {
    pub name: Option<Name>,
    pub users: Option<QuotaFilter>,
    pub projects: Option<QuotaFilter>,
    pub pes: Option<QuotaFilter>,
    pub queues: Option<QuotaFilter>,
    pub hosts: Option<QuotaFilter>,
    pub limits: Vec<QuotaLimit>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QuotaFilter {
    /// Written in braces: each member has the limit to itself.
    pub each: bool,
    /// Names, patterns, `@usersets` and `@groups`.
    pub include: Vec<Name>,
    /// Those written with `!`.
    pub exclude: Vec<Name>,
}

impl QuotaFilter {
    /// `matches` says whether one entry covers the member in question. `!*` alone admits only what has no member.
    pub fn admits(&self, matches: impl Fn(&str) -> bool) -> bool {
        let listed = |entries: &[Name]| entries.iter().any(|entry| matches(entry));
        (self.include.is_empty() || listed(&self.include)) && !listed(&self.exclude)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuotaLimit {
    pub complex: Name,
    /// As it was typed.
    pub value: Name,
    /// Set where the value is worked out from each host's own, such as `$num_proc*2`.
    pub formula: Option<Formula>,
}
