//! `gridmill retry`: a new job that runs just the tasks of an old one that failed.

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Result, ensure};
use client::command::warn;
use client::text::count;
use client::{Client, json};
use gridengine::control::{Changes, original};
use gridengine::submit;
use model::api::{DetailQuery, JobKey, Submission};
use serde::Serialize;

#[derive(clap::Args)]
pub struct Arguments {
    /// The job's id, or the name of your latest job of that name
    job: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Options of qalter for the new job, such as -mods l_hard h_rt 4:0:0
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
        let mut draft = changes.applied_to(spec, payload)?;
        if let Some(status) = submit::rehearse(&mut draft, gridengine::options::Tool::Qalter, client.cell(), out)? {
            return Ok(status);
        }
        let (validation, only_tasks) = (draft.conduct.validation, spec.array.map(|_| job.failed.cloned()));
        let submitted = match client.submit(Submission { only_tasks, ..draft.into_submission()? }) {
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
