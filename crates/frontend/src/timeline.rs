//! All that happened to a job, in the order of time.

use std::collections::{HashSet, VecDeque};

use client::{Client, Link, Result, require_tasks};
use model::accounting::Record;
use model::job::{EventKind, Job, JobEvent, Run, Suspension};
use model::{JobId, Name, TaskId, TaskRange, TaskSet, Timestamp};

use crate::json;
use crate::reasons::{ending_of, hold_names, placement};

/// The events of one job.
pub struct Timeline {
    /// The submission, and the latest of the rest.
    pub entries: Vec<Entry>,
    pub omitted: usize,
}

/// One event of a job.
pub struct Entry {
    pub time: Timestamp,
    /// Empty when it concerns the whole job, or a job that is no array.
    pub tasks: TaskSet,
    pub event: &'static str,
    pub by: Option<Name>,
    pub message: String,
    pub outcome: Option<json::Outcome>,
}

impl Entry {
    fn of_task(time: Timestamp, task: TaskId, event: &'static str, message: String) -> Self {
        Self { time, tasks: TaskRange::single(task).into(), event, by: None, message, outcome: None }
    }

    pub fn json(self, job: JobId) -> json::Event {
        let Self { time, tasks, event, by, message, outcome } = self;
        let tasks = (!tasks.is_empty()).then(|| json::Tasks::of(&tasks));
        json::Event { time: json::Time(time), job: job.0, tasks, event, by, message, outcome }
    }
}

impl Timeline {
    /// With at most `most` entries after the submission.
    pub fn gather(client: &mut Client<impl Link>, id: JobId, tasks: Option<TaskRange>, most: usize) -> Result<Self> {
        let view = client.job_view(id)?;
        require_tasks(&view.job, tasks)?;
        let is_meant =
            |entry: &Entry| entry.tasks.is_empty() || tasks.is_none_or(|tasks| !entry.tasks.within(tasks).is_empty());
        let mut running: HashSet<_> = view.runs.iter().map(|run| run.attempt.main_step()).collect();
        let mut attempts = VecDeque::new();
        let mut omitted = 0;
        client.each_record_of(id, |record| {
            // A run that has ended since the job was read is among the records.
            running.remove(&record.step);
            attempts.extend(attempt(&record).into_iter().filter(is_meant));
            omitted += attempts.drain(..attempts.len().saturating_sub(most)).count();
        })?;
        let mut entries = vec![submission(&view.job)];
        entries.extend(client.events(id)?.into_iter().map(logged).chain(attempts));
        entries.extend(view.runs.iter().filter(|run| running.contains(&run.attempt.main_step())).map(|run| start(run)));
        entries.retain(is_meant);
        // An execution host's clock may be behind the master's.
        entries[1..].sort_by_key(|entry| entry.time);
        omitted += entries.drain(1..entries.len().saturating_sub(most).max(1)).count();
        if view.job.spec.array.is_none() {
            for entry in &mut entries {
                entry.tasks = TaskSet::default();
            }
        }
        Ok(Self { entries, omitted })
    }
}

fn submission(job: &Job) -> Entry {
    Entry {
        time: job.submitted,
        tasks: TaskSet::default(),
        event: "submitted",
        by: Some(format!("{}@{}", job.owner.user, job.submit_host).into()),
        message: format!("\"{}\" submitted", job.spec.name),
        outcome: None,
    }
}

pub fn start(run: &Run) -> Entry {
    Entry::of_task(run.started, run.attempt.task, "started", format!("started on {}", placement(&run.allocation)))
}

/// Its start and its end.
fn attempt(record: &Record) -> [Entry; 2] {
    let task = record.step.attempt.task;
    let how = ending_of(record);
    let how = format!("{how}, after {}", record.ended - record.started);
    let [start, end] = match record.step.step {
        0 => [("started", format!("started on {}", placement(&record.allocation))), ("ended", how)],
        step => [
            ("step_started", format!("step {step} started on {}", record.instance)),
            ("step_ended", format!("step {step} {how}")),
        ],
    };
    let entry = |time, (event, message)| Entry::of_task(time, task, event, message);
    [entry(record.started, start), Entry { outcome: Some(record.into()), ..entry(record.ended, end) }]
}

pub fn logged(JobEvent { time, tasks, by, kind, .. }: JobEvent) -> Entry {
    let (event, message) = match kind {
        EventKind::Held(kinds) => ("held", format!("{} hold set", hold_names(kinds).join(" and "))),
        EventKind::Released(kinds) => ("released", format!("{} hold released", hold_names(kinds).join(" and "))),
        EventKind::Altered(what) => ("altered", format!("altered ({})", what.join(", "))),
        EventKind::Suspended(why) => ("suspended", suspension(why).into()),
        EventKind::Resumed => ("resumed", "resumed".into()),
        EventKind::Deleted => ("deleted", "deleted".into()),
        EventKind::Cancelled(why) => ("cancelled", format!("cancelled: {why}")),
        EventKind::Requeued(why) => ("requeued", format!("sent back to the queue ({why})")),
        EventKind::Error(why) => ("error", format!("entered the error state: {why}")),
        EventKind::ErrorCleared => ("error_cleared", "error state cleared".into()),
        EventKind::CleanupFailed(why) => ("cleanup_failed", format!("its clean-up failed: {why}")),
        EventKind::PredecessorEnded(job) => ("predecessor_ended", format!("no longer waits for job {job}")),
        EventKind::StartedByHand { hosts, forced: true } => {
            ("forced", format!("forced to start on {}", hosts.join(", ")))
        }
        EventKind::StartedByHand { hosts, .. } => {
            ("started_by_hand", format!("started out of turn on {}", hosts.join(", ")))
        }
        EventKind::AccountingEvent(_) => ("milestone", "noted in the daily accounting".into()),
    };
    Entry { time, tasks, event, by, message, outcome: None }
}

fn suspension(why: Suspension) -> &'static str {
    match why {
        Suspension { queue: true, .. } => "suspended with its queue",
        Suspension { slotwise: true, .. } => "suspended for a job in a superordinate queue",
        Suspension { threshold: true, .. } => "suspended over a threshold of its queue",
        _ => "suspended",
    }
}
