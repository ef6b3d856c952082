//! Parallel and checkpoint environments, usersets, projects and users.

use serde::{Deserialize, Serialize};

use crate::Name;
use crate::job::CheckpointWhen;

/// A site's command: `[user@]/path [argument...]`, with `$job_id` and its kin still to be filled in.
/// Where a signal may stand instead, `command` is its name or number.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    pub user: Option<Name>,
    pub command: Name,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pe {
    pub pe_name: Name,
    pub slots: u32,
    pub user_lists: Vec<Name>,
    pub xuser_lists: Vec<Name>,
    pub start_proc_args: Option<Hook>,
    pub stop_proc_args: Option<Hook>,
    pub allocation_rule: AllocationRule,
    pub control_slaves: bool,
    pub job_is_first_task: bool,
    pub urgency_slots: UrgencySlots,
    pub accounting_summary: bool,
    pub qsort_args: Option<Name>,
}

impl Default for Pe {
    fn default() -> Self {
        Self {
            pe_name: "template".into(),
            slots: 0,
            user_lists: Vec::new(),
            xuser_lists: Vec::new(),
            start_proc_args: None,
            stop_proc_args: None,
            allocation_rule: AllocationRule::OneHost,
            control_slaves: false,
            job_is_first_task: true,
            urgency_slots: UrgencySlots::Min,
            accounting_summary: false,
            qsort_args: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AllocationRule {
    /// `$pe_slots`
    OneHost,
    FillUp,
    RoundRobin,
    PerHost(u32),
}

/// The slots that a waiting job with a range counts as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UrgencySlots {
    Min,
    Max,
    Average,
    Count(u32),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    pub ckpt_name: Name,
    pub interface: CheckpointInterface,
    pub ckpt_command: Option<Hook>,
    pub migr_command: Option<Hook>,
    pub restart_command: Option<Hook>,
    pub clean_command: Option<Hook>,
    pub ckpt_dir: Name,
    pub signal: Option<Name>,
    pub when: CheckpointWhen,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CheckpointInterface {
    #[default]
    UserDefined,
    Transparent,
    ApplicationLevel,
    Hibernator,
    Cpr,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Userset {
    pub name: Name,
    pub kind: UsersetKind,
    pub fshare: u32,
    pub oticket: u32,
    /// Users, and Unix groups as `@group`.
    pub entries: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UsersetKind {
    pub acl: bool,
    pub department: bool,
}

impl Default for UsersetKind {
    fn default() -> Self {
        Self { acl: true, department: false }
    }
}

impl Userset {
    pub fn has(&self, user: &str, group: &str) -> bool {
        self.entries.iter().any(|entry| entry == user || entry.strip_prefix('@') == Some(group))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Project {
    pub name: Name,
    pub oticket: u32,
    pub fshare: u32,
    pub acl: Vec<Name>,
    pub xacl: Vec<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct User {
    pub name: Name,
    pub oticket: u32,
    pub fshare: u32,
    /// When a user who was made automatically, and has no jobs, is removed. In seconds since the epoch; 0 is never.
    pub delete_time: u64,
    pub default_project: Option<Name>,
}
