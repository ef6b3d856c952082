//! Submitting a job. The master admits it, and the site's verifier sees it, as if it came from qsub.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use client::reasons;
use model::api::Submission;
use model::job::{
    Command, Condition, Demand, Dependency, Environment, HoldKinds, HostPath, JobSpec, Payload, Shape, SlotRange,
    Variable,
};
use model::{Name, Setting, TaskRange};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Body;
use crate::problem::Problem;
use crate::site::{Answered, User};

/// Exactly one of `script` and `command` is needed.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(examples(json!({"name": "hello", "command": ["true"], "resources": {"h_rt": "60"}, "hold": true})))]
pub struct NewJob {
    name: Option<String>,
    /// The text of a script. One with `#$` or `#PBS` lines is refused: give those options as fields.
    script: Option<String>,
    /// A program and its arguments. No shell reads them.
    command: Option<Vec<String>>,
    /// The script's arguments.
    arguments: Vec<String>,
    /// Without it, the owner's home.
    directory: Option<String>,
    environment: BTreeMap<String, String>,
    stdout: Option<String>,
    stderr: Option<String>,
    merge_stderr: bool,
    /// As for `qsub -l`.
    resources: BTreeMap<String, String>,
    queues: Vec<String>,
    pe: Option<Parallel>,
    array: Option<Range>,
    /// The most tasks that run at once.
    max_running: Option<u32>,
    project: Option<String>,
    account: Option<String>,
    posix_priority: i32,
    hold: bool,
    /// Jobs that must have ended first.
    after: Vec<u64>,
    /// Jobs that must have succeeded first. If one fails, this one is cancelled.
    after_success: Vec<u64>,
    /// The same request with the same key makes one job. It is remembered for two minutes at least, and often longer.
    idempotency_key: Option<u64>,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Parallel {
    name: String,
    #[schema(minimum = 1)]
    slots: u32,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Range {
    #[schema(minimum = 1)]
    first: u32,
    #[schema(minimum = 1)]
    last: u32,
    #[schema(minimum = 1)]
    step: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct Accepted {
    id: u64,
    /// Such as that it can never run on the cluster as it is configured.
    warnings: Vec<String>,
}

/// Submit a job
#[utoipa::path(post, path = "/jobs", request_body = NewJob, responses((status = 201, description = "It is durable", body = Accepted)))]
pub async fn submit(user: User, job: Body<NewJob>) -> Answered {
    let answer = user.answer(|client| {
        let submitted = client.submit(job?.0.try_into()?)?;
        let never = submitted.never_runs.map(|fit| format!("{}: {}", reasons::NEVER, reasons::deciding(&fit)));
        Ok(Accepted { id: submitted.job.0, warnings: submitted.warnings.into_iter().chain(never).collect() })
    });
    Ok((StatusCode::CREATED, answer.await?).into_response())
}

impl TryFrom<Range> for TaskRange {
    type Error = Problem;

    fn try_from(Range { first, last, step }: Range) -> Result<Self, Problem> {
        match step.unwrap_or(1) {
            step if step > 0 && (1..=last).contains(&first) => Ok(Self { first, last, step }),
            _ => Err(Problem::invalid("tasks count from 1 upward, by a step of 1 or more")),
        }
    }
}

impl TryFrom<NewJob> for Submission {
    type Error = Problem;

    fn try_from(job: NewJob) -> Result<Self, Problem> {
        let name = job.name.unwrap_or("job".into());
        let (program, arguments) = match (&job.script, job.command.as_deref()) {
            (Some(script), None) => refuse_directives(script).map(|()| (&name, &job.arguments[..]))?,
            (None, Some([program, rest @ ..])) if !program.is_empty() && job.arguments.is_empty() => (program, rest),
            _ => return Err(Problem::invalid("give either a script, with any arguments, or a command with its own")),
        };
        if let Some(name) = job.environment.keys().find(|name| name.is_empty() || name.contains('=')) {
            return Err(Problem::invalid(format!("{name:?} is no name for a variable")));
        }
        let path = |path: Option<String>| Vec::from_iter(path.map(|path| HostPath { host: None, path: path.into() }));
        let command = Command {
            program: program.as_str().into(),
            arguments: arguments.iter().map(|argument| argument.as_str().into()).collect(),
            no_shell: job.script.is_none(),
            directory: job.directory.map(Into::into),
            stdout: path(job.stdout),
            stderr: path(job.stderr),
            merge_stderr: job.merge_stderr,
            ..Command::default()
        };
        let variables = job.environment.into_iter().map(|(name, value)| Variable::new(name, value)).collect();
        let demand = Demand {
            hard: job.resources.into_iter().map(|(name, value)| Setting::new(name, value)).collect(),
            hard_queues: job.queues.into_iter().map(Name::from).collect(),
            shape: job.pe.map_or(Shape::Serial, |Parallel { name, slots }| Shape::Parallel {
                pe: name.into(),
                slots: vec![SlotRange { min: slots, max: slots }],
            }),
            project: job.project.map(Name::from),
            priority: job.posix_priority,
            ..Demand::default()
        };
        let wait_for = |jobs: Vec<u64>, condition| {
            jobs.into_iter().map(move |job| Dependency { on: job.to_string().into(), condition, task: None })
        };
        let spec = JobSpec {
            name: name.into(),
            demand: Arc::new(demand),
            array: job.array.map(TaskRange::try_from).transpose()?,
            max_running: job.max_running,
            dependencies: wait_for(job.after, Condition::Ended)
                .chain(wait_for(job.after_success, Condition::Succeeded))
                .collect(),
            account: job.account.map(Name::from),
            ..JobSpec::default()
        };
        let environment = Environment { variables, ..Environment::default() };
        let submission = Self {
            spec,
            payload: Arc::new(Payload { command, environment, script: job.script.map(Into::into) }),
            holds: HoldKinds { user: job.hold, ..HoldKinds::default() },
            ..Self::default()
        };
        // A key that is used again for another job must not be answered with the first one.
        let contents = |key| (key, wire::frame::to_vec(&submission).ok());
        let token = job.idempotency_key.map(|key| BuildHasherDefault::<DefaultHasher>::new().hash_one(contents(key)));
        Ok(Self { token, ..submission })
    }
}

/// Directives can speak of the submitter's directory and variables, which the master does not have.
fn refuse_directives(script: &str) -> Result<(), Problem> {
    match script.lines().position(|line| line.starts_with("#$") || line.starts_with("#PBS")) {
        Some(at) => Err(Problem::invalid(format!("line {} of the script is a directive; give it as a field", at + 1))),
        None => Ok(()),
    }
}
