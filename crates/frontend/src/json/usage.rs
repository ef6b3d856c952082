//! What was used: the answer of `gridmill usage`, and the totals of `qacct`.

use std::collections::BTreeMap;

use model::Name;
use model::series::{Point, Series};
use serde::Serialize;
use utoipa::ToSchema;

use super::Usage;
use super::advice::Advice;

/// What a job used, and what to ask for next time.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct UsageReport {
    pub id: u64,
    #[schema(value_type = String)]
    pub name: Name,
    #[schema(value_type = String)]
    pub owner: Name,
    pub is_array: bool,
    /// The one that was asked for, or else the one with the most memory in use. Nothing if none has run.
    pub task: Option<TaskUsage>,
    /// What that task asked for, on the host of its script.
    pub asked: Asked,
    /// What that task's script used over time. Empty if it was over within two seconds.
    pub series: Vec<Sample>,
    /// Why a running task's host gave no series.
    pub problem: Option<String>,
    /// Over all tasks, where several have run and none was asked for.
    pub spread: Option<Spread>,
    pub advice: Vec<Advice>,
    /// Some tasks are not over, so the advice may yet change.
    pub provisional: bool,
}

/// A task's latest attempt.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct TaskUsage {
    pub task: u32,
    pub attempt: u32,
    pub running: bool,
    /// The host of its script, and its slots there.
    #[schema(value_type = String)]
    pub host: Name,
    pub slots: u32,
    pub spans_hosts: bool,
    /// Its slots on all its hosts.
    pub all_slots: u32,
    /// Of its script and its steps together, on all its hosts.
    pub usage: Usage,
    #[serde(skip)]
    pub needs: crate::usage::Needs,
    /// It ran to its own end.
    pub completed: bool,
    /// The limit that ended it.
    #[schema(value_type = Option<String>)]
    pub killed_for: Option<Name>,
}

/// What a task asked for on the host of its script.
#[derive(Clone, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Asked {
    pub rss_bytes: Option<u64>,
    pub vmem_bytes: Option<u64>,
    pub wallclock_s: Option<u64>,
}

/// All from the sample before until `time_s` after the start.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Sample {
    pub time_s: f64,
    pub cores: f64,
    pub peak_cores: f64,
    pub io_bytes_per_s: f64,
    pub peak_io_bytes_per_s: u64,
    pub peak_rss_bytes: u64,
    pub peak_vmem_bytes: u64,
}

/// How the tasks of an array differ in what they used.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Spread {
    pub tasks: u64,
    pub wallclock_s: Quantiles,
    pub cpu_s: Quantiles,
    pub max_rss_bytes: Quantiles,
    pub max_vmem_bytes: Quantiles,
    pub io_bytes: Quantiles,
}

/// How one figure is spread over tasks.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Quantiles {
    pub min: f64,
    pub median: f64,
    pub p90: f64,
    pub max: f64,
    /// The task that has `max`.
    pub max_task: u32,
}

/// What the finished attempts that agree in the fields of `by` used together.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Total {
    pub by: BTreeMap<&'static str, serde_json::Value>,
    pub records: u64,
    pub wallclock_s: f64,
    pub user_s: f64,
    pub system_s: f64,
    pub cpu_s: f64,
    pub memory_gib_s: f64,
    pub io_bytes: u64,
    pub io_wait_s: f64,
}

impl Sample {
    pub fn all(series: &Series) -> Vec<Self> {
        let sample = |(before, point): (Point, &Point)| {
            let seconds = (point.until.seconds_f64() - before.until.seconds_f64()).max(0.001);
            let rate =
                |now: u64, before: u64, peak: u64| (now.saturating_sub(before) as f64 / seconds).min(peak as f64);
            Self {
                time_s: point.until.seconds_f64(),
                cores: rate(point.total_cpu_us, before.total_cpu_us, point.peak_cpu_us_per_s).round() / 1e6,
                peak_cores: point.peak_cpu_us_per_s as f64 / 1e6,
                io_bytes_per_s: rate(point.total_io_bytes, before.total_io_bytes, point.peak_io_bytes_per_s).round(),
                peak_io_bytes_per_s: point.peak_io_bytes_per_s,
                peak_rss_bytes: point.peak_rss_bytes,
                peak_vmem_bytes: point.peak_vmem_bytes,
            }
        };
        let earlier = std::iter::once(Point::default()).chain(series.points().iter().copied());
        earlier.zip(series.points()).map(sample).collect()
    }
}

impl Spread {
    /// Nothing for fewer than two tasks. Those that still run count only until two are over.
    pub fn of(tasks: &[TaskUsage]) -> Option<Self> {
        let has_enough = tasks.iter().filter(|task| !task.running).count() > 1;
        let tasks: Vec<_> = tasks.iter().filter(|task| !(task.running && has_enough)).collect();
        let quantiles = |figure: fn(&Usage) -> f64| {
            let mut all: Vec<_> = tasks.iter().map(|task| (figure(&task.usage), task.task)).collect();
            all.sort_by(|a, b| a.0.total_cmp(&b.0));
            let at = |percent: usize| all[(all.len() * percent).div_ceil(100).saturating_sub(1)];
            Quantiles { min: at(0).0, median: at(50).0, p90: at(90).0, max: at(100).0, max_task: at(100).1 }
        };
        (tasks.len() > 1).then(|| Self {
            tasks: tasks.len() as u64,
            wallclock_s: quantiles(|usage| usage.wallclock_s),
            cpu_s: quantiles(|usage| usage.cpu_s),
            max_rss_bytes: quantiles(|usage| usage.max_rss_bytes as f64),
            max_vmem_bytes: quantiles(|usage| usage.max_vmem_bytes as f64),
            io_bytes: quantiles(|usage| usage.io_bytes as f64),
        })
    }
}
