//! `gridmill wait`: waits for jobs to end, and says which tasks failed.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use client::reasons::{count, ending};
use client::{Client, Watcher, json};
use indicatif::{ProgressBar, ProgressStyle};
use model::accounting::{ExitStatus, Failure};
use model::api::{DetailQuery, JobRef, JobView, Notice};
use model::{JobId, Name, TaskRange, TaskSet};
use serde::Serialize;

/// As timeout(1) has it.
const TIMED_OUT: u8 = 124;
/// How often the bar's clock is redrawn.
const TICK: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// Ids, ID.FIRST-LAST for some tasks of an array, or names and patterns of your own jobs
    #[arg(required = true)]
    jobs: Vec<String>,
    /// Give up after this long, with status 124; the jobs go on
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The status is 0 only if every task succeeded.
pub fn run(arguments: Arguments, out: &mut dyn Write) -> Result<u8> {
    let deadline = arguments.timeout.map(|seconds| Instant::now() + Duration::from_secs(seconds.into()));
    let mut client = Client::connect()?;
    let mut tallies = BTreeMap::<JobId, Tally>::new();
    for JobRef { key, tasks } in gridengine::control::job_refs(&arguments.jobs.join(","))? {
        for id in client.jobs_named(&key)? {
            let view = client.job(id, DetailQuery { finished: true, ..DetailQuery::default() })?.view;
            tallies.entry(id).or_insert_with(|| Tally::new(&view)).include(&view, tasks)?;
        }
    }
    ensure!(!tallies.is_empty(), "no job is named");
    let mut watcher = Watcher::new(client);
    watcher.watch(&tallies.keys().copied().collect::<Vec<_>>())?;

    // It draws on standard error, and only if that is a terminal.
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} tasks{msg}  {elapsed}")?;
    let bar = ProgressBar::new(tallies.values().map(|tally| tally.open.len()).sum()).with_style(style);
    let (mut failed, mut unsettled) = (0, tallies.len());
    while unsettled > 0 {
        let left = deadline.map_or(TICK, |deadline| deadline.saturating_duration_since(Instant::now()).min(TICK));
        match watcher.next(Some(left))? {
            Some(Notice::Ended { job, tasks, status, failure, .. }) => {
                let Some(tally) = tallies.get_mut(&job).filter(|tally| !tally.settled) else { continue };
                let (tasks, is_failure) = tally.record(&tasks, status, failure.as_ref());
                failed += if is_failure { tasks } else { 0 };
                bar.inc(tasks);
                bar.set_length(bar.length().unwrap_or(0).max(bar.position()));
                bar.set_message(if failed > 0 { format!(", {failed} failed") } else { String::new() });
                tally.settled = tally.is_part && tally.ended == tally.wanted.len();
                unsettled -= usize::from(tally.settled);
            }
            Some(Notice::Gone(job)) => {
                let tally = tallies.get_mut(&job).filter(|tally| !tally.settled);
                unsettled -= tally.map(|tally| (tally.settled, tally.open) = (true, TaskSet::default())).iter().count();
            }
            Some(Notice::Error { job, task, message }) => bar.suspend(|| {
                let array = tallies.get(&job).is_some_and(|tally| tally.is_array);
                let subject = if array { format!("{job}.{task}") } else { job.to_string() };
                gridengine::usage::warn(format_args!("job {subject} waits in the error state: {message}"));
            }),
            None if left.is_zero() => break,
            _ => bar.tick(),
        }
    }
    bar.finish_and_clear();

    let status = if unsettled > 0 { TIMED_OUT } else { u8::from(failed > 0) };
    if arguments.json {
        let jobs = tallies.iter().map(|(&id, tally)| tally.json(id)).collect();
        json::write(out, Summary { success: status == 0, jobs })?;
    } else {
        tallies.iter().try_for_each(|(&id, tally)| tally.write(out, id))?;
    }
    Ok(status)
}

