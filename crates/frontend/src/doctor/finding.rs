//! What a check reports.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::Serialize;
use utoipa::ToSchema;

/// One problem, with its evidence and its fix.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Finding {
    pub severity: Severity,
    /// Names the check, for programs. It never changes.
    pub check: &'static str,
    pub subject: String,
    pub evidence: String,
    /// A command where there is one. Words in capitals are for the reader to fill in.
    #[serde(rename = "mend")]
    pub fix: String,
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Jobs or hosts are stuck until someone acts.
    Serious,
    Warning,
}

impl Severity {
    pub(super) fn finding(
        self,
        check: &'static str,
        subject: impl Display,
        evidence: impl Display,
        fix: impl Display,
    ) -> Finding {
        Finding {
            severity: self,
            check,
            subject: subject.to_string(),
            evidence: evidence.to_string(),
            fix: fix.to_string(),
        }
    }
}

/// Hosts and jobs with the same trouble make one finding.
pub(super) fn grouped<K: Ord, V>(pairs: impl IntoIterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut groups = BTreeMap::<K, Vec<V>>::new();
    for (key, value) in pairs {
        groups.entry(key).or_default().push(value);
    }
    groups
}
