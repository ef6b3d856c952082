//! Execution hosts and groups of hosts.

use serde::{Deserialize, Serialize};

use crate::Name;
use crate::Setting;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExecHost {
    pub hostname: Name,
    pub load_scaling: Vec<Factor>,
    pub complex_values: Vec<Setting>,
    pub user_lists: Vec<Name>,
    pub xuser_lists: Vec<Name>,
    pub projects: Vec<Name>,
    pub xprojects: Vec<Name>,
    pub usage_scaling: Vec<Factor>,
    pub report_variables: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Factor {
    pub name: Name,
    pub value: f64,
}

impl Factor {
    pub fn find(factors: &[Self], name: &str) -> Option<f64> {
        factors.iter().find(|factor| factor.name == name).map(|factor| factor.value)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostGroup {
    /// Begins with `@`.
    pub group_name: Name,
    /// Hosts and other groups.
    pub hostlist: Vec<Name>,
}
