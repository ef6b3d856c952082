//! Which rows a listing of jobs has, and in what order. Tables, XML and JSON are all printed from these.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::LazyLock;

use model::api::{JobView, Ranking, Status};
use model::config::{Config, Pe, UrgencySlots};
use model::job::{HoldKinds, Job, Part, ResourceSpec, Restart, Run, Shape, Step, Stop, WaitState};
use model::{Name, QueueInstance, TaskRange, TaskSet, Timestamp, pattern};

use super::facts::Consumed;
use super::options::Options;
use super::states::States;
use crate::options::notation::OPEN_END;
use crate::report::show;
use crate::text::{chosen, shown};

/// One line of a listing of jobs.
#[derive(Clone)]
pub struct Row<'a> {
    pub view: &'a JobView,
    pub slots: u32,
    pub stage: Stage<'a>,
}

/// Whether a row's tasks run, wait or are over.
#[derive(Clone)]
pub enum Stage<'a> {
    Running(Slot<'a>),
    Waiting(TaskSet, WaitState),
    Finished,
}

/// A run in one of its queue instances; with roles shown, one slot of that.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub run: &'a Run,
    pub instance: &'a QueueInstance,
    pub is_master: bool,
    /// The row above is of the same run and instance, and has said which job this is.
    pub continues: bool,
    pub step: Option<(u32, &'a Step)>,
}

/// The rows of one answer from the master.
pub struct Rows<'a> {
    pub status: &'a Status,
    pub options: &'a Options,
    /// For what depends on a parallel environment; see [`needs_config`].
    pub config: Option<&'a Config>,
}

pub fn needs_config(status: &Status, options: &Options) -> bool {
    status.jobs.iter().any(|view| {
        let resources = &view.job.spec.resources;
        resources.shape != Shape::Serial
            && (options.columns.roles || resources.slot_bounds().min < resources.slot_bounds().max)
    })
}

