//! Parallel and checkpoint environments, usersets, projects and users.

use serde::{Deserialize, Serialize};

use super::rules::{object_name, signal, user_name};
use super::{Attribute, Kind, Notation, Problem, Style, is_none, list_words, record, words, written};
use crate::Name;
use crate::job::CheckpointWhen;

/// A site's command: `[user@]/path [argument...]`, with `$job_id` and its kin still to be filled in.
/// Where a signal may stand instead, `command` is its name or number.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    pub user: Option<Name>,
    pub command: Name,
}

impl Hook {
    /// The two parts of `user@command`. The user's name may hold an `@` itself, and so may the command's path.
    pub fn split_user(text: &str) -> Option<(&str, &str)> {
        let head = &text[..text.find(['/', ' ', '\t']).unwrap_or(text.len())];
        let at = head.rfind('@')?;
        Some((&text[..at], &text[at + 1..]))
    }
}

impl Notation for Hook {
    fn read(text: &str) -> Result<Self, Problem> {
        match Self::split_user(text) {
            Some((user, command)) => Ok(Self { user: Some(Name::read(user)?), command: Name::read(command)? }),
            None => Ok(Self { user: None, command: Name::read(text)? }),
        }
    }

    fn write(&self, _: Style) -> String {
        self.user.as_ref().map_or_else(|| self.command.to_string(), |user| format!("{user}@{}", self.command))
    }
}

record! {
    /// A parallel environment: how the slots of a job are spread over hosts, and what starts it.
    pub struct Pe spelled in spellings: Attribute::PLAIN => {
        pe_name: Name = "template".into() => must_be(object_name),
        slots: u32 = 0,
        user_lists: Vec<Name> = Vec::new() => names(Kind::Userset),
        xuser_lists: Vec<Name> = Vec::new() => names(Kind::Userset),
        start_proc_args: Option<Hook> = None => verbatim,
        stop_proc_args: Option<Hook> = None => verbatim,
        allocation_rule: AllocationRule = AllocationRule::OneHost,
        control_slaves: bool = false,
        job_is_first_task: bool = true,
        urgency_slots: UrgencySlots = UrgencySlots::Min,
        accounting_summary: bool = false,
        qsort_args: Option<Name> = None => verbatim without_effect,
    }
}

/// How a parallel environment spreads slots over hosts.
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

impl Notation for AllocationRule {
    fn read(text: &str) -> Result<Self, Problem> {
        match (text.to_ascii_lowercase().as_str(), text.parse()) {
            ("$pe_slots", _) => Ok(Self::OneHost),
            ("$fill_up", _) => Ok(Self::FillUp),
            ("$round_robin", _) => Ok(Self::RoundRobin),
            (_, Ok(count @ 1..)) => Ok(Self::PerHost(count)),
            _ => Err(format!("\"{text}\" is not $pe_slots, $fill_up, $round_robin or a count of 1 or more")),
        }
    }

    fn write(&self, _: Style) -> String {
        match self {
            Self::OneHost => "$pe_slots".into(),
            Self::FillUp => "$fill_up".into(),
            Self::RoundRobin => "$round_robin".into(),
            Self::PerHost(count) => count.to_string(),
        }
    }
}

impl Notation for UrgencySlots {
    fn read(text: &str) -> Result<Self, Problem> {
        let word = [Self::Min, Self::Max, Self::Average]
            .into_iter()
            .find(|word| word.write(Style::PLAIN).eq_ignore_ascii_case(text));
        word.or(text.parse().ok().map(Self::Count)).ok_or_else(|| format!("\"{text}\" is not min, max, avg or a count"))
    }

    fn write(&self, _: Style) -> String {
        match self {
            Self::Min => "min".into(),
            Self::Max => "max".into(),
            Self::Average => "avg".into(),
            Self::Count(count) => count.to_string(),
        }
    }
}

