//! `gridmill simulate`: a workload through the real scheduler, on virtual time.

mod live;
mod report;
mod trace;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use frontend::command::warn;
use model::job::ResourceSpec;
use sim::replay::{Site, TracedJob, parallel, replay};

use self::report::Report;
use crate::config::wanted::Wanted;
use crate::progress;

/// The command line of `gridmill simulate`.
#[derive(clap::Args)]
pub struct Arguments {
    /// A trace in the Standard Workload Format, or a Grid Engine accounting file
    trace: PathBuf,
    /// Replay on one pool of this many slots [default: the trace's MaxProcs]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..), conflicts_with_all = ["live", "change"])]
    slots: Option<u32>,
    /// The scheduling policy [default: easy, or the cluster's own]
    #[arg(long)]
    policy: Option<Policy>,
    /// Replay on the hosts and the configuration of the live cluster
    #[arg(long)]
    live: bool,
    /// Replay on the live cluster, and again with this directory from "gridmill config export" applied
    #[arg(long, value_name = "DIRECTORY")]
    change: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Policy {
    Easy,
    ShortFirst,
}

pub fn run(arguments: &Arguments, out: &mut dyn Write) -> anyhow::Result<()> {
    let mut trace =
        trace::read(&arguments.trace).with_context(|| format!("cannot read {}", arguments.trace.display()))?;
    if let Some(first) = &trace.first_malformed {
        warn(format_args!("{} lines are malformed and left out; the first is {first}", trace.malformed));
    }
    if trace.jobs.is_empty() {
        bail!("{} holds no job that can be replayed", arguments.trace.display());
    }
    let mut site = if arguments.live || arguments.change.is_some() {
        live::site()?
    } else {
        for item in trace.jobs.iter_mut() {
            keep_size_and_limit(item);
        }
        Site::pool(arguments.slots.or(trace.max_procs).context("the trace has no MaxProcs; give --slots N, or --live")?)
    };
    let apply = |directory: &Path| Wanted::read(directory)?.applied_to(&site.config);
    let proposed = arguments.change.as_deref().map(apply).transpose()?;
    let replay_on = |site: &Site| {
        let bar = progress::bar(trace.jobs.len() as u64, "{wide_bar} {pos} of {len} jobs, {eta} left");
        replay(site, &trace.jobs, |done| bar.set_position(done))
    };
    let current = proposed.is_some().then(|| replay_on(&site));
    if let Some(proposed) = proposed {
        site.config = proposed.config;
    }
    if let Some(policy) = arguments.policy {
        site.set_policy(match policy {
            Policy::Easy => "easy",
            Policy::ShortFirst => "short_first",
        });
    }
    let report = Report { outcome: replay_on(&site), trace, current };
    Ok(if arguments.json { frontend::json::write(out, &report) } else { report.write(out) }?)
}

/// A pool has nothing else to ask for.
fn keep_size_and_limit(job: &mut TracedJob) {
    let hard = job.resources.hard.iter().filter(|request| request.name == "h_rt").cloned().collect();
    job.resources =
        ResourceSpec { hard, shape: parallel("*", job.resources.slot_bounds().min), ..ResourceSpec::default() };
}
