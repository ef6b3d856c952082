//! Where each task of a job stands, and why.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Result, ensure};
use client::reasons::{self, count};
use client::{Client, clock, json};
use model::accounting::{Failure, Record};
use model::api::{DetailQuery, JobDetail, JobKey, JobRef, RecordQuery, Refusal, Selection};
use model::job::{EventKind, JobEvent, Run, Stop};
use model::reason::{Blocker, Waiting};
use model::{JobId, TaskId, TaskRange, TaskSet, Timestamp, ValueType};

/// How many running tasks get a line each.
const RUNS_SHOWN: usize = 10;

/// All that is known of one job.
struct Story {
    detail: JobDetail,
    now: Timestamp,
    endings: Vec<Ending>,
    /// Deletions and cancellations. They alone tell of tasks that never started.
    removals: Vec<JobEvent>,
}

/// Attempts that ended alike.
struct Ending {
    tasks: TaskSet,
    attempts: u64,
    first: Arc<Record>,
}

pub fn explain(out: &mut dyn Write, client: &mut Client, typed: &str, as_json: bool) -> Result<()> {
    let numbers = typed.split_once('.').and_then(|(job, task)| Some((job.parse().ok()?, task.parse().ok()?)));
    let (job, task) = match numbers {
        Some((job, task)) => (JobId(job), Some(task)),
        None => (resolve(client, JobKey::parse(typed))?, None),
    };
    let story = Story::gather(client, job, task)?;
    Ok(if as_json { json::write(out, story.json()) } else { story.write(out) }?)
}

/// A name means the latest job of that name: the caller's own before anyone's, in the queue before the history.
fn resolve(client: &mut Client, key: JobKey) -> Result<JobId> {
    let name = match &key {
        JobKey::Id(id) => return Ok(*id),
        JobKey::Name(name) => name,
    };
    let caller = client.ping()?.caller.owner.user;
    let selection = Selection { jobs: vec![JobRef { key: key.clone(), tasks: None }], users: Vec::new() };
    let queued = client.details(DetailQuery { selection, ..DetailQuery::default() })?.jobs;
    let mut best = queued.iter().map(|detail| (detail.view.job.owner.user == caller, detail.view.job.id)).max();
    if !best.is_some_and(|(is_own, _)| is_own) {
        client.each_record::<client::Error>(
            RecordQuery { name: Some(name.clone()), ..Default::default() },
            |record| {
                best = best.max(Some((record.user == caller, record.step.attempt.job)));
                Ok(())
            },
        )?;
    }
    Ok(best.ok_or(Refusal::NoSuchJob(key))?.1)
}

impl Story {
    fn gather(client: &mut Client, job: JobId, task: Option<TaskId>) -> Result<Self> {
        let mut detail = client.job(job, DetailQuery { finished: true, reasons: true, ..DetailQuery::default() })?;
        let range = detail.view.job.spec.tasks();
        if let Some(task) = task {
            ensure!(range.contains(task), "job {job} has no task {task}");
            narrow(&mut detail, task);
        }
        let mut endings = BTreeMap::new();
        client.each_record::<client::Error>(RecordQuery { job: Some(job), ..RecordQuery::default() }, |record| {
            let own = record.step.attempt.task;
            if record.step.is_main() && task.is_none_or(|task| task == own) {
                let ending = Ending { tasks: TaskSet::default(), attempts: 0, first: record.clone() };
                let ending = endings.entry(likeness(&record)).or_insert(ending);
                ending.tasks.insert(own, range.step);
                ending.attempts += 1;
            }
            Ok(())
        })?;
        let mut removals = client.events(job)?;
        removals.retain(|event| {
            matches!(event.kind, EventKind::Deleted | EventKind::Cancelled(_))
                && task.is_none_or(|task| event.tasks.is_empty() || event.tasks.contains(task))
        });
        Ok(Self { detail, now: clock::now(), endings: endings.into_values().collect(), removals })
    }

    fn json(&self) -> json::JobExplanation {
        let ending = |ending: &Ending| json::Ending::new(&ending.tasks, ending.attempts, &ending.first);
        json::JobExplanation {
            jobs: json::Job::explained(&self.detail, self.now),
            waiting: self.detail.waiting.as_deref().map(Into::into),
            endings: self.endings.iter().map(ending).collect(),
            removals: self.removals.iter().map(|event| self.removal(event)).collect(),
        }
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let (job, runs) = (&self.detail.view.job, &self.detail.view.runs);
        writeln!(
            out,
            "job {} (\"{}\") of {}, submitted {}",
            job.id,
            job.spec.name,
            job.owner.user,
            clock::show(job.submitted)
        )?;
        for run in runs.iter().take(RUNS_SHOWN) {
            let tasks = self.tasks(&TaskRange::single(run.attempt.task).into());
            writeln!(out, "{tasks}{}", running(run, self.now))?;
        }
        if runs.len() > RUNS_SHOWN {
            writeln!(out, "and {} more running", runs.len() - RUNS_SHOWN)?;
        }
        if let Some(waiting) = &self.detail.waiting {
            writeln!(out, "{}waiting", self.tasks(&job.waiting))?;
            write_waiting(out, waiting)?;
        }
        for Ending { tasks, attempts, first } in &self.endings {
            let earlier = if first.is_final { String::new() } else { count(*attempts, "earlier attempt") + ": " };
            writeln!(out, "{}{earlier}{}", self.tasks(tasks), verdict(first))?;
            let which = if *attempts > 1 { "the first " } else { "" };
            writeln!(out, "  {which}{}", circumstances(first))?;
        }
        self.removals.iter().try_for_each(|event| writeln!(out, "{}", self.removal(event)))
    }

