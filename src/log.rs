//! `gridmill log`: all that happened to a job, in the order of time.

use std::io::Write;

use anyhow::{Result, bail};
use client::reasons::{ending, hold_names, placement};
use client::{Client, clock, json};
use model::accounting::Record;
use model::api::{DetailQuery, JobRef};
use model::job::{EventKind, JobEvent, Suspension};
use model::{Name, TaskId, TaskRange, TaskSet, Timestamp};
use serde::Serialize;

#[derive(clap::Args)]
pub struct Arguments {
    /// The job's id, ID.FIRST-LAST for some tasks of an array, or the name of your latest job of that name
    job: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

struct Entry {
    time: Timestamp,
    /// Empty when it concerns the whole job.
    tasks: TaskSet,
    event: &'static str,
    by: Option<Name>,
    message: String,
    outcome: Option<json::Outcome>,
}

impl Entry {
    fn of_task(time: Timestamp, task: TaskId, event: &'static str, message: String) -> Self {
        Self { time, tasks: TaskRange::single(task).into(), event, by: None, message, outcome: None }
    }
}

pub fn run(arguments: Arguments, out: &mut dyn Write) -> Result<u8> {
    let [JobRef { key, tasks }] = &gridengine::control::job_refs(&arguments.job)?[..] else { bail!("name one job") };
    let mut client = Client::connect()?;
    let id = client.latest_job(key.clone())?;
    let view = client.job(id, DetailQuery { finished: true, ..DetailQuery::default() })?.view;
    let (job, records) = (&view.job, client.records_of(id)?);

    let mut entries = vec![Entry {
        time: job.submitted,
        tasks: TaskSet::default(),
        event: "submitted",
        by: Some(format!("{}@{}", job.owner.user, job.submit_host).into()),
        message: format!("\"{}\" submitted", job.spec.name),
        outcome: None,
    }];
    entries.extend(client.events(id)?.into_iter().map(logged));
    entries.extend(records.iter().flat_map(|record| attempt(record)));
    // A run that has ended since the job was read is among the records.
    let recorded: std::collections::HashSet<_> = records.iter().map(|record| record.step).collect();
    for run in view.runs.iter().filter(|run| !recorded.contains(&run.attempt.main_step())) {
        let message = format!("started on {}", placement(&run.allocation));
        entries.push(Entry::of_task(run.started, run.attempt.task, "started", message));
    }
    entries.retain(|entry| entry.tasks.is_empty() || tasks.is_none_or(|tasks| !entry.tasks.within(tasks).is_empty()));
    // An execution host's clock may be behind the master's.
    entries[1..].sort_by_key(|entry| entry.time);

    let tasks_of = |entry: &Entry| job.spec.array.is_some() && !entry.tasks.is_empty();
    if arguments.json {
        let mut list = json::List::open(out, "events")?;
        for entry in entries {
            let tasks = tasks_of(&entry).then(|| json::Tasks::of(&entry.tasks));
            let Entry { time, event, by, message, outcome, .. } = entry;
            list.push(&Event { time: json::Time(time), job: id.0, tasks, event, by, message, outcome })?;
        }
        return Ok(list.close().map(|()| 0)?);
    }
    for entry in &entries {
        let subject = if tasks_of(entry) { format!("{id}.{}", entry.tasks) } else { id.to_string() };
        let by = entry.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
        writeln!(out, "{}  {subject:<10} {}{by}", clock::show(entry.time), entry.message)?;
    }
    Ok(0)
}

fn attempt(record: &Record) -> [Entry; 2] {
    let (task, how) = (record.step.attempt.task, ending(record.status, record.failure.as_ref()));
    let how = format!("{how}, after {}", record.ended - record.started);
    let [start, end] = match record.step.step {
        0 => [("started", format!("started on {}", placement(&record.allocation))), ("ended", how)],
        step => [
            ("step_started", format!("step {step} started on {}", record.instance)),
            ("step_ended", format!("step {step} {how}")),
        ],
    };
    let end = Entry { outcome: Some(record.into()), ..Entry::of_task(record.ended, task, end.0, end.1) };
    [Entry::of_task(record.started, task, start.0, start.1), end]
}

fn logged(JobEvent { time, tasks, by, kind, .. }: JobEvent) -> Entry {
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
        EventKind::PredecessorEnded(job) => ("predecessor_ended", format!("no longer waits for job {job}")),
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

#[derive(Serialize)]
struct Event {
    time: json::Time,
    job: u64,
    tasks: Option<Vec<json::Tasks>>,
    event: &'static str,
    by: Option<Name>,
    message: String,
    outcome: Option<json::Outcome>,
}
