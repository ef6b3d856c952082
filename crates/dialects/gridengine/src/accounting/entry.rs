//! The fields of accounting(5). `qacct` reads the master's records as entries too, so that they print like a file's.

use model::job::{ResourceSpec, Shape, SlotRange};
use model::{Name, NameValue};

pub const NONE: &str = "NONE";

/// The fields of getrusage(2) after the times, in the file's order.
pub const RUSAGE: [&str; 15] = [
    "ru_maxrss",
    "ru_ixrss",
    "ru_ismrss",
    "ru_idrss",
    "ru_isrss",
    "ru_minflt",
    "ru_majflt",
    "ru_nswap",
    "ru_inblock",
    "ru_oublock",
    "ru_msgsnd",
    "ru_msgrcv",
    "ru_nsignals",
    "ru_nvcsw",
    "ru_nivcsw",
];

/// Times are in seconds since the epoch, and 0 where there is none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub queue: Name,
    pub host: Name,
    pub group: Name,
    pub owner: Name,
    pub name: Name,
    pub job: u64,
    pub account: Name,
    pub priority: i32,
    pub submitted: i64,
    pub started: i64,
    pub ended: i64,
    pub failed: u32,
    pub exit_status: i32,
    pub wallclock: f64,
    pub user_time: f64,
    pub system_time: f64,
    /// See [`RUSAGE`]. The first is in KiB.
    pub rusage: [f64; RUSAGE.len()],
    pub project: Name,
    pub department: Name,
    pub pe: Name,
    pub slots: u32,
    /// 0 outside an array.
    pub task: u32,
    pub cpu: f64,
    /// Gigabyte-seconds.
    pub mem: f64,
    /// Gigabytes.
    pub io: f64,
    pub category: String,
    pub io_wait: f64,
    /// `NONE` for the job's own script.
    pub step: Name,
    pub max_vmem: f64,
    pub reservation: u64,
    pub reservation_submitted: i64,
}

/// The name, unless it is the word that stands for none.
pub fn unless(name: &Name, absent: &str) -> Option<Name> {
    (name != absent).then(|| name.clone())
}

impl Entry {
    /// The signal that ended it, as opposed to an exit status that only looks like one.
    pub(super) fn signal(&self) -> Option<i32> {
        (self.failed != 0 && self.exit_status > 128).then(|| self.exit_status - 128)
    }

    /// The operand of a flag in the category.
    pub(super) fn requested(&self, flag: &str) -> impl Iterator<Item = &str> {
        let mut hard = self.category.split(' ').take_while(|word| *word != "-soft");
        hard.find(|word| *word == flag).and_then(|_| hard.next()).into_iter().flat_map(|list| list.split(','))
    }

    /// What the job asked for, with the slots that it got. Nothing for a step, or for a job that never ran.
    pub fn resources(&self) -> Option<ResourceSpec> {
        let slots = vec![SlotRange { min: self.slots, max: self.slots }];
        let request = |text: &str| text.split_once('=').map(|(name, value)| NameValue::new(name, value));
        (self.started > 0 && self.slots > 0 && self.step == NONE).then(|| ResourceSpec {
            hard: self.requested("-l").filter_map(request).collect(),
            hard_queues: self.requested("-q").map(Name::from).collect(),
            shape: unless(&self.pe, NONE).map_or(Shape::Serial, |pe| Shape::Parallel { pe, slots }),
            project: unless(&self.project, NONE),
            ..ResourceSpec::default()
        })
    }
}