    /// What a line begins with when it is about some of an array's tasks.
    fn tasks(&self, tasks: &TaskSet) -> String {
        match tasks.len() {
            _ if self.detail.view.job.spec.array.is_none() => String::new(),
            0 => String::new(),
            1 => format!("task {tasks}: "),
            all if tasks.ranges().nth(RUNS_SHOWN).is_some() => {
                format!("{all} tasks from {}: ", tasks.first().unwrap_or_default())
            }
            _ => format!("tasks {tasks}: "),
        }
    }

    fn removal(&self, event: &JobEvent) -> String {
        let (tasks, time) = (self.tasks(&event.tasks), clock::show(event.time));
        match (&event.kind, &event.by) {
            (EventKind::Cancelled(why), _) => format!("{tasks}cancelled at {time}: {why}"),
            (_, Some(by)) => format!("{tasks}deleted at {time} by {by}"),
            (_, None) => format!("{tasks}deleted at {time}"),
        }
    }
}

fn narrow(detail: &mut JobDetail, task: TaskId) {
    let job = Arc::make_mut(&mut detail.view.job);
    job.waiting = job.waiting.within(TaskRange::single(task));
    detail.view.runs.retain(|run| run.attempt.task == task);
    detail.waiting.take_if(|_| job.waiting.is_empty());
    if let Some(waiting) = &mut detail.waiting {
        waiting.blockers.retain(|blocker| match blocker {
            Blocker::Held { tasks, .. } => tasks.is_empty() || tasks.contains(task),
            Blocker::Error { task: own, .. } => *own == task,
            _ => true,
        });
    }
}

fn write_waiting(out: &mut dyn Write, waiting: &Waiting) -> io::Result<()> {
    let fit = &waiting.fit;
    let mut line = |label: &str, text: &str| writeln!(out, "  {label:<9} {text}");
    waiting.blockers.iter().try_for_each(|blocker| line("because:", &reasons::blocker(blocker)))?;
    line(
        if waiting.blockers.is_empty() && fit.allocation.is_none() { "because:" } else { "then:" },
        &reasons::deciding(fit),
    )?;
    if fit.allocation.is_none() {
        line("outlook:", if fit.possible { "it would fit if the cluster were idle" } else { reasons::NEVER })?;
        fit.remedy.iter().try_for_each(|remedy| line("change:", &reasons::remedy(remedy)))?;
    }
    reasons::ahead(waiting).iter().try_for_each(|ahead| line("place:", ahead))?;
    reasons::forecast(waiting).iter().try_for_each(|forecast| line("forecast:", forecast))?;
    if !fit.funnel.is_empty() {
        line("hosts:", &format!("{} considered", fit.considered))?;
    }
    let mut left = fit.considered;
    fit.funnel.iter().try_for_each(|stage| {
        left = left.saturating_sub(stage.hosts);
        line("", &format!("-{} ({left} left) {}", stage.hosts, reasons::stage(fit, stage)))
    })
}

fn running(run: &Run, now: Timestamp) -> String {
    let causes = [
        (run.suspension.job, "someone suspended it"),
        (run.suspension.queue, "its queue is suspended"),
        (run.suspension.slotwise, "it gave way to a job in a superordinate queue"),
        (run.suspension.threshold, "its queue is over a suspend threshold"),
    ];
    let causes: Vec<_> = causes.into_iter().filter_map(|(applies, cause)| applies.then_some(cause)).collect();
    let state = match &run.stopping {
        Some(Stop::Delete { by }) => format!("being deleted by {by}"),
        Some(Stop::Requeue) => "being sent back to the queue".into(),
        Some(Stop::Migrate) => "being checkpointed to run elsewhere".into(),
        None if !causes.is_empty() => format!("suspended, since {}", causes.join(" and ")),
        None if !run.confirmed => "placed, and its host has not yet said that it has it".into(),
        None => "running".into(),
    };
    let (place, since) = (reasons::placement(&run.allocation), clock::show(run.started));
    format!("{state}\n  in {place} since {since} ({})", (now - run.started).max(model::Span::ZERO))
}

/// Equal for attempts that differ only in the figures that they reached.
fn likeness(record: &Record) -> (bool, String) {
    match &record.failure {
        Some(Failure::Limit(breach)) => (record.is_final, breach.limit.to_string()),
        Some(Failure::File(_)) => (record.is_final, "file".into()),
        _ => (record.is_final, verdict(record)),
    }
}

fn verdict(record: &Record) -> String {
    client::reasons::ending(record.status, record.failure.as_ref())
}

fn circumstances(record: &Record) -> String {
    let (place, ended) = (&record.instance, clock::show(record.ended));
    if record.status.is_none() {
        return format!("was tried in {place} at {ended}");
    }
    let (length, cpu) = (record.ended - record.started, record.usage.cpu_us as f64 / 1e6);
    let memory = ValueType::Memory.show_amount(model::Amount::whole(record.usage.max_rss_bytes));
    format!("ran in {place} for {length} until {ended}, with {cpu:.1} s of CPU and at most {memory} of memory in use")
}
