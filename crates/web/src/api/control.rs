//! Acting on a job.

use model::api::{JobAction, JobKey, JobOutcome, JobRef, Selection};
use model::job::HoldKinds;
use model::{JobId, TaskRange};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extractors::{Body, Path, Query};
use super::job::{Id, Task};
use super::submit::Range;
use crate::site::{Answered, User};

/// An action, and the tasks that it is for.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Order {
    action: Action,
    /// Without it, all of the job.
    tasks: Option<Range>,
}

/// `hold` and `release` are about the user hold.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Hold,
    Release,
    Suspend,
    Resume,
    Requeue,
    ClearError,
    Delete,
}

#[derive(Serialize, ToSchema)]
struct Acted {
    /// False if the tasks were already as asked, or in a state to which the action does not apply.
    changed: bool,
    /// Running tasks have been told to end, and have not yet.
    stopping: bool,
}

/// Hold, release, suspend, resume, requeue or delete a job, or clear its error
#[utoipa::path(
    post, path = "/jobs/{id}/actions",
    params(Id),
    request_body = Order,
    responses((status = 200, description = "It is durable", body = Acted))
)]
pub async fn act(user: User, job: Path<Id>, order: Body<Order>) -> Answered {
    let Order { action, tasks } = order?.0;
    let action = match action {
        Action::Hold => JobAction::Hold(HoldKinds::USER),
        Action::Release => JobAction::Release(HoldKinds::USER),
        Action::Suspend => JobAction::Suspend,
        Action::Resume => JobAction::Resume,
        Action::Requeue => JobAction::Requeue { force: false },
        Action::ClearError => JobAction::ClearError,
        Action::Delete => JobAction::Delete { force: false },
    };
    control(&user, JobId(job?.id), tasks.map(TaskRange::try_from).transpose()?, action).await
}

/// Delete a job
#[utoipa::path(
    delete, path = "/jobs/{id}",
    params(Id, Task),
    responses((status = 200, description = "It is durable", body = Acted))
)]
pub async fn delete(user: User, job: Path<Id>, query: Query<Task>) -> Answered {
    control(&user, JobId(job?.id), query?.task.map(TaskRange::single), JobAction::Delete { force: false }).await
}

async fn control(user: &User, job: JobId, tasks: Option<TaskRange>, action: JobAction) -> Answered {
    let selection = Selection { jobs: vec![JobRef { key: JobKey::Id(job), tasks }], users: Vec::new() };
    user.answer(move |client| {
        let mut acted = Acted { changed: false, stopping: false };
        let mut refused = None;
        for outcome in client.control_jobs(selection, action)? {
            match outcome {
                JobOutcome::Done { .. } => acted.changed = true,
                JobOutcome::Stopping { .. } => acted = Acted { changed: true, stopping: true },
                JobOutcome::Unchanged { .. } => {}
                JobOutcome::Refused(refusal) => refused = Some(refusal),
            }
        }
        match refused {
            Some(refusal) if !acted.changed => Err(refusal.into()),
            _ => Ok(acted),
        }
    })
    .await
}
