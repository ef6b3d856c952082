//! `gridmill simulate`: a workload through the real scheduler, on virtual time.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use client::Client;
use model::api::StatusQuery;
use model::exec::Load;
use model::job::Owner;
use model::{Setting, Span};
use serde::Serialize;
use sim::replay::{Outcome, Site, TracedJob, parallel, replay};

#[derive(clap::Args)]
pub struct Arguments {
    /// A trace in the Standard Workload Format, or a Grid Engine accounting file
    trace: PathBuf,
    /// Replay on one pool of this many slots [default: the trace's MaxProcs]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..), conflicts_with_all = ["live", "change"])]
    slots: Option<u32>,
    /// [default: easy, or the cluster's own]
    #[arg(long)]
    policy: Option<Policy>,
    /// Replay on the hosts and the configuration of the live cluster
    #[arg(long)]
    live: bool,
    /// Replay on the live cluster, and again with this directory from "gridmill config export" applied
    #[arg(long, value_name = "DIRECTORY")]
    change: Option<PathBuf>,
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Policy {
    Easy,
    ShortFirst,
}

#[derive(Default, Serialize)]
struct Trace {
    #[serde(skip)]
    jobs: Vec<TracedJob>,
    #[serde(skip)]
    max_procs: Option<u32>,
    /// Records of jobs that never ran, or that lack a size or a time limit.
    skipped: u64,
    malformed: u64,
    first_malformed: Option<String>,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    outcome: Outcome,
    #[serde(flatten)]
    trace: Trace,
    /// With a proposed change: the figures without it.
    #[serde(skip_serializing_if = "Option::is_none")]
    current: Option<Outcome>,
}

pub fn run(arguments: &Arguments, out: &mut dyn Write) -> anyhow::Result<()> {
    let mut trace = read(&arguments.trace).with_context(|| format!("cannot read {}", arguments.trace.display()))?;
    if let Some(first) = &trace.first_malformed {
        gridengine::usage::warn(format!("{} lines are malformed and left out; the first is {first}", trace.malformed));
    }
    if trace.jobs.is_empty() {
        bail!("{} holds no job that can be replayed", arguments.trace.display());
    }
    let mut site = if arguments.live || arguments.change.is_some() {
        live_site()?
    } else {
        trace.jobs.iter_mut().for_each(keep_size_and_limit);
        Site::pool(arguments.slots.or(trace.max_procs).context("the trace has no MaxProcs; give --slots N, or --live")?)
    };
    let proposed =
        arguments.change.as_ref().map(|directory| crate::config::proposed(&site.config, directory)).transpose()?;
    let bar = indicatif::ProgressBar::new(trace.jobs.len() as u64);
    let current = proposed.map(|config| {
        let outcome = replay(&site, &trace.jobs, |done| bar.set_position(done));
        site.config = config;
        outcome
    });
    if let Some(policy) = arguments.policy {
        site.set_policy(if matches!(policy, Policy::Easy) { "easy" } else { "short_first" });
    }
    let report = Report { outcome: replay(&site, &trace.jobs, |done| bar.set_position(done)), trace, current };
    bar.finish_and_clear();
    Ok(if arguments.json { client::json::write(out, &report) } else { print(&report, out) }?)
}

fn read(path: &Path) -> std::io::Result<Trace> {
    let mut trace = Trace::default();
    for (index, line) in BufReader::new(std::fs::File::open(path)?).split(b'\n').enumerate() {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() || line.starts_with([';', '#']) {
            trace.max_procs = trace.max_procs.or(sim::swf::max_procs(line));
            continue;
        }
        match if line.contains(':') { accounted_job(line) } else { sim::swf::job(line) } {
            Ok(Some(job)) => trace.jobs.push(job),
            Ok(None) => trace.skipped += 1,
            Err(problem) => {
                trace.malformed += 1;
                trace.first_malformed.get_or_insert_with(|| format!("line {}: {problem}", index + 1));
            }
        }
    }
    Ok(trace)
}

fn accounted_job(line: &str) -> Result<Option<TracedJob>, String> {
    let entry: gridengine::accounting::Entry = line.parse().map_err(|problem| format!("{problem}"))?;
    Ok(entry.demand().map(|demand| TracedJob {
        owner: Owner { group: entry.group.clone(), ..sim::rig::owner(&entry.owner) },
        submitted: model::Timestamp::from_seconds(entry.submitted),
        run: Span::from_seconds(entry.ended.saturating_sub(entry.started).max(1)),
        demand,
    }))
}

/// A pool has nothing else to ask for.
fn keep_size_and_limit(job: &mut TracedJob) {
    let hard = job.demand.hard.iter().filter(|request| request.name == "h_rt").cloned().collect();
    job.demand = model::job::Demand { hard, shape: parallel("*", job.demand.slot_bounds().min), ..Default::default() };
}

/// Every host that has ever enrolled is up, every queue open, and no host has any load.
fn live_site() -> anyhow::Result<Site> {
    let mut client = Client::connect()?;
    let config = model::config::Config::clone(&*client.config()?);
    let host = |view: model::api::HostView| {
        let total = |name: &str| {
            view.load.iter().find(|other| {
                Some(other.name.as_str()) == name.strip_suffix("_free").map(|kind| format!("{kind}_total")).as_deref()
            })
        };
        let idle = |measured: &model::api::ResourceView| match &total(&measured.name).unwrap_or(measured).value {
            _ if measured.name.contains("load_") || measured.name.ends_with("_used") || measured.name == "cpu" => {
                "0".into()
            }
            model::Value::Number(amount) => amount.to_string(),
            model::Value::Text(text) => text.to_string(),
        };
        let load = Load {
            host: view.load.iter().map(|measured| Setting::new(measured.name.clone(), idle(measured))).collect(),
            ..Load::default()
        };
        Some((view.name.clone(), view.facts.clone()?, load))
    };
    let hosts = client
        .status(StatusQuery { hosts: true, ..StatusQuery::default() })?
        .hosts
        .into_iter()
        .filter_map(host)
        .collect();
    Ok(Site { config, hosts, zone: jiff::tz::TimeZone::system() })
}

fn print(report: &Report, out: &mut dyn Write) -> std::io::Result<()> {
    let outcomes: Vec<&Outcome> = report.current.iter().chain([&report.outcome]).collect();
    let mut row = |label: &str, cell: &dyn Fn(&Outcome) -> String| {
        writeln!(
            out,
            "{label:<28}{}",
            outcomes.iter().map(|outcome| format!("{:>24}", cell(outcome))).collect::<String>()
        )
    };
    let time = |seconds: f64| Span::from_seconds(seconds.round() as i64).to_string();
    if report.current.is_some() {
        row("", &|outcome| if std::ptr::eq(outcome, &report.outcome) { "proposed" } else { "current" }.into())?;
    }
    row("jobs", &|outcome| outcome.figures.jobs.to_string())?;
    row("refused, never started", &|outcome| format!("{}, {}", outcome.refused, outcome.never_started))?;
    row("slots", &|outcome| outcome.slots.to_string())?;
    row("utilisation", &|outcome| format!("{:.1}%", 100.0 * outcome.utilisation))?;
    row("mean bounded slowdown", &|outcome| format!("{:.2}", outcome.figures.mean_bounded_slowdown))?;
    row("mean wait", &|outcome| time(outcome.figures.mean_wait_s))?;
    row("longest wait", &|outcome| time(outcome.figures.max_wait_s))?;

    const USERS_SHOWN: usize = 10;
    let mut users: Vec<_> = report.outcome.users.iter().collect();
    users.sort_by(|a, b| b.1.share.total_cmp(&a.1.share));
    row("\nheaviest users              ", &|_| "share, mean wait".into())?;
    for (name, _) in users.into_iter().take(USERS_SHOWN) {
        let cell = |user: &sim::replay::UserFigures| {
            format!("{:.1}%, {:>9}", 100.0 * user.share, time(user.figures.mean_wait_s))
        };
        row(name, &|outcome| outcome.users.get(name).map_or("-".into(), cell))?;
    }
    if let Some(refusal) = &report.outcome.first_refusal {
        writeln!(out, "\nThe first refusal: {refusal}")?;
    }
    if report.trace.skipped > 0 {
        writeln!(out, "\nRecords left out for lack of a run time, a time limit or a size: {}", report.trace.skipped)?;
    }
    Ok(())
}
