//! The part of a submission that decides when and where it runs. The master keeps it in memory.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Measure;
use crate::binding::Binding;
use crate::{Name, ReservationId, Setting, Span, TaskId, TaskRange, Timestamp, is_default};

/// Whose conventions a job follows: its variables, its output names and the commands on its `PATH`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dialect {
    #[default]
    GridEngine,
    Torque,
}

/// Where the life of a job differs between dialects.
#[derive(Clone, Copy, Debug)]
pub struct Customs {
    /// A job that names no queue goes to the default one, and gets the cluster's defaults.
    pub default_queue: bool,
    /// The exit statuses 99 and 100 send a job back to the queue.
    pub special_statuses: bool,
    /// A name can stand for the job, so it is neither a number nor a pattern.
    pub names_select: bool,
    /// To ask for more priority than one may have is an error. Otherwise the job gets what it may.
    pub refuses_priority: bool,
    /// A dependency on a job that never existed is met.
    pub forgives_unknown_predecessors: bool,
    /// A job may start processes on its hosts with no parallel environment. They are accounted as part of it.
    pub free_steps: bool,
    /// The usual seconds between SIGTERM and SIGKILL. With none, a job is killed at once.
    pub kill_delay: Option<u32>,
    /// Its milestones are logged, and it stays listed for a time after its end.
    pub chronicled: bool,
}

impl Dialect {
    pub const fn customs(self) -> Customs {
        match self {
            Self::GridEngine => Customs {
                default_queue: false,
                special_statuses: true,
                names_select: true,
                refuses_priority: true,
                forgives_unknown_predecessors: true,
                free_steps: false,
                kill_delay: None,
                chronicled: false,
            },
            Self::Torque => Customs {
                default_queue: true,
                special_statuses: false,
                names_select: false,
                refuses_priority: false,
                forgives_unknown_predecessors: false,
                free_steps: true,
                kill_delay: Some(2),
                chronicled: true,
            },
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobSpec {
    pub name: Name,
    #[serde(skip_serializing_if = "is_default")]
    pub dialect: Dialect,
    /// Shared by all jobs that ask for the same.
    pub demand: Arc<Demand>,
    #[serde(skip_serializing_if = "is_default")]
    pub array: Option<TaskRange>,
    /// The most tasks that may run at once.
    #[serde(skip_serializing_if = "is_default")]
    pub max_running: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub start_after: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub dependencies: Vec<Dependency>,
    /// It also waits for this many jobs that are yet to name it as their successor.
    #[serde(skip_serializing_if = "is_default")]
    pub unnamed_predecessors: u16,
    #[serde(skip_serializing_if = "is_default")]
    pub account: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub context: Vec<Setting>,
    #[serde(skip_serializing_if = "is_default")]
    pub mail: Mail,
    /// Unset leaves it to the queue.
    #[serde(skip_serializing_if = "is_default")]
    pub rerun: Option<bool>,
    /// Warn the job by a signal before it is suspended or killed.
    #[serde(skip_serializing_if = "is_default")]
    pub notify: bool,
    /// Someone is attached to the job's streams. It is never rerun.
    #[serde(skip_serializing_if = "is_default")]
    pub interactive: bool,
    /// Overrides the checkpoint environment's occasions.
    #[serde(skip_serializing_if = "is_default")]
    pub checkpoint_when: Option<CheckpointWhen>,
    /// A task that would enter the error state ends instead.
    #[serde(skip_serializing_if = "is_default")]
    pub no_error_state: bool,
    /// The DRMAA session that submitted it, by which a later process finds it again.
    #[serde(skip_serializing_if = "is_default")]
    pub session: Option<Name>,
}

impl JobSpec {
    pub fn tasks(&self) -> TaskRange {
        self.array.unwrap_or(TaskRange::single(1))
    }

    pub fn demand_mut(&mut self) -> &mut Demand {
        Arc::make_mut(&mut self.demand)
    }
}

/// All that the scheduler knows of a job, besides its owner and age. Equal demands of one owner form a class.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Demand {
    /// Resources that it must have. On admission, shortcuts become full names and times become seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub hard: Vec<Setting>,
    #[serde(skip_serializing_if = "is_default")]
    pub soft: Vec<Setting>,
    /// Patterns of the form `queue`, `queue@host` or `queue@@group`.
    #[serde(skip_serializing_if = "is_default")]
    pub hard_queues: Vec<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub soft_queues: Vec<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub master_queues: Vec<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub shape: Shape,
    /// Amounts for a task as a whole, which its slots share. See [`Demand::requests`].
    #[serde(skip_serializing_if = "is_default")]
    pub totals: Vec<(Measure, u64)>,
    /// What each of its hosts must have, or be called.
    #[serde(skip_serializing_if = "is_default")]
    pub properties: Vec<Name>,
    /// No other job runs on its hosts.
    #[serde(skip_serializing_if = "is_default")]
    pub whole_hosts: bool,
    /// What a dialect made all this from, and shows back. Nothing else reads it.
    #[serde(skip_serializing_if = "is_default")]
    pub written: Vec<Setting>,
    #[serde(skip_serializing_if = "is_default")]
    pub project: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub checkpoint: Option<Name>,
    /// The advance reservation that it runs in.
    #[serde(skip_serializing_if = "is_default")]
    pub reservation: Option<ReservationId>,
    /// Asks that room be kept for it while it waits.
    #[serde(skip_serializing_if = "is_default")]
    pub reserve: bool,
    /// It starts at once, in an interactive queue, or is refused.
    #[serde(skip_serializing_if = "is_default")]
    pub immediate: bool,
    /// POSIX priority, from -1023 to 1024.
    #[serde(skip_serializing_if = "is_default")]
    pub priority: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub job_share: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub override_tickets: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub deadline: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub binding: Option<Box<Binding>>,
}

/// How many slots a task takes, and how they lie over hosts.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Shape {
    /// One slot, or as many on one host as a hard `slots` request says.
    #[default]
    Serial,
    /// The most slots within `slots` that one parallel environment matching `pe` can give.
    Parallel { pe: Name, slots: Vec<SlotRange> },
    /// Different hosts of one queue. The allocation has them in the order of the parts.
    Hosts(Vec<HostPart>),
    /// `count` times `slots` in one queue. A chunk lies on one host, and a host may hold many.
    Chunks { count: u32, slots: u32 },
}

/// Some hosts of which the same is wanted.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct HostPart {
    pub hosts: u32,
    /// On each.
    pub slots: u32,
    /// These two add to the job's own.
    #[serde(skip_serializing_if = "is_default")]
    pub properties: Vec<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub requests: Vec<Setting>,
}

