//! What a job's tasks used, beside what they asked for.

mod advice;

use std::collections::BTreeMap;

use model::accounting::{Failure, Record};
use model::api::{Answer, DetailQuery, RecordQuery, Refusal};
use model::job::{Allocation, Run};
use model::series::Series;
use model::{AttemptId, JobId, TaskId, TaskRange, Timestamp};

use crate::json::{Sample, Spread, TaskUsage, Usage, UsageReport};
use crate::{Client, Link, Result};

/// The report, and each task that it covers. Of an array, no more than about `most_tasks` are read.
pub fn gather(
    client: &mut Client<impl Link>,
    id: JobId,
    only: Option<TaskId>,
    most_tasks: usize,
) -> Result<(UsageReport, Vec<TaskUsage>)> {
    let view = client.job(id, DetailQuery { finished: true, ..DetailQuery::default() })?.view;
    let (job, config, now) = (&view.job, client.config()?, client.ping()?.now);
    if let Some(task) = only.filter(|&task| !job.spec.tasks().contains(task)) {
        return Err(Refusal::NoSuchTasks { job: id, tasks: TaskRange::single(task) }.into());
    }
    let mut latest = BTreeMap::<TaskId, TaskUsage>::new();
    let mut note = |task: TaskUsage| {
        let is_later = latest.get(&task.task).is_none_or(|known| known.attempt <= task.attempt);
        if is_later && only.is_none_or(|only| only == task.task) {
            latest.insert(task.task, task);
        }
        latest.len()
    };
    let mut count = view.runs.iter().map(|run| note(of_run(run, now))).max().unwrap_or(0);
    let mut after = Some(0);
    while let Some(from) = after.filter(|_| count < most_tasks) {
        let (records, next) =
            client.record_page(RecordQuery { job: Some(id), after: from, ..RecordQuery::default() })?;
        let ran = records.iter().filter(|record| record.step.is_main() && record.status.is_some());
        count = ran.map(|record| note(of_record(record))).max().unwrap_or(count);
        after = next;
    }

    let mut tasks: Vec<TaskUsage> = latest.into_values().collect();
    let mut shown = tasks.iter_mut().max_by_key(|task| task.usage.max_rss_bytes);
    let series = shown.as_mut().map_or(Ok(Ok(Series::default())), |task| series_of(client, id, task))?;
    let (task, wishes) =
        (shown.cloned(), advice::Wishes { config: &config, demand: &job.spec.demand, dialect: job.spec.dialect });
    let report = UsageReport {
        id: id.0,
        name: job.spec.name.clone(),
        owner: job.owner.user.clone(),
        is_array: job.spec.array.is_some(),
        asked: wishes.asked(task.as_ref().map_or(job.spec.demand.slot_bounds().min, |task| task.slots)),
        task,
        series: series.as_ref().map(Sample::all).unwrap_or_default(),
        problem: series.err(),
        spread: Spread::of(&tasks),
        advice: wishes.advice(&tasks),
        provisional: tasks.iter().any(|task| task.running) || only.is_none() && job.ended.is_none(),
    };
    Ok((report, tasks))
}

/// A running task's series is newer than its host's last report, so it brings the totals up to date.
fn series_of(
    client: &mut Client<impl Link>,
    job: JobId,
    task: &mut TaskUsage,
) -> Result<std::result::Result<Series, String>> {
    let attempt = AttemptId { job, task: task.task, number: task.attempt };
    let series = match if task.running { Some(client.live_series(attempt)?) } else { None } {
        Some(Answer::Series(series)) => series,
        // It may have ended since it was listed.
        other => match (client.stored_series(attempt)?, other) {
            (series, Some(Answer::Failed(why))) if series.points().is_empty() => return Ok(Err(why)),
            (series, _) => series,
        },
    };
    let usage = &mut task.usage;
    for point in series.points().iter().filter(|_| task.running) {
        usage.cpu_s = usage.cpu_s.max(point.total_cpu_us as f64 / 1e6);
        usage.io_bytes = usage.io_bytes.max(point.total_io_bytes);
        usage.max_rss_bytes = usage.max_rss_bytes.max(point.peak_rss_bytes);
        usage.max_vmem_bytes = usage.max_vmem_bytes.max(point.peak_vmem_bytes);
    }
    Ok(Ok(series))
}

fn placed(attempt: AttemptId, allocation: &Allocation, usage: Usage) -> TaskUsage {
    let host = allocation.master().host.clone();
    let slots = allocation.slots_on(&host);
    TaskUsage {
        task: attempt.task,
        attempt: attempt.number,
        running: false,
        spans_hosts: slots < allocation.slots(),
        host,
        slots,
        usage,
        completed: false,
        killed_for: None,
    }
}

fn of_run(run: &Run, now: Timestamp) -> TaskUsage {
    let usage = Usage::new(&run.usage.as_deref().copied().unwrap_or_default(), now - run.started);
    TaskUsage { running: true, ..placed(run.attempt, &run.allocation, usage) }
}

fn of_record(record: &Record) -> TaskUsage {
    TaskUsage {
        completed: record.failure.is_none(),
        killed_for: if let Some(Failure::Limit(breach)) = &record.failure { Some(breach.limit.clone()) } else { None },
        ..placed(record.step.attempt, &record.allocation, Usage::new(&record.usage, record.ended - record.started))
    }
}
