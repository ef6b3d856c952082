//! `gridmill retry`: a new job that runs just the tasks of an old one that failed.

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Result, bail, ensure};
use client::Client;
use frontend::command::warn;
use frontend::json;
use frontend::text::count;
use gridengine::control::{Changes, original};
use gridengine::submit;
use model::api::{DetailQuery, JobKey, Refusal, Submission};
use model::job::{Condition, Dependency};
use model::pattern::is_literal;
use model::{JobId, TaskRange, TaskSet};
use serde::Serialize;

#[derive(clap::Args)]
pub struct Arguments {
    /// The job's id, or the name of your latest job of that name
    job: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Options of qalter for the new job, such as -l h_rt=4:0:0; they add to its lists
    #[arg(last = true)]
    changes: Vec<OsString>,
}

#[derive(Serialize)]
struct Retried {
    original: u64,
    /// Nothing if no task had failed.
    id: Option<u64>,
    tasks: Option<Vec<json::Tasks>>,
}

pub fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<u8> {
    let changes = Changes::read(&arguments.changes)?;
    ensure!(model::is_default(&changes.selection), "only options may follow \"--\"");
    let mut client = Client::connect()?;
    let id = client.latest_job(JobKey::parse(&arguments.job))?;
    let detail =
        client.job(id, DetailQuery { finished: true, payload: true, script: true, ..DetailQuery::default() })?;
    let job = &detail.view.job;
    // A copy runs as whoever makes it, which a manager would not expect of a retry.
    let caller = client.ping()?.caller.owner;
    let owner = job.owner.name_for(&caller);
    ensure!(job.owner.is_same_account(&caller), "job {id} belongs to {owner}, so {} may not retry it", caller.user);
    if job.ended.is_none() {
        warn(format_args!("job {id} has not ended; only the tasks that have failed so far are retried"));
    }

    let mut new = None;
    if !job.failed.is_empty() {
        let (spec, payload) = original(&detail)?;
        let mut draft = changes.added_to(spec, payload)?;
        if std::mem::take(&mut draft.payload.environment.variables_dropped) {
            let loss = format!("the variables of job {id} are no longer kept (see KEEP_VARIABLES_DAYS)");
            ensure!(
                changes.mentions_variables(),
                "{loss}; after \"--\", give -v or -V, or -clearp v to run without any"
            );
            warn(format_args!("{loss}; the new job has only those that are given now"));
        }
        let mut dependencies = Vec::new();
        for dependency in &draft.spec.dependencies {
            dependencies.extend(follow(&mut client, dependency)?);
        }
        draft.spec.dependencies = dependencies.into();
        if let Some(status) = submit::rehearse(&mut draft, gridengine::options::Tool::Qalter, client.cell(), out)? {
            return Ok(status);
        }
        let (validation, only_tasks) = (draft.conduct.validation, spec.array.map(|_| job.failed.cloned()));
        let submitted = match client.submit(Submission { only_tasks, retry_of: Some(id), ..draft.into_submission()? }) {
            Ok(submitted) => submitted,
            Err(error) => return Ok(submit::refused(error)),
        };
        submit::pass_on_warnings(&submitted, validation);
        new = Some(submitted.job);
    }
    let (name, failed) = (&job.spec.name, &job.failed);
    match new {
        _ if arguments.json => {
            let tasks = job.spec.array.map(|_| json::Tasks::of(failed));
            json::write(out, Retried { original: id.0, id: new.map(|job| job.0), tasks })?;
        }
        None => writeln!(out, "No task of job {id} (\"{name}\") has failed")?,
        Some(new) if job.spec.array.is_some() => {
            let tasks = count(failed.len(), "task");
            writeln!(
                out,
                "Your job-array {new} (\"{name}\") has been submitted, to retry {tasks} of job {id}: {failed}"
            )?;
        }
        Some(new) => writeln!(out, "Your job {new} (\"{name}\") has been submitted, to retry job {id}")?,
    }
    Ok(0)
}

/// What a retry waits for in the place of one dependency: the jobs that now stand for its failed tasks.
fn follow(client: &mut Client, dependency: &Dependency) -> Result<Vec<Dependency>> {
    let needs_success = dependency.condition == Condition::Succeeded;
    let id = match JobKey::parse(&dependency.on) {
        _ if matches!(dependency.condition, Condition::Failed | Condition::Started) => None,
        JobKey::Id(id) => Some(id),
        JobKey::Name(name) if needs_success && is_literal(&name) => {
            // `7.head` is how Torque's `qsub` prints job 7.
            let printed_id = name.split_once('.').and_then(|(number, _server)| number.parse().ok()).map(JobId);
            client.own_latest(&name)?.or(printed_id)
        }
        JobKey::Name(_) => None,
    };
    let Some(id) = id else { return Ok(vec![dependency.clone()]) };
    let first = match client.job_view(id) {
        Err(client::Error::Refused(Refusal::NoSuchJob(_))) if !needs_success => return Ok(vec![dependency.clone()]),
        found => found?.job,
    };
    let wanted = TaskSet::from(dependency.task.map_or(first.spec.tasks(), TaskRange::single));
    let mut followed = Vec::new();
    let mut left = vec![(first, wanted)];
    while let Some((job, wanted)) = left.pop() {
        let mut failed = job.failed.intersection(&wanted);
        if failed.is_empty() || !needs_success {
            let on = if job.id == id { dependency.on.clone() } else { job.id.to_string().into() };
            followed.push(Dependency { on, ..dependency.clone() });
        }
        if failed.is_empty() {
            continue;
        }
        if needs_success && job.ended.is_none() {
            bail!("it needs job {} to succeed, which has failed tasks and has not ended; wait for that", job.id);
        }
        for retry in client.retries_of(&job)? {
            let left_out = retry.skipped.without(&retry.failed);
            let covered = failed.without(&left_out);
            if !covered.is_empty() {
                failed = failed.without(&covered);
                left.push((retry, covered));
            }
        }
        if needs_success && !failed.is_empty() {
            let id = job.id;
            bail!("it needs job {id} to succeed, which has not; retry that first, or give \"-- -clearp hold_ok\"");
        }
    }
    Ok(followed)
}
