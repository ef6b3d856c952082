//! Jobs as Torque lists them: one entry for a job, for a whole array, or for one member.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::accounting::{ExitStatus, Failure, Record, Usage};
use model::api::JobView;
use model::job::{Allocation, Job, ResourceSpec, Run, StandardResource};
use model::{Name, Span, TaskId, TaskRange, TaskSet, Timestamp};
use nix::sys::signal::Signal;

use crate::ids::{Id, show_members};
use crate::server::Site;

/// A job's state, as Torque tells states apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Running,
    Suspended,
    Exiting,
    Queued,
    Waiting,
    Held,
    Complete,
}

impl State {
    pub fn letter(self) -> char {
        b"RSEQWHC"[self as usize].into()
    }

    fn of_run(run: &Run) -> Self {
        match run {
            Run { stopping: Some(_), .. } | Run { exit: Some(_), .. } => Self::Exiting,
            _ if run.suspension.any() => Self::Suspended,
            _ => Self::Running,
        }
    }
}

/// One line of a listing of jobs.
#[derive(Clone)]
pub struct Entry<'a> {
    pub view: &'a JobView,
    pub id: Id,
    pub state: State,
    pub queue: Name,
    pub queue_walltime: Option<Span>,
    pub run: Option<&'a Run>,
    /// Of its last attempt, once it is complete and if that was looked up.
    pub record: Option<&'a Record>,
}

/// Torque's `exit_status`.
pub fn exit_status(status: Option<ExitStatus>, failure: Option<&Failure>) -> i32 {
    const SIGNALLED: i32 = 256;
    match (failure, status) {
        (Some(Failure::Limit(exceeded)), _) if exceeded.limit.ends_with("_rt") => -11,
        (Some(Failure::Limit(exceeded)), _) if exceeded.limit.ends_with("_cpu") => -12,
        (Some(Failure::Limit(exceeded)), _) if !exceeded.limit.ends_with("_fsize") => -10,
        (_, Some(ExitStatus::Code(code))) => code,
        (_, Some(ExitStatus::Signal(signal))) => SIGNALLED + signal,
        (Some(Failure::Deleted { .. }), None) => SIGNALLED + Signal::SIGTERM as i32,
        (Some(Failure::File(_)), None) => -9,
        (Some(Failure::Program(_)), None) => -8,
        (Some(Failure::Lost(_)), None) => -4,
        (Some(Failure::Host(_) | Failure::HookError { .. } | Failure::Requeued), None) => -3,
        (Some(Failure::Directory(_)), None) => -2,
        (_, None) => -1,
    }
}

/// `n01/0-3+n02/0,2`. A job of Grid Engine's has no numbers of its own, and counts from 0.
pub fn exec_host(allocation: &Allocation) -> String {
    let show = |(at, part): (usize, &model::job::Part)| {
        let counted = || TaskRange { first: 0, last: part.slots.saturating_sub(1), step: 1 }.into();
        format!(
            "{}/{}",
            part.instance.host,
            show_members(&allocation.slot_numbers.get(at).cloned().unwrap_or_else(counted))
        )
    };
    allocation.parts.iter().enumerate().map(show).collect::<Vec<_>>().join("+")
}

impl Site {
    /// A job that may run in several queues is listed in the first that would take it.
    fn queue_awaited(&self, job: &Job, resources: &ResourceSpec) -> Name {
        if let Some(queue) = resources.queue() {
            return queue.into();
        }
        let is_listed = |queue: &Name| {
            let mut patterns = resources.hard_queues.iter().filter_map(|pattern| pattern.split('@').next());
            resources.hard_queues.is_empty() || patterns.any(|pattern| model::pattern::wildcard(pattern, queue))
        };
        let takes = |queue: &&Name| {
            let Some(rules) = self.config.admission(queue) else { return true };
            rules.admits(&job.owner, &self.config.resolve(resources), false).is_ok()
        };
        let mut listed = self.config.queues.keys().filter(|queue| is_listed(queue));
        listed.clone().find(takes).or(listed.next()).cloned().unwrap_or_default()
    }

    /// The longest that a queue lets a job run, on any of its nodes.
    fn walltime_of(&self, queue: &str) -> Option<Span> {
        let limits = &self.config.queues.get(queue)?.h_rt;
        let longest = limits.overrides.iter().map(|(_, limit)| limit.value).fold(limits.default.value, Span::max);
        Some(longest).filter(|&longest| longest < Span::FOREVER)
    }

    /// Whether a complete job is still within `keep_completed`.
    pub fn lists(&self, job: &Job) -> bool {
        job.ended.is_none_or(|ended| self.now - ended < self.config.keep_finished(&self.queue_at_end(job)))
    }

    fn queue_at_end(&self, job: &Job) -> Name {
        job.ran.as_ref().map_or_else(|| self.queue_awaited(job, &job.spec.resources), |ran| ran.queue.clone())
    }

    /// The waiting tasks, by state. Those that an array's limit keeps back are held.
    fn waiting(&self, view: &JobView) -> Vec<(TaskSet, State)> {
        let job = &view.job;
        let mut ready = job.ready();
        if let Some(limit) = job.spec.max_running.filter(|&limit| limit > 0) {
            let beyond = ready.iter().nth((limit as usize).saturating_sub(view.runs.len()));
            ready = beyond.map_or(ready.clone(), |first| {
                ready.without(&ready.within(TaskRange { first, last: TaskId::MAX, step: 1 }))
            });
        }
        let state =
            if job.spec.start_after.is_some_and(|time| time > self.now) { State::Waiting } else { State::Queued };
        [(job.waiting.without(&ready), State::Held), (ready, state)]
            .into_iter()
            .filter(|(tasks, _)| !tasks.is_empty())
            .collect()
    }

