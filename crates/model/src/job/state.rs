//! Where a job stands. A task is waiting (in [`Job::waiting`]), running (it has a [`Run`]), or over.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Condition, Demand, JobSpec};
use crate::accounting::Usage;
use crate::binding::Bound;
use crate::instances::Grant;
use crate::{AttemptId, JobId, Name, QueueInstance, Span, TaskId, TaskSet, Timestamp, is_default};

/// A user, as the kernel of the host that they called from names them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Owner {
    pub user: Name,
    pub uid: u32,
    pub group: Name,
    pub gid: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    pub id: JobId,
    pub owner: Arc<Owner>,
    pub submitted: Timestamp,
    pub submit_host: Name,
    pub spec: JobSpec,
    /// Rises with each alteration, so that two of them cannot overwrite each other.
    #[serde(skip_serializing_if = "is_default")]
    pub revision: u32,
    /// Tasks that have not started, whether or not something holds them.
    pub waiting: TaskSet,
    #[serde(skip_serializing_if = "is_default")]
    pub holds: Holds,
    /// The jobs that it still waits for.
    #[serde(skip_serializing_if = "is_default")]
    pub predecessors: Vec<Predecessor>,
    /// Waiting tasks that a [`Condition::TaskEnded`] holds back.
    #[serde(skip_serializing_if = "is_default")]
    pub blocked: TaskSet,
    /// Waiting tasks in the error state, and why.
    #[serde(skip_serializing_if = "is_default")]
    pub errors: BTreeMap<TaskId, String>,
    /// Unfinished tasks that have been tried before.
    #[serde(skip_serializing_if = "is_default")]
    pub retries: BTreeMap<TaskId, Retry>,
    /// Tasks that are over and did not exit with status 0, deleted ones included.
    #[serde(skip_serializing_if = "is_default")]
    pub failed: TaskSet,
    /// Set once a task that ran is over.
    #[serde(skip_serializing_if = "is_default")]
    pub ran: Option<Box<Ran>>,
    /// Who last ended some of its waiting tasks, and why.
    #[serde(skip_serializing_if = "is_default")]
    pub dropped_by: Option<Box<Name>>,
    /// Tasks that were altered apart from their array.
    #[serde(skip_serializing_if = "is_default")]
    pub variants: Box<[Variant]>,
    /// When its last task ended.
    #[serde(skip_serializing_if = "is_default")]
    pub ended: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ran {
    /// Of the latest task.
    pub queue: Name,
    /// Of all of them.
    pub cpu_us: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    pub tasks: TaskSet,
    pub demand: Arc<Demand>,
}

impl Job {
    pub fn demand_of(&self, task: TaskId) -> &Arc<Demand> {
        let variant = self.variants.iter().find(|variant| variant.tasks.contains(task));
        variant.map_or(&self.spec.demand, |variant| &variant.demand)
    }

    /// The ready tasks that start next, and what they all ask for. Those that were altered apart come last.
    pub fn next_up(&self) -> (TaskSet, &Arc<Demand>) {
        let plain = self.variants.iter().fold(self.ready(), |ready, variant| ready.without(&variant.tasks));
        let altered = self.variants.iter().filter(|_| plain.is_empty());
        let mut altered = altered.map(|variant| (self.ready().intersection(&variant.tasks), &variant.demand));
        altered.find(|(tasks, _)| !tasks.is_empty()).unwrap_or((plain.clone(), &self.spec.demand))
    }

    /// The waiting tasks that no hold, dependency or error keeps from the scheduler.
    pub fn ready(&self) -> TaskSet {
        if self.waits_for_whole_jobs() {
            return TaskSet::default();
        }
        let mut ready = self.waiting.without(&self.holds.any()).without(&self.blocked);
        for &task in self.errors.keys() {
            ready.remove(task);
        }
        ready
    }

    pub fn waits_for_whole_jobs(&self) -> bool {
        self.spec.unnamed_predecessors > 0
            || self.predecessors.iter().any(|predecessor| predecessor.condition != Condition::TaskEnded)
    }

    /// The waiting tasks, grouped by what holds them. Groups are in the order of their first tasks.
    pub fn waiting_groups(&self) -> Vec<(TaskSet, WaitState)> {
        if self.waiting.is_empty() {
            return Vec::new();
        }
        let step = self.spec.tasks().step;
        let (mut errors, mut restarted) = (TaskSet::default(), TaskSet::default());
        self.errors.keys().for_each(|&task| errors.insert(task, step));
        let reruns = self.retries.iter().filter(|(_, retry)| retry.restart != Restart::No);
        reruns.for_each(|(&task, _)| restarted.insert(task, step));

        let start = WaitState { dependency: self.waits_for_whole_jobs(), ..WaitState::default() };
        let mut groups = vec![(self.waiting.clone(), start)];
        let mut split = |tasks: &TaskSet, mark: fn(&mut WaitState)| {
            for index in 0..if tasks.is_empty() { 0 } else { groups.len() } {
                let (group, mut marked) = groups[index].clone();
                mark(&mut marked);
                groups[index].0 = group.without(tasks);
                groups.push((group.intersection(tasks), marked));
            }
            groups.retain(|(tasks, _)| !tasks.is_empty());
        };
        split(&self.holds.user, |state| state.holds.user = true);
        split(&self.holds.operator, |state| state.holds.operator = true);
        split(&self.holds.system, |state| state.holds.system = true);
        split(&self.blocked, |state| state.task_dependency = true);
        split(&errors, |state| state.error = true);
        split(&restarted, |state| state.restarted = true);
        groups.sort_by_key(|(tasks, _)| tasks.first());
        groups
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WaitState {
    pub holds: HoldKinds,
    pub dependency: bool,
    pub task_dependency: bool,
    pub error: bool,
    pub restarted: bool,
}

impl WaitState {
    pub fn is_held(self) -> bool {
        self.holds.any() || self.dependency || self.task_dependency
    }
}

/// The tasks under each kind of hold. A hold on a running task takes effect if it is requeued.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holds {
    #[serde(skip_serializing_if = "is_default")]
    pub user: TaskSet,
    #[serde(skip_serializing_if = "is_default")]
    pub operator: TaskSet,
    #[serde(skip_serializing_if = "is_default")]
    pub system: TaskSet,
}

impl Holds {
    pub fn any(&self) -> TaskSet {
        self.user.union(&self.operator).union(&self.system)
    }

