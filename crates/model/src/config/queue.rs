//! Queues. Each attribute is declared once, in the list at the end.

use serde::{Deserialize, Serialize};

use super::Meaning::{Hosts, Values};
use super::rules::{absolute_path, hosts_and_groups, nice_value, object_name, signal_or_command};
use super::{Admission, Attribute, Hook, Kind, Notation, PerHost, Problem, Style, Subordination};
use super::{is_none, list_words, record, words, written};
use crate::exec::LimitKind;
use crate::{Amount, Name, NameValue, Span, Spelled};

/// How many slots a queue has on one host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Slots {
    Count(u32),
    /// As many as the host has processors. Written `$num_proc`.
    Processors,
    /// The host's own, which all its queues then share: its `slots`, else those of its largest other queue, else its
    /// processors. Written `$host_slots`.
    Shared,
}

/// Which jobs a queue runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueTypes {
    pub batch: bool,
    pub interactive: bool,
}

/// How a script's interpreter is chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ShellStartMode {
    /// `#!` picks the interpreter; without one, `-S`, then the queue's shell.
    #[default]
    UnixBehavior,
    /// `-S`, then the queue's shell.
    PosixCompliant,
    /// Likewise, with the script on the shell's standard input.
    ScriptFromStdin,
}

/// The state of a queue on a host that it has just come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum InitialState {
    Default,
    Enabled,
    Disabled,
}

words!(ShellStartMode {
    UnixBehavior = "unix_behavior",
    PosixCompliant = "posix_compliant",
    ScriptFromStdin = "script_from_stdin",
});

words!(InitialState {
    Default = "default",
    Enabled = "enabled",
    Disabled = "disabled",
});

impl Notation for Slots {
    fn read(text: &str) -> Result<Self, Problem> {
        match text {
            "$num_proc" => Ok(Self::Processors),
            "$host_slots" => Ok(Self::Shared),
            _ => text.parse().map(Self::Count).map_err(|_| format!("\"{text}\" is not a count of slots or $num_proc")),
        }
    }

    fn write(&self, _: Style) -> String {
        match self {
            Self::Count(count) => count.to_string(),
            Self::Processors => "$num_proc".into(),
            Self::Shared => "$host_slots".into(),
        }
    }
}

impl Notation for QueueTypes {
    fn read(text: &str) -> Result<Self, Problem> {
        let mut types = Self { batch: false, interactive: false };
        for word in list_words(text).filter(|word| !is_none(word)) {
            match word.to_ascii_uppercase().as_str() {
                "BATCH" => types.batch = true,
                "INTERACTIVE" => types.interactive = true,
                _ => return Err(format!("\"{word}\" is not BATCH, INTERACTIVE or NONE")),
            }
        }
        Ok(types)
    }

    fn write(&self, _: Style) -> String {
        match (self.batch, self.interactive) {
            (true, true) => "BATCH INTERACTIVE",
            (true, false) => "BATCH",
            (false, true) => "INTERACTIVE",
            (false, false) => "NONE",
        }
        .into()
    }
}

fn no_time_limit() -> Spelled<Span> {
    Spelled::new(Span::FOREVER, "INFINITY")
}

fn no_size_limit() -> Spelled<Amount> {
    Spelled::new(Amount::INFINITE, "INFINITY")
}