    /// How many tasks it has in each queue and state.
    pub fn tally(&self, view: &JobView) -> Vec<(Name, State, u64)> {
        let job = &view.job;
        let running = view.runs.iter().map(|run| (run.allocation.master().queue.clone(), State::of_run(run), 1));
        let waiting = self.waiting(view).into_iter();
        let waiting = waiting.map(|(tasks, state)| (self.queue_awaited(job, &job.spec.resources), state, tasks.len()));
        running.chain(waiting).chain(job.ended.map(|_| (self.queue_at_end(job), State::Complete, 1))).collect()
    }

    /// The job, or the array as a whole in the state of its foremost member.
    pub fn entry<'a>(&self, view: &'a JobView, records: &'a [Arc<Record>]) -> Entry<'a> {
        let job = &view.job;
        let is_array = view.job.spec.array.is_some();
        let foremost = self.tally(view).into_iter().min_by_key(|(_, state, _)| *state);
        let (queue, state, _) = foremost.unwrap_or_else(|| (self.queue_at_end(job), State::Complete, 0));
        let record = records.iter().rfind(|record| record.is_final && !is_array).map(Arc::as_ref);
        let run = if !is_array { view.runs.first().map(Arc::as_ref) } else { None };
        Entry {
            view,
            id: Id::new(job.id, is_array, None),
            state,
            queue_walltime: self.walltime_of(&queue),
            queue,
            run,
            record,
        }
    }

    /// The members that are `within` a range, by index. Of those that succeeded, only the ones in `records`.
    pub fn members<'a>(
        &self,
        view: &'a JobView,
        records: &'a [Arc<Record>],
        within: Option<TaskRange>,
    ) -> Vec<Entry<'a>> {
        let job = &view.job;
        if job.spec.array.is_none() {
            return vec![self.entry(view, records)];
        }
        let within = within.unwrap_or(TaskRange { first: 0, last: TaskId::MAX, step: 1 });
        let member = |task, state, queue: Name| Entry {
            view,
            id: Id::new(job.id, true, Some(task)),
            state,
            queue_walltime: self.walltime_of(&queue),
            queue,
            run: None,
            record: None,
        };
        let mut members = BTreeMap::new();
        for (tasks, state) in self.waiting(view).into_iter().chain([(job.failed.cloned(), State::Complete)]) {
            let queue = |task| self.queue_awaited(job, job.resources_of(task));
            members.extend(tasks.within(within).iter().map(|task| (task, member(task, state, queue(task)))));
        }
        for record in records.iter().filter(|record| record.is_final && within.contains(record.step.attempt.task)) {
            let task = record.step.attempt.task;
            members.insert(
                task,
                Entry { record: Some(record), ..member(task, State::Complete, record.instance.queue.clone()) },
            );
        }
        for run in view.runs.iter().filter(|run| within.contains(run.attempt.task)) {
            let task = run.attempt.task;
            let queue = run.allocation.master().queue.clone();
            members.insert(task, Entry { run: Some(run), ..member(task, State::of_run(run), queue) });
        }
        members.into_values().collect()
    }
}

impl<'a> Entry<'a> {
    /// The wording of the job's own dialect.
    pub fn words(&self) -> &'static dyn frontend::Wording {
        frontend::dialect::named(self.job().spec.dialect)
    }

    pub fn job(&self) -> &'a Job {
        &self.view.job
    }

    /// The task that stands for it.
    pub fn task(&self) -> TaskId {
        self.id.member().or(self.job().waiting.first()).unwrap_or(self.job().spec.tasks().first)
    }

    pub fn name(&self) -> String {
        self.id
            .member()
            .map_or_else(|| self.job().spec.name.to_string(), |task| format!("{}-{task}", self.job().spec.name))
    }

    pub fn resources(&self) -> &'a ResourceSpec {
        let asked = self.id.member().map_or(&self.job().spec.resources, |task| self.job().resources_of(task));
        self.run.map_or(asked, |run| &run.resources)
    }

    pub fn allocation(&self) -> Option<&'a Allocation> {
        self.run.map(|run| &run.allocation).or(self.record.map(|record| &record.allocation))
    }

    pub fn slots(&self) -> u32 {
        self.allocation().map_or_else(|| self.resources().slot_bounds().min, Allocation::slots)
    }

    pub fn started(&self) -> Option<Timestamp> {
        self.run.map(|run| run.started).or(self.record.map(|record| record.started))
    }

    pub fn elapsed(&self, now: Timestamp) -> Option<Span> {
        Some((self.record.map_or(now, |record| record.ended) - self.started()?).max(Span::ZERO))
    }

    pub fn usage(&self) -> Option<Usage> {
        let summed = if self.job().spec.array.is_none() && self.state == State::Complete {
            self.job().ran.as_ref()
        } else {
            None
        };
        let summed = summed.map(|ran| Usage { cpu_us: ran.cpu_us, ..Usage::default() });
        self.run.map(|run| run.total_usage().unwrap_or_default()).or(self.record.map(|record| record.usage)).or(summed)
    }

    pub fn walltime(&self) -> Option<Span> {
        self.resources()
            .amount(StandardResource::RunTime)
            .map(|seconds| Span::from_seconds(seconds.try_into().unwrap_or(i64::MAX)))
    }
}
