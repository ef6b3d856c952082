//! Jobs that will wait until someone acts.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use model::JobId;
use model::api::{JobDetail, Status};
use model::job::Job;

use super::finding::Severity::{Serious, Warning};
use super::finding::{Finding, grouped};
use crate::text::some_of;
use crate::wording::{Action, Wording};
use crate::{dialect, reasons};

/// A fix names no more jobs than this, so that it stays a command that one can read.
const JOBS_PER_FIX: usize = 100;

/// The waiting jobs, in sets with one owner and one request: what is true of the first is true of all.
pub fn alike(status: &Status) -> Vec<Vec<JobId>> {
    let mut sets = HashMap::<_, Vec<_>>::new();
    for job in status.jobs.iter().map(|view| &view.job).filter(|job| !job.waiting.is_empty()) {
        sets.entry((&job.owner, &job.spec.resources)).or_default().push(job.id);
    }
    let mut sets: Vec<_> = sets.into_values().collect();
    sets.sort();
    sets
}

pub fn never_run(status: &Status, reasons: &[JobDetail]) -> Vec<Finding> {
    let details: BTreeMap<_, _> = reasons.iter().map(|detail| (detail.view.job.id, detail)).collect();
    let mut findings = Vec::new();
    for jobs in alike(status) {
        if let Some(detail) = details.get(&jobs[0])
            && let Some(waiting) = &detail.waiting
            && !waiting.fit.possible
        {
            let words = dialect::named(detail.view.job.spec.dialect);
            let evidence =
                format!("It would not start even on an idle cluster: {}", reasons::deciding(words, &waiting.fit));
            let [alter, delete] = [Action::AlterJob, Action::DeleteJob].map(|action| words.command(action));
            let fix = format!("gridmill why {}; then {alter} or {delete}", jobs[0]);
            findings.push(Serious.finding("job-never-runs", format_args!("job {}", some_of(&jobs)), evidence, fix));
        }
    }
    findings
}

pub fn wait_on_errors(words: &dyn Wording, status: &Status) -> Vec<Finding> {
    let jobs = || status.jobs.iter().map(|view| &*view.job);
    let successors =
        grouped(jobs().flat_map(|job| job.predecessors.iter().map(|predecessor| (predecessor.job, job.id))));
    let finding = |job: &Job| {
        let error = job.errors.values().next()?;
        let waiting = successors.get(&job.id)?;
        let evidence = format!("It waits for job {}, which is in the error state: {error}", job.id);
        let fix = words.command(Action::ClearJobErrors(&[job.id]));
        Some(Serious.finding("job-waits-on-error", format_args!("job {}", some_of(waiting)), evidence, fix))
    };
    jobs().filter_map(finding).collect()
}

/// They hold up nobody else, and yet wait for ever. One finding stands for all, since each has an error of its own.
pub fn in_error(words: &dyn Wording, status: &Status) -> Vec<Finding> {
    let jobs = || status.jobs.iter().map(|view| &*view.job);
    let awaited: BTreeSet<JobId> = jobs().flat_map(|job| &job.predecessors).map(|other| other.job).collect();
    let stuck = jobs().filter(|job| !awaited.contains(&job.id));
    let (ids, errors): (Vec<_>, Vec<_>) = stuck.filter_map(|job| Some((job.id, job.errors.values().next()?))).unzip();
    let finding = |error| {
        let evidence = format!("Job {} is in the error state: {error}", ids[0]);
        let fix = words.command(Action::ClearJobErrors(&ids[..ids.len().min(JOBS_PER_FIX)]));
        Warning.finding("job-in-error", format_args!("job {}", some_of(&ids)), evidence, fix)
    };
    errors.first().map(finding).into_iter().collect()
}
