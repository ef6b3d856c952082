//! `gridmill wait`: waits for jobs to end, and says which tasks failed.

mod tally;

use std::collections::BTreeMap;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use client::{Client, Watcher};
use frontend::command::warn;
use frontend::json;
use frontend::text::one_line;
use model::JobId;
use model::api::{JobRef, Notice};
use serde::Serialize;

use self::tally::{Counts, JobSummary, Tally};
use crate::progress;

/// As timeout(1) has it.
const TIMED_OUT: u8 = 124;
/// How often the bar's clock is redrawn.
const TICK: Duration = Duration::from_secs(1);

/// The command line of `gridmill wait`.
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

#[derive(Serialize)]
struct Summary<'a> {
    success: bool,
    jobs: Vec<JobSummary<'a>>,
}

/// The status is 0 only if every task succeeded.
pub fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<u8> {
    let deadline = arguments.timeout.map(|seconds| Instant::now() + Duration::from_secs(seconds.into()));
    let mut client = Client::connect()?.with_exact_text(arguments.json);
    let mut tallies = BTreeMap::<JobId, Tally>::new();
    for JobRef { key, tasks } in crate::job_ids::list(client.cell(), &arguments.jobs.join(","))? {
        for id in client.jobs_named(&key)? {
            let view = client.job_view(id)?;
            tallies.entry(id).or_insert_with(|| Tally::new(&view)).include(&view, tasks)?;
        }
    }
    ensure!(!tallies.is_empty(), "no job is named");
    follow(Watcher::new(client), &mut tallies, deadline)?;

    let status = if tallies.values().all(|tally| tally.is_settled) {
        tallies.values().any(|tally| tally.counts.failed > 0).into()
    } else {
        TIMED_OUT
    };
    if arguments.json {
        let jobs = tallies.iter().map(|(&id, tally)| tally.json(id)).collect();
        json::write(out, Summary { success: status == 0, jobs })?;
    } else {
        for (&id, tally) in tallies.iter() {
            tally.write(out, id)?;
        }
    }
    Ok(status)
}

/// Until every tally is settled, or the deadline has passed.
fn follow(mut watcher: Watcher, tallies: &mut BTreeMap<JobId, Tally>, deadline: Option<Instant>) -> Result<()> {
    watcher.watch(&tallies.keys().copied().collect::<Vec<_>>())?;
    let mut all = Counts { open: tallies.values().map(|tally| tally.counts.open).sum(), ..Counts::default() };
    let bar = progress::bar(all.open, "{bar:30} {pos}/{len} tasks{msg}  {elapsed}");
    let mut unsettled = tallies.len();
    while unsettled > 0 {
        let left = deadline.map_or(TICK, |deadline| deadline.saturating_duration_since(Instant::now()).min(TICK));
        let mut update = |job, change: &dyn Fn(&mut Tally)| {
            let Some(tally) = tallies.get_mut(&job).filter(|tally| !tally.is_settled) else { return };
            let before = tally.counts;
            change(tally);
            all.replace(before, tally.counts);
            unsettled -= usize::from(tally.is_settled);
        };
        match watcher.next(Some(left))? {
            Some(Notice::Ended { job, tasks, status, failure, .. }) => {
                update(job, &|tally| tally.record(&tasks, status, failure.as_ref()))
            }
            Some(Notice::Gone(job)) => update(job, &Tally::close),
            Some(Notice::Error { job, task, message }) => {
                let is_array = tallies.get(&job).is_some_and(|tally| tally.is_array);
                let subject = if is_array { format!("{job}.{task}") } else { job.to_string() };
                bar.suspend(|| warn(format_args!("job {subject} waits in the error state: {}", one_line(&message))));
            }
            None if left.is_zero() => break,
            _ => {}
        }
        bar.set_length(all.ended() + all.open);
        bar.set_position(all.ended());
        bar.set_message(if all.failed > 0 { format!(", {} failed", all.failed) } else { String::new() });
    }
    Ok(())
}
