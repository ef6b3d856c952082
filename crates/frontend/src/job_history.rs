//! Where each task of a job stands, and how those that are over ended.

use std::collections::BTreeMap;
use std::sync::Arc;

use client::{Client, Link, Result, require_tasks};
use model::accounting::{Failure, Record};
use model::api::{DetailQuery, JobDetail};
use model::exec::{Delay, HostLimit, Limit, LimitKind};
use model::job::{Allocation, EventKind, JobEvent};
use model::reason::HoldReason;
use model::{Amount, JobId, Span, TaskRange, TaskSet, Timestamp, ValueType};

use crate::text::count;
use crate::{Wording, clock, dialect, json, reasons};

/// Tasks in more ranges than this are counted instead.
const RANGES_SHOWN: usize = 10;

/// All that is known of one job.
pub struct JobHistory {
    pub detail: JobDetail,
    pub now: Timestamp,
    pub endings: Vec<Ending>,
    /// Deletions and cancellations. They alone tell of tasks that never started.
    pub removals: Vec<JobEvent>,
}

/// Attempts that ended alike.
pub struct Ending {
    pub tasks: TaskSet,
    pub attempts: u64,
    pub first: Arc<Record>,
}

impl JobHistory {
    pub fn gather(client: &mut Client<impl Link>, job: JobId, only: Option<TaskRange>) -> Result<Self> {
        let mut detail = client.job(job, DetailQuery { finished: true, reasons: true, ..DetailQuery::default() })?;
        require_tasks(&detail.view.job, only)?;
        let step = detail.view.job.spec.tasks().step;
        if let Some(only) = only {
            narrow(&mut detail, only);
        }
        let mut endings = BTreeMap::new();
        client.each_record_of(job, |record| {
            let own = record.step.attempt.task;
            if record.step.is_main() && only.is_none_or(|only| only.contains(own)) {
                let ending = Ending { tasks: TaskSet::default(), attempts: 0, first: record.clone() };
                let ending = endings.entry(likeness(&record)).or_insert(ending);
                ending.tasks.insert(own, step);
                ending.attempts += 1;
            }
        })?;
        let mut removals = client.events(job)?;
        removals.retain(|event| {
            matches!(event.kind, EventKind::Deleted | EventKind::Cancelled(_))
                && only.is_none_or(|only| event.tasks.is_empty() || !event.tasks.within(only).is_empty())
        });
        Ok(Self { detail, now: clock::now(), endings: endings.into_values().collect(), removals })
    }

    /// The wording of the job's own dialect.
    pub fn words(&self) -> &'static dyn Wording {
        dialect::named(self.detail.view.job.spec.dialect)
    }

    pub fn json(&self) -> json::JobExplanation {
        let ending = |ending: &Ending| json::Ending::new(&ending.tasks, ending.attempts, &ending.first);
        json::JobExplanation {
            jobs: json::Job::explained(&self.detail, self.now),
            waiting: self.detail.waiting.as_deref().map(|waiting| json::Waiting::new(self.words(), waiting)),
            delays: self.detail.delays.iter().map(|it| self.delay(it)).collect(),
            limits: self
                .detail
                .view
                .runs
                .first()
                .map_or(Vec::new(), |run| limits(self.words(), &run.limits, &run.allocation)),
            endings: self.endings.iter().map(ending).collect(),
            removals: self.removals.iter().map(|event| self.removal(event)).collect(),
        }
    }

    /// What a line begins with when it is about some of an array's tasks.
    pub fn tasks(&self, tasks: &TaskSet) -> String {
        match tasks.len() {
            _ if self.detail.view.job.spec.array.is_none() => String::new(),
            0 => String::new(),
            1 => format!("task {tasks}: "),
            all if tasks.ranges().nth(RANGES_SHOWN).is_some() => {
                format!("{all} tasks from {}: ", tasks.first().unwrap_or_default())
            }
            _ => format!("tasks {tasks}: "),
        }
    }

    pub fn delay(&self, delay: &Delay) -> String {
        let tasks = self.tasks(&TaskRange::single(delay.step.attempt.task).into());
        let length = Span::from_seconds((self.now - delay.since).seconds().max(0));
        let end = match delay.deadline {
            Some(deadline) => format!("it will be killed at {}", clock::show(deadline)),
            None => "it has no time limit (SCRIPT_TIMEOUT)".into(),
        };
        format!("{tasks}waiting for the {} ({}), which has run for {length}; {end}", delay.hook, delay.command)
    }

    pub fn removal(&self, event: &JobEvent) -> String {
        let tasks = self.tasks(&event.tasks);
        let time = clock::show(event.time);
        match (&event.kind, &event.by) {
            (EventKind::Cancelled(why), _) => format!("{tasks}cancelled at {time}: {why}"),
            (_, Some(by)) => format!("{tasks}deleted at {time} by {by}"),
            (_, None) => format!("{tasks}deleted at {time}"),
        }
    }
}

/// What each limit came to, such as `h_vmem=3G for 3 slots`.
pub fn limits(words: &dyn Wording, limits: &[HostLimit], allocation: &Allocation) -> Vec<String> {
    let spans_hosts = allocation.slots_on(&allocation.master().host) < allocation.slots();
    let mut texts = Vec::new();
    for &HostLimit { slots, limit: Limit { on, hard, value, per_process } } in limits {
        let kind = if matches!(on, LimitKind::RunTime | LimitKind::Cpu) { ValueType::Time } else { ValueType::Memory };
        let scope = if per_process {
            " for each process".into()
        } else if spans_hosts {
            format!(" on each host with {}", count(slots, "slot"))
        } else if slots > 1 {
            format!(" for {slots} slots")
        } else {
            String::new()
        };
        let text = format!(
            "{}={}{scope}",
            words.term(on.complex(hard).unwrap_or_default()),
            kind.show_amount(Amount::whole(value))
        );
        if !texts.contains(&text) {
            texts.push(text);
        }
    }
    texts
}

/// Leaves only what concerns some tasks.
fn narrow(detail: &mut JobDetail, only: TaskRange) {
    let job = Arc::make_mut(&mut detail.view.job);
    job.waiting = job.waiting.within(only);
    detail.view.runs.retain(|run| only.contains(run.attempt.task));
    detail.delays.retain(|delay| only.contains(delay.step.attempt.task));
    if job.waiting.is_empty() {
        detail.waiting = None;
    }
    if let Some(waiting) = &mut detail.waiting {
        waiting.hold_reasons.retain(|hold_reason| match hold_reason {
            HoldReason::Held { tasks, .. } => tasks.is_empty() || !tasks.within(only).is_empty(),
            HoldReason::Error { task, .. } => only.contains(*task),
            _ => true,
        });
    }
}

/// Equal for attempts that differ only in the figures that they reached.
fn likeness(record: &Record) -> (bool, String) {
    match &record.failure {
        Some(Failure::Limit(exceeded)) => (record.is_final, exceeded.limit.to_string()),
        Some(Failure::File(_)) => (record.is_final, "file".into()),
        _ => {
            let warned_of = record.warning.as_ref().map_or("", |exceeded| &exceeded.limit);
            (record.is_final, reasons::ending_of(record) + warned_of)
        }
    }
}