impl<'a> Rows<'a> {
    /// In the order in which they are listed outside the full format.
    pub fn running(&self) -> Vec<Row<'a>> {
        if !self.options.by_queue() {
            return self.running_by_id();
        }
        let mut by_instance = self.running_by_instance();
        self.status.queues.iter().filter_map(|queue| by_instance.remove(&queue.instance)).flatten().collect()
    }

    pub fn running_by_instance(&self) -> HashMap<&'a QueueInstance, Vec<Row<'a>>> {
        let mut by_instance: HashMap<_, Vec<_>> = HashMap::new();
        for row in self.running_by_id() {
            if let Stage::Running(slot) = row.stage {
                by_instance.entry(slot.instance).or_default().push(row);
            }
        }
        by_instance
    }

    fn running_by_id(&self) -> Vec<Row<'a>> {
        let mut rows = Vec::new();
        for view in &self.status.jobs {
            for run in view.runs.iter().filter(|run| self.shows_run(&view.job, run)) {
                let whole = !self.options.full && !self.options.columns.roles;
                for (index, part) in run.allocation.parts.iter().enumerate().take(if whole { 1 } else { usize::MAX }) {
                    let instance = &part.instance;
                    let slot = Slot { run, instance, is_master: index == 0, continues: false, step: None };
                    if self.options.columns.roles {
                        rows.extend(self.each_slot(slot, part).map(|slot| Row::running(view, 1, slot)));
                    } else {
                        rows.push(Row::running(view, if whole { run.allocation.slots() } else { part.slots }, slot));
                    }
                }
            }
        }
        rows
    }

    fn each_slot(&self, first: Slot<'a>, part: &'a Part) -> impl Iterator<Item = Slot<'a>> + use<'a> {
        let pe = first.run.allocation.pe.as_ref().and_then(|pe| self.config?.pes.get(pe));
        let script_is_extra = first.is_master && pe.is_some_and(|pe| !pe.job_is_first_task);
        let count = part.slots as usize + usize::from(script_is_extra);
        let steps =
            first.run.steps.iter().filter(|(_, step)| self.options.columns.steps && step.instance == part.instance);
        let steps: Vec<_> = steps.map(|(&number, step)| (number, step)).collect();
        let first_step_row = usize::from(first.is_master || steps.len() < count);
        (0..count.max(first_step_row + steps.len())).map(move |row| Slot {
            is_master: first.is_master && row == 0,
            continues: row > 0,
            step: row.checked_sub(first_step_row).and_then(|index| steps.get(index).copied()),
            ..first
        })
    }

    /// Those that would start first come first. A million tasks under `-g d` are never held at once.
    pub fn waiting(&self) -> impl Iterator<Item = Row<'a>> {
        let mut views: Vec<&JobView> = self.status.jobs.iter().filter(|view| !view.job.waiting.is_empty()).collect();
        views.sort_by(|a, b| b.priority.total_cmp(&a.priority));
        views.into_iter().flat_map(move |view| {
            let mut groups = view.job.waiting_groups();
            groups.retain(|(_, state)| self.shows_waiting(&view.job, *state));
            groups.sort_by_key(|(_, state)| {
                let HoldKinds { user, operator, system } = state.holds;
                (!(state.error || state.restarted), state.task_dependency, system, operator, user)
            });
            let slots = self.assumed_slots(&view.job.spec.resources);
            let each_task = self.options.each_task;
            groups.into_iter().flat_map(move |(tasks, state)| {
                pieces(tasks, each_task).map(move |tasks| Row { view, slots, stage: Stage::Waiting(tasks, state) })
            })
        })
    }

    /// In the order in which they ended.
    pub fn finished(&self) -> Vec<Row<'a>> {
        let views = self.status.jobs.iter().filter(|view| view.job.ended.is_some());
        let row =
            |view: &'a JobView| Row { view, slots: view.job.spec.resources.slot_bounds().min, stage: Stage::Finished };
        let mut rows: Vec<_> =
            if self.options.states.has(States::FINISHED) { views.map(row).collect() } else { Vec::new() };
        rows.sort_by_key(|row| row.view.job.ended);
        rows
    }

    fn shows_run(&self, job: &Job, run: &Run) -> bool {
        let state = if run.suspension.any() { States::SUSPENDED } else { States::RUNNING };
        self.options.states.has(state) || self.shows_holds(job.holds.on(run.attempt.task))
    }

    fn shows_waiting(&self, job: &Job, state: WaitState) -> bool {
        let states = self.options.states;
        states.has(States::PENDING)
            || self.shows_holds(state.holds)
            || (states.has(States::DEPENDENCY) && state.dependency)
            || (states.has(States::TASK_DEPENDENCY) && state.task_dependency)
            || (states.has(States::START_TIME) && job.spec.start_after.is_some_and(|time| time > self.status.now))
    }

    fn shows_holds(&self, holds: HoldKinds) -> bool {
        let states = self.options.states;
        (holds.user && states.has(States::USER_HOLD))
            || (holds.operator && states.has(States::OPERATOR_HOLD))
            || (holds.system && states.has(States::SYSTEM_HOLD))
    }

    /// What a range of slots counts as, by the `urgency_slots` of the first parallel environment that matches.
    fn assumed_slots(&self, resources: &ResourceSpec) -> u32 {
        let bounds = resources.slot_bounds();
        let (Shape::Parallel { pe: wanted, .. }, Some(config)) = (&resources.shape, self.config) else {
            return bounds.min;
        };
        let wanted = pattern::Pattern::lenient(wanted);
        let rule = |pe: &Pe| {
            let max = if bounds.max >= OPEN_END { pe.slots } else { bounds.max };
            match pe.urgency_slots {
                _ if bounds.min == bounds.max => bounds.min,
                UrgencySlots::Min => bounds.min,
                UrgencySlots::Max => max,
                UrgencySlots::Average => bounds.min.midpoint(max),
                UrgencySlots::Count(count) => count,
            }
        };
        config.pes.values().find(|pe| wanted.matches(&pe.pe_name)).map_or(bounds.min, rule)
    }
}