/// `max` is `u32::MAX` where the range is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SlotRange {
    pub min: u32,
    pub max: u32,
}

impl Demand {
    /// The queue that it names, if it names just one.
    pub fn queue(&self) -> Option<&str> {
        let [only] = &self.hard_queues[..] else { return None };
        only.split('@').next().filter(|queue| !queue.is_empty() && crate::pattern::is_literal(queue))
    }

    /// The fewest and the most slots that a task may be given.
    pub fn slot_bounds(&self) -> SlotRange {
        let exactly = |slots| SlotRange { min: slots, max: slots };
        match &self.shape {
            Shape::Hosts(parts) => {
                exactly(parts.iter().fold(0u32, |sum, part| sum.saturating_add(part.hosts.saturating_mul(part.slots))))
            }
            Shape::Chunks { count, slots } => exactly(count.saturating_mul(*slots)),
            Shape::Serial => {
                exactly(Setting::find(&self.hard, "slots").and_then(|slots| slots.parse().ok()).unwrap_or(1).max(1))
            }
            Shape::Parallel { slots, .. } => SlotRange {
                min: slots.iter().map(|range| range.min).min().unwrap_or(1),
                max: slots.iter().map(|range| range.max).max().unwrap_or(1),
            },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dependency {
    /// A job's id, or a name or pattern that is resolved at submission among the owner's jobs.
    pub on: Name,
    pub condition: Condition,
    /// Only this task of it counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task: Option<TaskId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Condition {
    /// Every task has ended, however it did.
    Ended,
    /// Every task exited with status 0. Otherwise the dependant is cancelled.
    Succeeded,
    /// Each task waits only for the tasks that cover the same numbers.
    TaskEnded,
    /// Every task has ended, and not all succeeded. Otherwise the dependant is cancelled.
    Failed,
    /// Every task has started. If the job ends without having run, the dependant is cancelled.
    Started,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mail {
    pub begin: bool,
    pub end: bool,
    pub abort: bool,
    pub suspend: bool,
    /// Empty means the owner at the submit host.
    pub to: Vec<Name>,
}

/// The occasions on which a job is checkpointed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckpointWhen {
    /// `s`: when its execd is shut down.
    pub shutdown: bool,
    /// `m`: every `min_cpu_interval` of the queue.
    pub periodic: bool,
    /// `x`: instead of being suspended.
    pub suspend: bool,
    /// `r`: it is requeued when its host is unknown for `reschedule_unknown`.
    pub reschedule: bool,
    /// Periodically, but no more often than this.
    pub interval: Option<Span>,
}
