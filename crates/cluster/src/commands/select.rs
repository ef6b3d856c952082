//! From the jobs that a request names to the jobs in the queue.

use model::api::{JobKey, Refusal, Selection};
use model::pattern::{Pattern, any_matches};
use model::{JobId, Name, TaskRange};

use crate::admission::checks::invalid;
use crate::cluster::Cluster;

/// Each name is held against every job that is searched, so past a few names their product is limited.
const FEW_NAMES: usize = 16;
const MAX_COMPARISONS: usize = 10_000_000;

/// A job, with the tasks that were named if any were, or why a name means none.
pub type Selected = Result<(JobId, Option<TaskRange>), Refusal>;

impl Cluster {
    /// Where the selection names no users, a job's name is looked for among the jobs of `searched`.
    /// What is named twice is selected once.
    pub(crate) fn select(&self, selection: &Selection, searched: &Name) -> Vec<Selected> {
        if selection.jobs.is_empty() {
            let jobs = self.jobs.of_users(&selection.users);
            if jobs.is_empty() {
                return vec![Err(Refusal::NoJobsOf(selection.users.join(",").into()))];
            }
            return jobs.into_iter().map(|job| Ok((job.id, None))).collect();
        }
        let users = if selection.users.is_empty() { std::slice::from_ref(searched) } else { &selection.users };
        let names = selection.jobs.iter().filter(|reference| matches!(reference.key, JobKey::Name(_))).count();
        let candidates = if names > 0 { self.jobs.of_users(users) } else { Vec::new() };
        if names > FEW_NAMES && names * candidates.len() > MAX_COMPARISONS {
            let jobs = candidates.len();
            let most = FEW_NAMES.max(MAX_COMPARISONS / jobs);
            return vec![invalid(format!("{names} job names are over the limit of {most} among {jobs} jobs; use ids"))];
        }

        let mut selected = Vec::with_capacity(selection.jobs.len());
        let mut seen = foldhash::HashSet::default();
        for reference in &selection.jobs {
            let found = match &reference.key {
                JobKey::Id(id) => {
                    let job = self.jobs.get(*id);
                    Vec::from_iter(job.filter(|job| selection.users.is_empty() || any_matches(users, &job.owner.user)))
                }
                JobKey::Name(name) => {
                    let pattern = Pattern::lenient(name);
                    candidates
                        .iter()
                        .copied()
                        .filter(|job| job.spec.name == *name || pattern.matches(&job.spec.name))
                        .collect()
                }
            };
            if found.is_empty() {
                selected.push(Err(Refusal::NoSuchJob(reference.key.clone())));
            }
            for job in found {
                if seen.insert((job.id, reference.tasks)) {
                    selected.push(Ok((job.id, reference.tasks)));
                }
            }
        }
        selected
    }
}
