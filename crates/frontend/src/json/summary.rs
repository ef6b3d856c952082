//! A job on one line, however many tasks it has.

use std::collections::BTreeSet;

use model::Name;
use model::api::{JobView, StateCounts};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Counts, Requests, Time};

/// A job, with its tasks counted.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Summary {
    pub id: u64,
    #[schema(value_type = String)]
    pub name: Name,
    #[schema(value_type = String)]
    pub owner: Name,
    #[schema(value_type = Option<String>)]
    pub project: Option<Name>,
    pub is_array: bool,
    pub all_tasks: u64,
    /// Those that are not over, by state.
    pub tasks: Counts,
    /// Over, and not with status 0. Deleted tasks count.
    pub failed_tasks: u64,
    pub has_user_hold: bool,
    pub requests: Requests,
    /// In use; while none runs, the fewest that one task would take.
    pub slots: u64,
    /// How many hosts it runs on, and the first of them by name.
    pub hosts: u64,
    #[schema(value_type = Option<String>)]
    pub host: Option<Name>,
    pub submitted: Time,
    /// The earliest start of a task that still runs.
    pub started: Option<Time>,
    pub ended: Option<Time>,
}

impl From<&JobView> for Summary {
    fn from(JobView { job, runs, .. }: &JobView) -> Self {
        let resources = &job.spec.resources;
        let parts = || runs.iter().flat_map(|run| &run.allocation.parts);
        let hosts: BTreeSet<_> = parts().map(|part| &part.instance.host).collect();
        let in_use: u64 = parts().map(|part| u64::from(part.slots)).sum();
        Self {
            id: job.id.0,
            name: job.spec.name.clone(),
            owner: job.owner.user.clone(),
            project: resources.project.clone(),
            is_array: job.spec.array.is_some(),
            all_tasks: job.spec.tasks().count(),
            tasks: StateCounts::of_waiting(job).plus(StateCounts::of_runs(runs.iter().map(|run| &**run))).into(),
            failed_tasks: job.failed.len(),
            has_user_hold: !job.holds.user.is_empty(),
            requests: Requests::new(&resources.requests(), &resources.hard_queues, &resources.shape),
            slots: if runs.is_empty() { resources.slot_bounds().min.into() } else { in_use },
            hosts: hosts.len() as u64,
            host: hosts.first().copied().cloned(),
            submitted: Time(job.submitted),
            started: runs.iter().map(|run| run.started).min().map(Time),
            ended: job.ended.map(Time),
        }
    }
}