/// Like [`record!`], for attributes that each host or group may override.
macro_rules! queue_attributes {
    ($($(#[$doc:meta])* $field:ident: $type:ty = $default:expr $(=> $($is:ident $(($detail:expr))?)+)?,)*) => {
        record! {
            /// A queue across its hosts.
            pub struct Queue spelled in spellings: Attribute::PLAIN => {
                qname: Name = "template".into() => must_be(object_name),
                /// Hosts and `@groups`.
                hostlist: Vec<Name> = Vec::new() => holds(Hosts) must_be(hosts_and_groups),
                $($(#[$doc])* $field: PerHost<$type> = PerHost { default: $default, overrides: Vec::new() }
                    $(=> $($is $(($detail))?)+)?,)*
            }
            besides {
                /// With none, it takes every job that its attributes allow.
                #[serde(skip_serializing_if = "Option::is_none")]
                admission: Option<Box<Admission>>,
            }
        }

        /// A queue on one host.
        #[derive(Clone, Debug, PartialEq)]
        pub struct QueueSettings {
            $($(#[$doc])* pub $field: $type,)*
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

            /// The queue as it is on one host, with no overrides.
            pub fn narrowed(&self, host: &str, in_group: &dyn Fn(&str) -> bool) -> Self {
                let (settings, _) = self.on(host, in_group);
                Self {
                    qname: self.qname.clone(),
                    hostlist: vec![host.into()],
                    $($field: PerHost { default: settings.$field, overrides: Vec::new() },)*
                    spellings: self.spellings.clone(),
                    admission: self.admission.clone(),
                }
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
    load_thresholds: Vec<NameValue> = vec![NameValue::new("np_load_avg", "1.75")] => holds(Values),
    suspend_thresholds: Vec<NameValue> = Vec::new() => holds(Values),
    nsuspend: u32 = 1,
    suspend_interval: Spelled<Span> = written("00:05:00"),
    /// The nice value of its jobs.
    priority: i32 = 0 => must_be(nice_value),
    min_cpu_interval: Spelled<Span> = written("00:05:00"),
    processors: Name = "UNDEFINED".into() => without_effect,
    qtype: QueueTypes = QueueTypes { batch: true, interactive: true },
    ckpt_list: Vec<Name> = Vec::new() => names(Kind::Checkpoint),
    pe_list: Vec<Name> = Vec::new() => names(Kind::Pe),
    rerun: bool = false,
    slots: Slots = Slots::Count(1),
    tmpdir: Name = "/tmp".into() => must_be(absolute_path),
    shell: Name = "/bin/sh".into() => must_be(absolute_path),
    prolog: Option<Hook> = None => verbatim,
    epilog: Option<Hook> = None => verbatim,
    shell_start_mode: ShellStartMode = ShellStartMode::PosixCompliant,
    starter_method: Option<Hook> = None => verbatim,
    suspend_method: Option<Hook> = None => verbatim must_be(signal_or_command),
    resume_method: Option<Hook> = None => verbatim must_be(signal_or_command),
    terminate_method: Option<Hook> = None => verbatim must_be(signal_or_command),
    notify: Spelled<Span> = written("00:00:60"),
    owner_list: Vec<Name> = Vec::new(),
    user_lists: Vec<Name> = Vec::new() => names(Kind::Userset),
    xuser_lists: Vec<Name> = Vec::new() => names(Kind::Userset),
    subordinate_list: Subordination = Subordination::None => names(Kind::Queue),
    complex_values: Vec<NameValue> = Vec::new() => holds(Values),
    projects: Vec<Name> = Vec::new() => names(Kind::Project),
    xprojects: Vec<Name> = Vec::new() => names(Kind::Project),
    calendar: Option<Name> = None => verbatim names(Kind::Calendar),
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
    pub fn limit(&self, on: LimitKind, hard: bool) -> Amount {
        let (soft_limit, hard_limit) = match on {
            LimitKind::RunTime => (self.s_rt.value.into(), self.h_rt.value.into()),
            LimitKind::Cpu => (self.s_cpu.value.into(), self.h_cpu.value.into()),
            LimitKind::FileSize => (self.s_fsize.value, self.h_fsize.value),
            LimitKind::Data => (self.s_data.value, self.h_data.value),
            LimitKind::Stack => (self.s_stack.value, self.h_stack.value),
            LimitKind::Core => (self.s_core.value, self.h_core.value),
            LimitKind::Rss => (self.s_rss.value, self.h_rss.value),
            LimitKind::Vmem => (self.s_vmem.value, self.h_vmem.value),
            LimitKind::ReservedMemory => return Amount::INFINITE,
        };
        if hard { hard_limit } else { soft_limit }
    }
}
