//! Submitting a job. The master admits it, and the site's verifier sees it, as if it came from qsub.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use frontend::script::Script;
use frontend::{JobBuilder, dialect, reasons};
use model::api::Submission;
use model::job::{
    Command, Condition, Dependency, Environment, HostPath, JobSpec, Payload, ResourceSpec, Shape, SlotRange, Variable,
};
use model::{Name, NameValue, TaskRange};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extractors::Body;
use super::pairs::Pairs;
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
    #[schema(value_type = BTreeMap<String, String>)]
    environment: Pairs,
    stdout: Option<String>,
    stderr: Option<String>,
    merge_stderr: bool,
    /// As for `qsub -l`.
    #[schema(value_type = BTreeMap<String, String>)]
    resources: Pairs,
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
    /// Another request with that key makes a job of its own.
    idempotency_key: Option<u64>,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Parallel {
    name: String,
    #[schema(minimum = 1)]
    slots: u32,
}

/// A range of an array's tasks.
#[derive(Clone, Copy, Deserialize, Serialize, ToSchema)]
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
#[utoipa::path(
    post, path = "/jobs",
    request_body = NewJob,
    responses((status = 201, description = "It is durable", body = Accepted))
)]
pub async fn submit(user: User, job: Body<NewJob>) -> Answered {
    let answer = user.answer(|client| {
        let mut job = job?.0;
        let mut notes = job.clean_script()?;
        notes.extend(job.fields_without_effect());
        let submitted = client.submit(job.try_into()?)?;
        let never = submitted
            .never_runs
            .map(|fit| format!("{}: {}", reasons::NEVER, reasons::deciding(dialect::first(), &fit)));
        Ok(Accepted {
            id: submitted.job.0,
            warnings: notes.into_iter().chain(submitted.warnings).chain(never).collect(),
        })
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
        let mut builder = JobBuilder::new(dialect::first());
        builder.payload = Payload {
            command: job.command()?,
            environment: job.environment()?,
            script: job.script.as_deref().map(Into::into),
        };
        builder.spec = job.spec(builder.spec)?;
        builder.holds.user = job.hold;
        let submission = builder.build();
        // A key that is used again for another job must not be answered with the first one.
        let contents = |key| (key, wire::frame::to_vec(&submission).ok());
        let token = job.idempotency_key.map(|key| BuildHasherDefault::<DefaultHasher>::new().hash_one(contents(key)));
        Ok(Self { token, ..submission })
    }
}

impl NewJob {
    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("job")
    }

    fn fields_without_effect(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.merge_stderr && self.stderr.is_some() && self.stderr != self.stdout {
            warnings.push("stderr has no effect beside merge_stderr".into());
        }
        if self.max_running.is_some() && self.array.is_none() {
            warnings.push("max_running has no effect without array".into());
        }
        warnings
    }

    /// As `qsub` does. Returns what it has changed.
    fn clean_script(&mut self) -> Result<Vec<String>, Problem> {
        let Some(text) = self.script.take() else { return Ok(Vec::new()) };
        let script = Script::new(dialect::first(), self.name().as_ref(), text.into())
            .map_err(|error| Problem::invalid(error.to_string()))?;
        self.script = Some(script.text.to_string());
        Ok(script.warnings)
    }

    fn command(&self) -> Result<Command, Problem> {
        let (program, arguments) = match (&self.script, self.command.as_deref()) {
            (Some(script), None) => {
                refuse_directives(script)?;
                (self.name(), &self.arguments[..])
            }
            (None, Some([program, rest @ ..])) if !program.is_empty() && self.arguments.is_empty() => {
                (&**program, rest)
            }
            _ => return Err(Problem::invalid("give either a script, with any arguments, or a command with its own")),
        };
        let on_any_host = |path: &String| HostPath { host: None, path: path.as_str().into() };
        Ok(Command {
            program: program.into(),
            arguments: arguments.iter().map(|argument| argument.as_str().into()).collect(),
            no_shell: self.script.is_none(),
            directory: self.directory.as_deref().map(Into::into),
            stdout: self.stdout.iter().map(on_any_host).collect(),
            stderr: self.stderr.iter().map(on_any_host).collect(),
            merge_stderr: self.merge_stderr,
            ..Command::default()
        })
    }

    fn environment(&self) -> Result<Environment, Problem> {
        if let Some((name, _)) = self.environment.0.iter().find(|(name, _)| name.is_empty() || name.contains('=')) {
            return Err(Problem::invalid(format!("{name:?} is no name for a variable")));
        }
        let variables =
            self.environment.0.iter().map(|(name, value)| Variable::new(name.as_str(), value.as_str())).collect();
        Ok(Environment { variables, ..Environment::default() })
    }

    fn spec(&self, defaults: JobSpec) -> Result<JobSpec, Problem> {
        model::job::check_selectable_name(self.name()).map_err(Problem::invalid)?;
        let on = |job: &u64, condition| Dependency { on: job.to_string().into(), condition, task: None };
        let ended = self.after.iter().map(|job| on(job, Condition::Ended));
        let succeeded = self.after_success.iter().map(|job| on(job, Condition::Succeeded));
        Ok(JobSpec {
            name: self.name().into(),
            resources: Arc::new(self.resources()),
            array: self.array.map(TaskRange::try_from).transpose()?,
            max_running: self.max_running,
            dependencies: ended.chain(succeeded).collect(),
            account: self.account.as_ref().map(Name::from),
            ..defaults
        })
    }

    fn resources(&self) -> ResourceSpec {
        let parallel = |&Parallel { ref name, slots }| Shape::Parallel {
            pe: name.into(),
            slots: vec![SlotRange { min: slots, max: slots }],
        };
        ResourceSpec {
            hard: self.resources.0.iter().map(|(name, value)| NameValue::new(name, value)).collect(),
            hard_queues: self.queues.iter().map(Name::from).collect(),
            shape: self.pe.as_ref().map_or(Shape::Serial, parallel),
            project: self.project.as_ref().map(Name::from),
            priority: self.posix_priority,
            ..ResourceSpec::default()
        }
    }
}

/// Directives can speak of the submitter's directory and variables, which the master does not have.
fn refuse_directives(script: &str) -> Result<(), Problem> {
    let is_directive = |line: &str| dialect::all().iter().any(|dialect| line.starts_with(dialect.directive_prefix()));
    match script.lines().position(is_directive) {
        Some(at) => Err(Problem::invalid(format!("line {} of the script is a directive; give it as a field", at + 1))),
        None => Ok(()),
    }
}
