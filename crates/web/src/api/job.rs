//! One job: why it waits, what happened to it, what it used and what it wrote.

use frontend::job_history::JobHistory;
use frontend::json::{Event, JobExplanation, Summary, UsageReport};
use frontend::timeline::Timeline;
use model::api::{Answer, Reply, Request, Stream};
use model::{JobId, TaskRange};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::extractors::{Path, Query};
use crate::problem::Problem;
use crate::site::{Answered, User, document};

/// These bound what one request may hold of the master's memory. The commands have no such bounds.
const MOST_EVENTS: usize = 200;
const MOST_TASKS: usize = 100_000;

/// The job in a request's path.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Id {
    /// The job's id.
    pub id: u64,
}

/// The task in a request's query.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Task {
    /// Only this task of an array.
    pub task: Option<u32>,
}

/// Which output of which task is meant.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct File {
    /// Without it: the first task that runs, or else the last to have ended.
    task: Option<u32>,
    #[param(inline)]
    stream: Option<StreamName>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum StreamName {
    Stdout,
    Stderr,
}

#[derive(Serialize, ToSchema)]
struct Log {
    /// The submission, and the latest 200 of the rest.
    events: Vec<Event>,
    omitted: usize,
}

#[derive(Default, Serialize, ToSchema)]
struct Output {
    task: Option<u32>,
    path: Option<String>,
    file_bytes: Option<u64>,
    /// The last 32 KiB at most. Bytes that are not UTF-8 are replaced.
    text: Option<String>,
    /// Why there is no text.
    problem: Option<String>,
}

/// Say where a job stands and why, as `gridmill why --json` does
#[utoipa::path(
    get, path = "/jobs/{id}",
    params(Id, Task),
    responses((status = 200, description = "The job", body = JobExplanation))
)]
pub async fn explanation(user: User, job: Path<Id>, query: Query<Task>) -> Answered {
    user.answer(|client| {
        Ok(JobHistory::gather(client, JobId(job?.id), query?.task.map(model::TaskRange::single))?.json())
    })
    .await
}

/// Count a job's tasks by state
#[utoipa::path(
    get, path = "/jobs/{id}/summary",
    params(Id),
    responses((status = 200, description = "The job", body = Summary))
)]
pub async fn summary(user: User, job: Path<Id>) -> Answered {
    user.answer(|client| Ok(Summary::from(&client.job_view(JobId(job?.id))?))).await
}

/// List what happened to a job, as `gridmill log --json` does
#[utoipa::path(
    get, path = "/jobs/{id}/log",
    params(Id, Task),
    responses((status = 200, description = "Its timeline", body = Log))
)]
pub async fn log(user: User, job: Path<Id>, query: Query<Task>) -> Answered {
    user.answer(|client| {
        let id = JobId(job?.id);
        let Timeline { entries, omitted } =
            Timeline::gather(client, id, query?.task.map(TaskRange::single), MOST_EVENTS)?;
        Ok(Log { events: entries.into_iter().map(|entry| entry.json(id)).collect(), omitted })
    })
    .await
}

/// Give what a job used over time, as `gridmill usage --json` does
#[utoipa::path(
    get, path = "/jobs/{id}/usage",
    params(Id, Task),
    responses((status = 200, description = "Its usage", body = UsageReport))
)]
pub async fn usage(user: User, job: Path<Id>, query: Query<Task>) -> Answered {
    user.answer(|client| {
        Ok(frontend::usage::gather(client, JobId(job?.id), query?.task.map(model::TaskRange::single), MOST_TASKS)?.0)
    })
    .await
}

/// Read the end of a job's output
///
/// Only its owner and managers may. It is read on the host where the job ran, with the owner's rights.
#[utoipa::path(
    get, path = "/jobs/{id}/output",
    params(Id, File),
    responses((status = 200, description = "The text, or why there is none", body = Output))
)]
pub async fn output(user: User, job: Path<Id>, file: Query<File>) -> Answered {
    let (id, File { task, stream }) = (JobId(job?.id), file?.0);
    let stream = if let Some(StreamName::Stderr) = stream { Stream::Stderr } else { Stream::Stdout };
    let Some(query) = user.work(move |client| Ok(frontend::output::query(client, id, task, stream)?)).await? else {
        return document(Output { problem: Some("it has not run".into()), ..Output::default() });
    };
    let task = Some(query.launch.step.attempt.task);
    // A file system may take long, so no worker waits for it.
    document(match user.ask(Request::Output(Box::new(query))).await? {
        Reply::Answer(Answer::Output(end)) => Output {
            task,
            path: Some(end.path.to_string()),
            file_bytes: Some(end.file_bytes),
            text: Some(end.end.to_string()),
            problem: None,
        },
        Reply::Answer(Answer::Failed(why)) => Output { task, problem: Some(why), ..Output::default() },
        _ => return Err(Problem::mismatch()),
    })
}
