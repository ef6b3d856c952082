//! What a job's tasks used, beside what they asked for.

mod advice;
mod needs;

pub use self::needs::Needs;

use std::collections::BTreeMap;

use client::{Client, Link, Result, require_tasks};
use model::accounting::{self, AllSteps, Failure, Record};
use model::api::{Answer, JobView, RecordQuery};
use model::job::{Allocation, Run};
use model::series::Series;
use model::{AttemptId, JobId, Span, TaskId, TaskRange, Timestamp};

pub use self::advice::Advisor;
use crate::json::{Sample, Spread, TaskUsage, Usage, UsageReport};

/// The report, and each task that it covers. Of an array, no more than about `most_tasks` are read.
pub fn gather(
    client: &mut Client<impl Link>,
    id: JobId,
    only: Option<TaskRange>,
    most_tasks: usize,
) -> Result<(UsageReport, Vec<TaskUsage>)> {
    let view = client.job_view(id)?;
    let job = &view.job;
    let config = client.config()?;
    require_tasks(job, only)?;
    let mut tasks = latest_attempts(client, &view, only, most_tasks)?;
    let mut largest = tasks.iter_mut().max_by_key(|task| task.usage.max_rss_bytes);
    let history = largest.as_mut().map(|task| history_of(client, id, task)).transpose()?.unwrap_or_default();
    let task = largest.cloned();
    let advisor =
        Advisor { config: &config, resources: &job.spec.resources, words: crate::dialect::named(job.spec.dialect) };
    let report = UsageReport {
        id: id.0,
        name: job.spec.name.clone(),
        owner: job.owner.user.clone(),
        is_array: job.spec.array.is_some(),
        asked: advisor.asked(task.as_ref().map_or(job.spec.resources.slot_bounds().min, |task| task.slots)),
        task,
        series: Sample::all(&history.series),
        problem: history.problem,
        spread: Spread::of(&tasks),
        advice: advisor.advice(&tasks),
        provisional: tasks.iter().any(|task| task.running) || only.is_none() && job.ended.is_none(),
    };
    Ok((report, tasks))
}

/// Of each task that has run, in order.
fn latest_attempts(
    client: &mut Client<impl Link>,
    view: &JobView,
    only: Option<TaskRange>,
    most_tasks: usize,
) -> Result<Vec<TaskUsage>> {
    let note = |latest: &mut BTreeMap<TaskId, TaskUsage>, task: TaskUsage| {
        let is_later = latest.get(&task.task).is_none_or(|known| known.attempt <= task.attempt);
        if is_later && only.is_none_or(|only| only.contains(task.task)) {
            latest.insert(task.task, task);
        }
    };
    let mut latest = BTreeMap::new();
    let now = client.ping()?.now;
    for run in &view.runs {
        note(&mut latest, of_run(run, now));
    }
    let mut next_page = Some(0);
    while let Some(after) = next_page
        && latest.len() < most_tasks
    {
        let (records, next) =
            client.record_page(RecordQuery { job: Some(view.job.id), after, ..RecordQuery::default() })?;
        let ran = records.iter().filter(|record| record.step.is_main() && record.status.is_some());
        for record in ran {
            note(&mut latest, of_record(record));
        }
        next_page = next;
    }
    Ok(latest.into_values().collect())
}

/// What one task used over time.
#[derive(Default)]
struct History {
    series: Series,
    /// Why a running task's host gave none.
    problem: Option<String>,
}

/// A running task's series is newer than its host's last report, so it brings the totals up to date.
fn history_of(client: &mut Client<impl Link>, job: JobId, task: &mut TaskUsage) -> Result<History> {
    let attempt = AttemptId { job, task: task.task, number: task.attempt };
    let live = task.running.then(|| client.live_series(attempt)).transpose()?;
    let (series, problem) = match live {
        Some(Answer::Series(series)) => (series, None),
        // It may have ended since it was listed.
        Some(Answer::Failed(why)) => (client.stored_series(attempt)?, Some(why)),
        _ => (client.stored_series(attempt)?, None),
    };
    let usage = &mut task.usage;
    if task.running {
        for point in series.points() {
            usage.cpu_s = usage.cpu_s.max(point.total_cpu_us as f64 / 1e6);
            usage.io_bytes = usage.io_bytes.max(point.total_io_bytes);
            usage.max_rss_bytes = usage.max_rss_bytes.max(point.peak_rss_bytes);
            usage.max_vmem_bytes = usage.max_vmem_bytes.max(point.peak_vmem_bytes);
            task.needs.rss_bytes = task.needs.rss_bytes.max(point.peak_rss_bytes);
            task.needs.vmem_bytes = task.needs.vmem_bytes.max(point.peak_vmem_bytes);
        }
    }
    Ok(History { problem: if series.points().is_empty() { problem } else { None }, series })
}

/// `own` is what its script used, and counts only where it started no steps.
fn placed(
    attempt: AttemptId,
    allocation: &Allocation,
    own: &accounting::Usage,
    steps: Option<&AllSteps>,
    length: Span,
) -> TaskUsage {
    let usage = steps.map_or(own, |steps| &steps.usage);
    let host = allocation.master().host.clone();
    let slots = allocation.slots_on(&host);
    TaskUsage {
        task: attempt.task,
        attempt: attempt.number,
        running: false,
        spans_hosts: slots < allocation.slots(),
        host,
        slots,
        all_slots: allocation.slots(),
        usage: Usage::new(usage, length),
        needs: Needs::new(usage, steps, allocation),
        completed: false,
        killed_for: None,
    }
}

fn of_run(run: &Run, now: Timestamp) -> TaskUsage {
    let own = run.usage.as_deref().copied().unwrap_or_default();
    TaskUsage {
        running: true,
        ..placed(run.attempt, &run.allocation, &own, run.all_steps().as_ref(), now - run.started)
    }
}

fn of_record(record: &Record) -> TaskUsage {
    TaskUsage {
        completed: record.failure.is_none(),
        killed_for: if let Some(Failure::Limit(exceeded)) = &record.failure {
            Some(exceeded.limit.clone())
        } else {
            None
        },
        ..placed(
            record.step.attempt,
            &record.allocation,
            &record.usage,
            record.all_steps.as_deref(),
            record.ended - record.started,
        )
    }
}