record! {
    /// A checkpoint environment: how a job saves its state, and when.
    pub struct Checkpoint spelled in spellings: Attribute::PLAIN.lower_case() => {
        ckpt_name: Name = Name::default() => must_be(object_name),
        interface: CheckpointInterface = CheckpointInterface::UserDefined => verbatim,
        ckpt_command: Option<Hook> = None => verbatim,
        migr_command: Option<Hook> = None => verbatim,
        restart_command: Option<Hook> = None => verbatim,
        clean_command: Option<Hook> = None => verbatim,
        ckpt_dir: Name = "/tmp".into(),
        signal: Option<Name> = None => verbatim must_be(signal),
        when: CheckpointWhen = written("xs"),
    }
}

impl Notation for CheckpointWhen {
    fn read(text: &str) -> Result<Self, Problem> {
        if !is_none(text) && text != "n" && (text.is_empty() || !text.chars().all(|letter| "smxr".contains(letter))) {
            return Err(format!("\"{text}\" is not made of the letters s, m, x and r"));
        }
        let [shutdown, periodic, suspend, reschedule] = ['s', 'm', 'x', 'r'].map(|letter| text.contains(letter));
        Ok(Self { shutdown, periodic, suspend, reschedule, interval: None })
    }

    fn write(&self, _: Style) -> String {
        let set = [self.suspend, self.shutdown, self.periodic, self.reschedule];
        let letters: String = "xsmr".chars().zip(set).filter_map(|(letter, set)| set.then_some(letter)).collect();
        if letters.is_empty() { "none".into() } else { letters }
    }
}

/// Who saves and restarts a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CheckpointInterface {
    #[default]
    UserDefined,
    Transparent,
    ApplicationLevel,
    Hibernator,
    Cpr,
}

words!(CheckpointInterface {
    UserDefined = "userdefined",
    Transparent = "transparent",
    ApplicationLevel = "application-level",
    Hibernator = "hibernator",
    Cpr = "cpr",
});

record! {
    /// A named list of users and groups: an access list, a department, or both.
    pub struct Userset: Attribute::PLAIN => {
        name: Name = Name::default() => must_be(object_name),
        kind: UsersetKind = UsersetKind::default() => called("type"),
        fshare: u32 = 0,
        oticket: u32 = 0,
        /// Users, and Unix groups as `@group`.
        entries: Vec<Name> = Vec::new() => joined_by(","),
    }
}

/// What a userset is used as.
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

impl Notation for UsersetKind {
    fn read(text: &str) -> Result<Self, Problem> {
        let count = |kind: &str| list_words(text).filter(|word| word.eq_ignore_ascii_case(kind)).count();
        let acl = count("ACL");
        let department = count("DEPT");
        if acl + department != list_words(text).count().max(1) {
            return Err(format!("\"{text}\" is not ACL, DEPT or both"));
        }
        Ok(Self { acl: acl > 0, department: department > 0 })
    }

    fn write(&self, _: Style) -> String {
        [self.acl.then_some("ACL"), self.department.then_some("DEPT")]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" ")
    }
}

record! {
    /// What jobs are charged to, with its shares and who may use it.
    pub struct Project: Attribute::PLAIN => {
        name: Name = Name::default() => must_be(object_name),
        oticket: u32 = 0,
        fshare: u32 = 0,
        acl: Vec<Name> = Vec::new() => names(Kind::Userset),
        xacl: Vec<Name> = Vec::new() => names(Kind::Userset),
    }
}

record! {
    /// A user's shares and default project.
    pub struct User: Attribute::PLAIN => {
        name: Name = Name::default() => must_be(user_name),
        oticket: u32 = 0,
        fshare: u32 = 0,
        /// When a user who was made automatically, and has no jobs, is removed. In seconds since the epoch; 0 is never.
        delete_time: u64 = 0,
        default_project: Option<Name> = None => names(Kind::Project),
    }
}