/// The set itself, or each of its tasks alone.
fn pieces(tasks: TaskSet, each_task: bool) -> impl Iterator<Item = TaskSet> {
    let ranges: Vec<TaskRange> = if each_task { tasks.ranges().collect() } else { Vec::new() };
    let singles = ranges.into_iter().flat_map(TaskRange::iter).map(|task| TaskRange::single(task).into());
    singles.chain((!each_task).then_some(tasks))
}

impl<'a> Row<'a> {
    fn running(view: &'a JobView, slots: u32, slot: Slot<'a>) -> Self {
        Self { view, slots, stage: Stage::Running(slot) }
    }

    pub fn slot(&self) -> Option<Slot<'a>> {
        match self.stage {
            Stage::Running(slot) => Some(slot),
            _ => None,
        }
    }

    /// What a run was started with, which outlasts an alteration.
    pub fn resources(&self) -> &'a ResourceSpec {
        self.slot().map_or(&self.view.job.spec.resources, |slot| &slot.run.resources)
    }

    pub fn ranking(&self) -> &'a Ranking {
        static UNRANKED: LazyLock<Ranking> = LazyLock::new(Ranking::default);
        self.view.ranking.as_deref().unwrap_or(&UNRANKED)
    }

    pub fn total_tickets(&self) -> f64 {
        let ranking = self.ranking();
        ranking.override_tickets + ranking.functional_tickets + ranking.share_tickets
    }

    /// What the hard request at `index` adds to the job's urgency.
    pub fn contribution(&self, index: usize) -> f64 {
        self.ranking().request_urgencies.get(index).copied().unwrap_or_default()
    }

    pub fn time(&self) -> Timestamp {
        self.slot().map_or(self.view.job.submitted, |slot| slot.run.started)
    }

    pub fn state(&self) -> Name {
        let letters: &[(bool, char)] = match &self.stage {
            Stage::Finished => &[(true, 'z')],
            Stage::Waiting(_, state) => &[
                (state.error, 'E'),
                (state.is_held(), 'h'),
                (state.restarted, 'R'),
                (true, 'q'),
                (!state.restarted, 'w'),
            ],
            Stage::Running(Slot { run, .. }) => &[
                (matches!(run.stopping, Some(Stop::Delete { .. })), 'd'),
                (self.view.job.holds.on(run.attempt.task).any(), 'h'),
                (run.restart != Restart::No, 'R'),
                (!run.confirmed, 't'),
                (run.confirmed && !run.suspension.any(), 'r'),
                (run.suspension.queue || run.suspension.slotwise, 'S'),
                (run.suspension.job, 's'),
                (run.suspension.threshold, 'T'),
            ],
        };
        chosen(letters.iter().copied())
    }

    /// Nothing for a job that is no array.
    pub fn tasks(&self) -> Option<impl Display> {
        let array = self.view.job.spec.array?;
        Some(shown(move |f| match &self.stage {
            Stage::Running(slot) => write!(f, "{}", slot.run.attempt.task),
            Stage::Waiting(tasks, _) => write!(f, "{}", show::tasks(tasks)),
            Stage::Finished => write!(f, "{}", show::tasks(&array.into())),
        }))
    }

    /// What this row's processes have used, once their host has said.
    pub fn usage(&self, each_step: bool) -> Option<Consumed> {
        let usage = match self.slot()? {
            Slot { step: Some((_, step)), .. } => step.usage.as_deref().copied(),
            Slot { is_master: true, run, .. } if each_step => run.usage.as_deref().copied(),
            Slot { is_master: true, run, .. } => run.total_usage(),
            _ => None,
        };
        usage.map(Consumed::from)
    }
}

impl Slot<'_> {
    pub fn role(self) -> &'static str {
        if self.is_master { "MASTER" } else { "SLAVE" }
    }
}
