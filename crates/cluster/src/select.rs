//! From the jobs that a request names to the jobs in the queue.

use model::api::{JobKey, Refusal, Selection};
use model::pattern::{Pattern, wildcard};
use model::{JobId, Name, TaskRange};

use crate::{Cluster, invalid};

/// Each name is held against every job that is searched, so past a few names their product is limited.
const FEW_NAMES: usize = 16;
const MAX_COMPARISONS: usize = 10_000_000;

pub(crate) type Selected = Result<(JobId, Option<TaskRange>), Refusal>;

pub(crate) fn any_matches(patterns: &[Name], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern == name || wildcard(pattern, name))
}

impl Cluster {
    /// Where the selection names no users, a job's name is looked for among the jobs of `searched`.
    /// What is named twice is selected once.
    pub(crate) fn select(&self, selection: &Selection, searched: &Name) -> Vec<Selected> {
        let users = if selection.users.is_empty() { std::slice::from_ref(searched) } else { &selection.users };
        let names = selection.jobs.iter().filter(|reference| matches!(reference.key, JobKey::Name(_))).count();
        let named = if names > 0 { self.jobs.of_users(users) } else { Vec::new() };
        if names > FEW_NAMES && names * named.len() > MAX_COMPARISONS {
            let (jobs, most) = (named.len(), FEW_NAMES.max(MAX_COMPARISONS / named.len()));
            return vec![invalid(format!("{names} job names are over the limit of {most} among {jobs} jobs; use ids"))];
        }
        let (mut selected, mut seen) = (Vec::with_capacity(selection.jobs.len()), foldhash::HashSet::default());
        if selection.jobs.is_empty() {
            selected.extend(self.jobs.of_users(&selection.users).into_iter().map(|job| Ok((job.id, None))));
            if selected.is_empty() {
                selected.push(Err(Refusal::NoJobsOf(selection.users.join(",").into())));
            }
        }
        for reference in &selection.jobs {
            let found = match &reference.key {
                JobKey::Id(id) => Vec::from_iter(
                    self.jobs.get(*id).filter(|job| selection.users.is_empty() || any_matches(users, &job.owner.user)),
                ),
                JobKey::Name(name) => {
                    let (pattern, jobs) = (Pattern::lenient(name), named.iter().copied());
                    jobs.filter(|job| job.spec.name == *name || pattern.matches(&job.spec.name)).collect()
                }
            };
            if found.is_empty() {
                selected.push(Err(Refusal::NoSuchJob(reference.key.clone())));
            }
            let targets = found.into_iter().map(|job| (job.id, reference.tasks));
            selected.extend(targets.filter(|&target| seen.insert(target)).map(Ok));
        }
        selected
    }
}
