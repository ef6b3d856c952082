//! Queues. Each attribute is declared once, in the list at the end.

use serde::{Deserialize, Serialize};

use super::Hook;
use crate::exec::Limited;
use crate::{Amount, Name, Setting, Span, Spelled};

/// An attribute's default, and its values for some hosts and `@groups`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PerHost<T> {
    pub default: T,
    pub overrides: Vec<(Name, T)>,
}

impl<T: PartialEq> PerHost<T> {
    /// The host's own value, else its group's, else the default. Nothing if its groups disagree.
    pub fn on(&self, host: &str, in_group: &dyn Fn(&str) -> bool) -> Option<&T> {
        if let Some((_, own)) = self.overrides.iter().find(|(name, _)| name == host) {
            return Some(own);
        }
        let mut values = self.overrides.iter().filter(|(name, _)| name.starts_with('@') && in_group(name));
        let first = values.next().map_or(&self.default, |(_, value)| value);
        values.all(|(_, value)| value == first).then_some(first)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Slots {
    Count(u32),
    /// As many as the host has processors. Written `$num_proc`.
    Processors,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueTypes {
    pub batch: bool,
    pub interactive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ShellStartMode {
    /// `#!` picks the interpreter; without one, `-S`, then the queue's shell.
    UnixBehavior,
    /// `-S`, then the queue's shell.
    PosixCompliant,
    /// Likewise, with the script on the shell's standard input.
    ScriptFromStdin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum InitialState {
    Default,
    Enabled,
    Disabled,
}

/// The queues on the same host that give way to this one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Subordination {
    #[default]
    None,
    /// Each is suspended once this queue has that many slots in use, or is full.
    Queues(Vec<(Name, Option<u32>)>),
    /// One task of theirs is suspended for each slot in use beyond `threshold`, over this queue and them.
    Slotwise { threshold: u32, queues: Vec<SlotwiseSubordinate> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlotwiseSubordinate {
    pub queue: Name,
    /// The queue with the highest number gives way first.
    pub seq_no: u32,
    /// Suspend the task that has run longest (`lr`), not the shortest (`sr`).
    pub longest_first: bool,
}

fn time(seconds: i64, text: &str) -> Spelled<Span> {
    Spelled::new(Span::from_seconds(seconds), text)
}

fn no_time_limit() -> Spelled<Span> {
    Spelled::new(Span::FOREVER, "INFINITY")
}

fn no_size_limit() -> Spelled<Amount> {
    Spelled::new(Amount::INFINITE, "INFINITY")
}

macro_rules! queue_attributes {
    ($($(#[$doc:meta])* $field:ident: $type:ty = $default:expr,)*) => {
        /// A queue across its hosts.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Queue {
            pub qname: Name,
            /// Hosts and `@groups`.
            pub hostlist: Vec<Name>,
            $($(#[$doc])* pub $field: PerHost<$type>,)*
        }

        /// A queue on one host.
        #[derive(Clone, Debug, PartialEq)]
        pub struct QueueSettings {
            $($(#[$doc])* pub $field: $type,)*
        }

        impl Default for Queue {
            fn default() -> Self {
                Self {
                    qname: "template".into(),
                    hostlist: Vec::new(),
                    $($field: PerHost { default: $default, overrides: Vec::new() },)*
                }
            }
        }

        impl Queue {
            /// The settings on one host, and the first attribute that is ambiguous there and so has its default.
            pub fn on(&self, host: &str, in_group: &dyn Fn(&str) -> bool) -> (QueueSettings, Option<&'static str>) {
                let mut ambiguous = None;
                let settings = QueueSettings {
                    $($field: self.$field.on(host, in_group).unwrap_or_else(|| {
                        ambiguous.get_or_insert(stringify!($field));
                        &self.$field.default
                    }).clone(),)*
                };
                (settings, ambiguous)
            }

            /// The hosts and groups that override anything.
            pub fn overriders(&self) -> std::collections::BTreeSet<&Name> {
                let mut names = std::collections::BTreeSet::new();
                $(names.extend(self.$field.overrides.iter().map(|(name, _)| name));)*
                names
            }
        }
    };
}

queue_attributes! {
    seq_no: u32 = 0,
    load_thresholds: Vec<Setting> = vec![Setting::new("np_load_avg", "1.75")],
    suspend_thresholds: Vec<Setting> = Vec::new(),
    nsuspend: u32 = 1,
    suspend_interval: Spelled<Span> = time(300, "00:05:00"),
    /// The nice value of its jobs.
    priority: i32 = 0,
    min_cpu_interval: Spelled<Span> = time(300, "00:05:00"),
    processors: Name = "UNDEFINED".into(),
    qtype: QueueTypes = QueueTypes { batch: true, interactive: true },
    ckpt_list: Vec<Name> = Vec::new(),
    pe_list: Vec<Name> = Vec::new(),
    rerun: bool = false,
    slots: Slots = Slots::Count(1),
    tmpdir: Name = "/tmp".into(),
    shell: Name = "/bin/sh".into(),
    prolog: Option<Hook> = None,
    epilog: Option<Hook> = None,
    shell_start_mode: ShellStartMode = ShellStartMode::PosixCompliant,
    starter_method: Option<Hook> = None,
    suspend_method: Option<Hook> = None,
    resume_method: Option<Hook> = None,
    terminate_method: Option<Hook> = None,
    notify: Spelled<Span> = time(60, "00:00:60"),
    owner_list: Vec<Name> = Vec::new(),
    user_lists: Vec<Name> = Vec::new(),
    xuser_lists: Vec<Name> = Vec::new(),
    subordinate_list: Subordination = Subordination::None,
    complex_values: Vec<Setting> = Vec::new(),
    projects: Vec<Name> = Vec::new(),
    xprojects: Vec<Name> = Vec::new(),
    calendar: Option<Name> = None,
    initial_state: InitialState = InitialState::Default,
    s_rt: Spelled<Span> = no_time_limit(),
    h_rt: Spelled<Span> = no_time_limit(),
    s_cpu: Spelled<Span> = no_time_limit(),
    h_cpu: Spelled<Span> = no_time_limit(),
    s_fsize: Spelled<Amount> = no_size_limit(),
    h_fsize: Spelled<Amount> = no_size_limit(),
    s_data: Spelled<Amount> = no_size_limit(),
    h_data: Spelled<Amount> = no_size_limit(),
    s_stack: Spelled<Amount> = no_size_limit(),
    h_stack: Spelled<Amount> = no_size_limit(),
    s_core: Spelled<Amount> = no_size_limit(),
    h_core: Spelled<Amount> = no_size_limit(),
    s_rss: Spelled<Amount> = no_size_limit(),
    h_rss: Spelled<Amount> = no_size_limit(),
    s_vmem: Spelled<Amount> = no_size_limit(),
    h_vmem: Spelled<Amount> = no_size_limit(),
}

impl Queue {
    pub fn named(name: &str) -> Self {
        Self { qname: name.into(), ..Self::default() }
    }
}

impl QueueSettings {
    pub fn limit(&self, on: Limited, hard: bool) -> Amount {
        let (soft_limit, hard_limit) = match on {
            Limited::RunTime => (self.s_rt.value.into(), self.h_rt.value.into()),
            Limited::Cpu => (self.s_cpu.value.into(), self.h_cpu.value.into()),
            Limited::FileSize => (self.s_fsize.value, self.h_fsize.value),
            Limited::Data => (self.s_data.value, self.h_data.value),
            Limited::Stack => (self.s_stack.value, self.h_stack.value),
            Limited::Core => (self.s_core.value, self.h_core.value),
            Limited::Rss => (self.s_rss.value, self.h_rss.value),
            Limited::Vmem => (self.s_vmem.value, self.h_vmem.value),
            Limited::ReservedMemory => return Amount::INFINITE,
        };
        if hard { hard_limit } else { soft_limit }
    }
}