    pub fn on(&self, task: TaskId) -> HoldKinds {
        HoldKinds {
            user: self.user.contains(task),
            operator: self.operator.contains(task),
            system: self.system.contains(task),
        }
    }

    pub fn of_kinds(&mut self, kinds: HoldKinds) -> impl Iterator<Item = &mut TaskSet> {
        [(kinds.user, &mut self.user), (kinds.operator, &mut self.operator), (kinds.system, &mut self.system)]
            .into_iter()
            .filter_map(|(chosen, tasks)| chosen.then_some(tasks))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HoldKinds {
    pub user: bool,
    pub operator: bool,
    pub system: bool,
}

impl HoldKinds {
    pub const USER: Self = Self { user: true, operator: false, system: false };
    pub const ALL: Self = Self { user: true, operator: true, system: true };

    pub fn any(self) -> bool {
        self.user || self.operator || self.system
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Predecessor {
    pub job: JobId,
    pub condition: Condition,
    /// Only this task of it counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task: Option<TaskId>,
}

impl Predecessor {
    pub const fn whole(job: JobId, condition: Condition) -> Self {
        Self { job, condition, task: None }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retry {
    /// The number of its next attempt.
    pub attempt: u32,
    pub restart: Restart,
}

/// Whether an earlier attempt got as far as running the job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Restart {
    #[default]
    No,
    Rerun,
    FromCheckpoint,
}

/// The slots that a task was given. The first part holds its script.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    #[serde(default, skip_serializing_if = "is_default")]
    pub pe: Option<Name>,
    pub parts: Vec<Part>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub grants: Vec<Grant>,
    /// For a chronicled job, the numbers that each part's slots have on their host. They bind it to nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub slot_numbers: Vec<TaskSet>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bound: Option<Box<Bound>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub instance: QueueInstance,
    pub slots: u32,
}

impl Allocation {
    /// Where the script runs. The scheduler makes no allocation without parts.
    pub fn master(&self) -> &QueueInstance {
        &self.parts[0].instance
    }

    pub fn slots(&self) -> u32 {
        self.parts.iter().map(|part| part.slots).sum()
    }

    pub fn slots_on(&self, host: &str) -> u32 {
        self.parts.iter().filter(|part| part.instance.host == host).map(|part| part.slots).sum()
    }

    /// Each host once, the master's first.
    pub fn hosts(&self) -> Vec<&Name> {
        let mut seen = std::collections::BTreeSet::new();
        self.parts.iter().map(|part| &part.instance.host).filter(|host| seen.insert(*host)).collect()
    }
}

/// An attempt that has been placed and has not ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub attempt: AttemptId,
    pub allocation: Allocation,
    /// What it was debited for, which a later alteration of the job does not change.
    pub demand: Arc<Demand>,
    pub started: Timestamp,
    /// How long the scheduler expects it to hold its slots at most.
    pub expected: Span,
    #[serde(default, skip_serializing_if = "is_default")]
    pub restart: Restart,
    /// Its host has said that it has the attempt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub confirmed: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspension: Suspension,
    /// Set once it has been told to end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopping: Option<Stop>,
    /// Processes that a parallel job has started through the scheduler and that still run, by step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps: BTreeMap<u32, Step>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps_started: u32,
    /// The latest report on its script's host.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Box<Usage>>,
    /// What its finished steps used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finished_steps_usage: Option<Box<Usage>>,
    /// How its script ended, while steps on other hosts are still being ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exit: Option<Box<crate::exec::Exit>>,
}

impl Run {
    /// All that the attempt has used on all its hosts, once any has reported.
    pub fn total_usage(&self) -> Option<Usage> {
        let steps = self.steps.values().filter_map(|step| step.usage.as_deref());
        let parts = self.usage.as_deref().into_iter().chain(self.finished_steps_usage.as_deref()).chain(steps);
        parts.copied().reduce(|total, part| total.plus(&part))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub instance: QueueInstance,
    pub started: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Box<Usage>>,
}

/// The reasons for which a run is stopped. It goes on when none is left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Suspension {
    /// Someone suspended the job.
    pub job: bool,
    /// One of its queues is suspended: by hand, by a calendar or as a subordinate.
    pub queue: bool,
    /// It gave way to a job in a superordinate queue, slot for slot.
    pub slotwise: bool,
    /// Its queue is over a suspend threshold.
    pub threshold: bool,
}

impl Suspension {
    pub fn any(self) -> bool {
        self.job || self.queue || self.slotwise || self.threshold
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stop {
    /// `by` is `user@host`, or the cause where no user asked.
    Delete {
        by: Name,
    },
    Requeue,
    /// It saves a checkpoint and is requeued.
    Migrate,
}
