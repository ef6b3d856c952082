//! A workload, from the Standard Workload Format or from an accounting file.

use std::io::BufReader;
use std::path::Path;

use frontend::text_file::{LogLine, LogReader};
use model::Span;
use model::job::Owner;
use serde::Serialize;
use sim::replay::TracedJob;

/// The jobs of a file, and how many of its lines were of no use.
#[derive(Default, Serialize)]
pub struct Trace {
    #[serde(skip)]
    pub jobs: Vec<TracedJob>,
    #[serde(skip)]
    pub max_procs: Option<u32>,
    /// Records of jobs that never ran, or that lack a size or a time limit.
    pub skipped: u64,
    pub malformed: u64,
    pub first_malformed: Option<String>,
}

pub fn read(path: &Path) -> std::io::Result<Trace> {
    let mut trace = Trace::default();
    let mut lines = LogReader::new(BufReader::new(std::fs::File::open(path)?));
    while let Some(LogLine { number, text, .. }) = lines.next_line()? {
        let line = text.trim();
        if line.is_empty() || line.starts_with([';', '#']) {
            trace.max_procs = trace.max_procs.or(sim::swf::max_procs(line));
            continue;
        }
        match if line.contains(':') { accounted_job(line) } else { sim::swf::job(line) } {
            Ok(Some(job)) => trace.jobs.push(job),
            Ok(None) => trace.skipped += 1,
            Err(problem) => {
                trace.malformed += 1;
                trace.first_malformed.get_or_insert_with(|| format!("line {number}: {problem}"));
            }
        }
    }
    Ok(trace)
}

fn accounted_job(line: &str) -> Result<Option<TracedJob>, String> {
    let entry: gridengine::accounting::Entry = line.parse().map_err(|problem| format!("{problem}"))?;
    Ok(entry.resources().map(|resources| TracedJob {
        owner: Owner { group: entry.group.clone(), ..sim::rig::owner(&entry.owner) },
        submitted: model::Timestamp::from_seconds(entry.submitted),
        run: Span::from_seconds(entry.ended.saturating_sub(entry.started).max(1)),
        resources,
    }))
}