/// What is known of the tasks of one job that are waited for.
#[derive(Default)]
struct Tally {
    name: Name,
    is_array: bool,
    step: u32,
    wanted: TaskSet,
    /// Only some of the job's tasks are wanted.
    is_part: bool,
    /// The wanted tasks that are still in the queue.
    open: TaskSet,
    ended: u64,
    /// By what became of them.
    failures: BTreeMap<String, TaskSet>,
    settled: bool,
}

impl Tally {
    fn new(view: &JobView) -> Self {
        let spec = &view.job.spec;
        Self { name: spec.name.clone(), is_array: spec.array.is_some(), step: spec.tasks().step, ..Self::default() }
    }

    fn include(&mut self, view: &JobView, tasks: Option<TaskRange>) -> Result<()> {
        let all = TaskSet::from(view.job.spec.tasks());
        let more = tasks.map_or_else(|| all.clone(), |tasks| all.within(tasks));
        ensure!(!more.is_empty(), "job {} has none of those tasks", view.job.id);
        self.wanted = self.wanted.union(&more);
        self.is_part = self.wanted.len() < all.len();
        self.open = view.job.waiting.clone();
        view.runs.iter().for_each(|run| self.open.insert(run.attempt.task, self.step));
        self.open = self.open.intersection(&self.wanted);
        Ok(())
    }

    /// Returns how many of the tasks were wanted, and whether they failed.
    fn record(&mut self, tasks: &TaskSet, status: Option<ExitStatus>, failure: Option<&Failure>) -> (u64, bool) {
        let tasks = if self.is_part { tasks.intersection(&self.wanted) } else { tasks.clone() };
        let is_failure = failure.is_some() || status != Some(ExitStatus::Code(0));
        let alike =
            (is_failure && !tasks.is_empty()).then(|| self.failures.entry(ending(status, failure)).or_default());
        // One task at a time is the common case, and must not cost a pass over the whole set.
        match tasks.first().filter(|_| tasks.len() == 1) {
            Some(task) => {
                self.open.remove(task);
                alike.into_iter().for_each(|alike| alike.insert(task, self.step));
            }
            None => {
                self.open = self.open.without(&tasks);
                alike.into_iter().for_each(|alike| *alike = alike.union(&tasks));
            }
        }
        self.ended += tasks.len();
        (tasks.len(), is_failure)
    }

    fn failed(&self) -> u64 {
        self.failures.values().map(TaskSet::len).sum()
    }

    fn write(&self, out: &mut dyn Write, id: JobId) -> io::Result<()> {
        write!(out, "job {id} ({}): ", self.name)?;
        if !self.is_array {
            let fine = if self.settled { "succeeded" } else { "has not ended" };
            return writeln!(out, "{}", self.failures.keys().next().map_or(fine, String::as_str));
        }
        write!(out, "{} succeeded, {} failed", count(self.ended - self.failed(), "task"), self.failed())?;
        writeln!(out, "{}", if self.settled { String::new() } else { format!(", {} left", self.open.len()) })?;
        let noun = |tasks: &TaskSet| if tasks.len() == 1 { "task" } else { "tasks" };
        self.failures.iter().try_for_each(|(how, tasks)| writeln!(out, "  {} {tasks}: {how}", noun(tasks)))
    }

    fn json(&self, id: JobId) -> JobSummary<'_> {
        let tasks = |tasks| self.is_array.then(|| json::Tasks::of(tasks));
        JobSummary {
            id: id.0,
            name: &self.name,
            succeeded: self.ended - self.failed(),
            failed: self.failed(),
            unfinished: self.open.len(),
            failures: self.failures.iter().map(|(message, set)| Failed { tasks: tasks(set), message }).collect(),
        }
    }
}

#[derive(Serialize)]
struct Summary<'a> {
    success: bool,
    jobs: Vec<JobSummary<'a>>,
}

#[derive(Serialize)]
struct JobSummary<'a> {
    id: u64,
    name: &'a str,
    succeeded: u64,
    failed: u64,
    unfinished: u64,
    failures: Vec<Failed<'a>>,
}

#[derive(Serialize)]
struct Failed<'a> {
    tasks: Option<Vec<json::Tasks>>,
    message: &'a str,
}
