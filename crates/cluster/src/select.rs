//! From the jobs that a request names to the jobs in the queue.

use model::api::{JobKey, Refusal, Selection};
use model::pattern::{Pattern, wildcard};
use model::{JobId, Name, TaskRange};

use crate::Cluster;

pub(crate) type Selected = Result<(JobId, Option<TaskRange>), Refusal>;

pub(crate) fn any_matches(patterns: &[Name], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern == name || wildcard(pattern, name))
}

impl Cluster {
    /// Where the selection names no users, a job's name is looked for among the jobs of `searched`.
    pub(crate) fn select(&self, selection: &Selection, searched: &Name) -> Vec<Selected> {
        let users = if selection.users.is_empty() { std::slice::from_ref(searched) } else { &selection.users };
        let mut selected = Vec::with_capacity(selection.jobs.len());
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
                    let (pattern, mut jobs) = (Pattern::lenient(name), self.jobs.of_users(users));
                    jobs.retain(|job| job.spec.name == *name || pattern.matches(&job.spec.name));
                    jobs
                }
            };
            if found.is_empty() {
                selected.push(Err(Refusal::NoSuchJob(reference.key.clone())));
            }
            selected.extend(found.into_iter().map(|job| Ok((job.id, reference.tasks))));
        }
        selected
    }
}
