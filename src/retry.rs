//! `gridmill retry`: a new job that runs just the tasks of an old one that failed.

use std::ffi::OsString;
use std::io::Write;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use client::Client;
use client::require_tasks;
use frontend::command::warn;
use frontend::json;
use frontend::text::count;
use gridengine::control::{Changes, original};
use gridengine::submit;
use model::api::{DetailQuery, JobKey, JobRef, Refusal, Submission};
use model::job::{Condition, Dependency, Job};
use model::pattern::is_literal;
use model::{JobId, TaskRange, TaskSet};
use serde::Serialize;

#[derive(clap::Args)]
pub struct Arguments {
    /// The job's id, ID.FIRST-LAST for some tasks of an array, or the name of your latest job of that name
    job: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Options of qalter for the new job, such as -l h_rt=4:0:0; they add to its lists. -l also takes
    /// the resources of the job's own dialect, such as -l mem=8gb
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
    let mut client = Client::connect()?;
    let JobRef { key, tasks } = &crate::job_ids::one(client.cell(), &arguments.job)?;
    let id = client.latest_job(key.clone())?;
    let detail =
        client.job(id, DetailQuery { finished: true, payload: true, script: true, ..DetailQuery::default() })?;
    let job = &detail.view.job;
    require_tasks(job, *tasks)?;
    let dialect = frontend::dialect::named(job.spec.dialect);
    let (options, own_resources) = split_resources(&arguments.changes, dialect);
    let changes = Changes::read(&options)?;
    ensure!(model::is_default(&changes.selection), "only options may follow \"--\"");
    // A copy runs as whoever makes it, which a manager would not expect of a retry.
    let caller = client.ping()?.caller.owner;
    let owner = job.owner.name_for(&caller);
    ensure!(job.owner.is_same_account(&caller), "job {id} belongs to {owner}, so {} may not retry it", caller.user);
    if job.ended.is_none() {
        warn(format_args!("job {id} has not ended; only the tasks that have failed so far are retried"));
    }

    let all_failed = tasks.map_or_else(|| job.failed.cloned(), |tasks| job.failed.within(tasks));
    let failed = &all_failed.without(&retried_already(&mut client, job)?);
    if !failed.is_empty() && failed.len() < all_failed.len() {
        let left_out = count(all_failed.len() - failed.len(), "failed task");
        warn(format_args!("leaving out {left_out} that other retries have completed or are at work on"));
    }

    let mut new = None;
    if !failed.is_empty() {
        let (spec, payload) = original(&detail)?;
        let mut parsed = changes.added_to(spec, payload)?;
        if !own_resources.is_empty() {
            let request = Arc::make_mut(&mut parsed.job.spec.resources);
            for warning in dialect.change_resources(request, &own_resources.join(","))? {
                warn(warning);
            }
        }
        if std::mem::take(&mut parsed.job.payload.environment.variables_dropped) {
            let loss = format!("the variables of job {id} are no longer kept (see KEEP_VARIABLES_DAYS)");
            ensure!(
                changes.mentions_variables(),
                "{loss}; after \"--\", give -v or -V, or -clearp v to run without any"
            );
            warn(format_args!("{loss}; the new job has only those that are given now"));
        }
        let mut dependencies = Vec::new();
        for dependency in &parsed.job.spec.dependencies {
            dependencies.extend(follow(&mut client, dependency)?);
        }
        parsed.job.spec.dependencies = dependencies.into();
        if let Some(status) = submit::preflight(&mut parsed, gridengine::options::Tool::Qalter, client.cell(), out)? {
            return Ok(status);
        }
        let validation = parsed.client_options.validation;
        let only_tasks = spec.array.map(|_| failed.clone());
        let submitted = match client.submit(Submission { only_tasks, retry_of: Some(id), ..parsed.into_submission()? })
        {
            Ok(submitted) => submitted,
            Err(error) => return Ok(submit::refused(error)),
        };
        submit::pass_on_warnings(&submitted, validation);
        new = Some(submitted.job);
    }
    let name = &job.spec.name;
    match new {
        _ if arguments.json => {
            let tasks = job.spec.array.map(|_| json::Tasks::of(failed));
            json::write(out, Retried { original: id.0, id: new.map(|job| job.0), tasks })?;
        }
        None if !all_failed.is_empty() => {
            writeln!(out, "What failed of job {id} (\"{name}\") has been retried, and has not failed again")?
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

/// Takes the entries of `-l` that are in the words of the job's own dialect out of the options.
fn split_resources(arguments: &[OsString], dialect: &dyn frontend::Dialect) -> (Vec<OsString>, Vec<String>) {
    let mut options = Vec::new();
    let mut own = Vec::new();
    let mut rest = arguments;
    while let [word, later @ ..] = rest {
        rest = later;
        let list = later.first().and_then(|list| list.to_str());
        let Some(list) = list else {
            options.push(word.clone());
            continue;
        };
        if word != "-l" || !list.split(',').any(|entry| dialect.is_own_resource(entry)) {
            options.push(word.clone());
            continue;
        }
        rest = &later[1..];
        for entry in list.split(',') {
            if dialect.is_own_resource(entry) {
                own.push(entry.to_owned());
            } else {
                options.extend([word.clone(), entry.into()]);
            }
        }
    }
    (options, own)
}

/// The tasks that have succeeded, or have yet to end, in any other job that goes back to the same first submission.
fn retried_already(client: &mut Client, job: &Arc<Job>) -> Result<TaskSet> {
    let mut first = job.clone();
    while let Some(&earlier) = first.retry_of.as_deref() {
        match client.job_view(earlier) {
            Err(client::Error::Refused(Refusal::NoSuchJob(_))) => break,
            found => first = found?.job,
        }
    }
    let mut tasks = TaskSet::default();
    let mut left = client.retries_of(&first)?;
    while let Some(retry) = left.pop() {
        tasks = tasks.union(&TaskSet::from(retry.spec.tasks()).without(&retry.skipped).without(&retry.failed));
        left.extend(client.retries_of(&retry)?);
    }
    Ok(tasks)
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
