//! `qdel`: deleting jobs, or some of their tasks.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use client::Client;
use frontend::flag::Help;
use frontend::reasons;
use model::api::{JobAction, JobKey, JobOutcome, Refusal};

use super::selection::{TASKS, USERS, require_jobs, select};
use super::{subjects, write_refusal};
use crate::GridEngine;
use crate::report::show;
use crate::usage::{self, Flag, HELP};
use crate::users::user_name;
use crate::words::{self, Word};

const FLAGS: &[Flag] = &[Flag::switch("-f", "do not wait for a host that is out of reach"), HELP, TASKS, USERS];

pub const USAGE: Help = Help { synopsis: "qdel [options] job[.tasks],...", flags: || FLAGS.to_vec() };

pub fn qdel(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let words = words::split(arguments, FLAGS)?;
    if words::wants_help(&words) {
        return usage::help(out, &USAGE);
    }
    let selection = select(&words)?;
    let force = words.contains(&Word::Flag("-f", ""));
    require_jobs(&selection)?;
    let user = user_name();
    let mut status = 0;
    let users = if selection.users.is_empty() { user.to_string() } else { selection.users.join(",") };
    let mut client = Client::connect()?;
    let outcomes = match force.then(|| client.control_jobs(selection.clone(), JobAction::Delete { force })) {
        // Scripts give -f out of habit, and Grid Engine deletes their jobs.
        Some(Err(client::Error::Refused(denial))) if matches!(denial.cause(), Refusal::Denied(_)) => {
            usage::warn(format_args!("-f has no effect: {}", reasons::refusal(&GridEngine, &denial)));
            None
        }
        forced => forced,
    };
    for outcome in outcomes.unwrap_or_else(|| client.control_jobs(selection, JobAction::Delete { force: false }))? {
        match outcome {
            JobOutcome::Done { job, tasks: None } => writeln!(out, "{user} has deleted job {job}")?,
            JobOutcome::Done { job, tasks: Some(tasks) } if tasks.len() == 1 => {
                writeln!(out, "{user} has deleted job-array task {job}.{tasks}")?
            }
            JobOutcome::Done { job, tasks: Some(tasks) } => {
                writeln!(out, "{user} has deleted job-array tasks {} of job {job}", show::tasks(&tasks))?
            }
            JobOutcome::Stopping { job, tasks } => {
                for subject in subjects(job, &tasks) {
                    writeln!(out, "{user} has registered the {subject} for deletion")?;
                }
            }
            JobOutcome::Unchanged { job, tasks } => {
                for subject in subjects(job, &tasks) {
                    writeln!(out, "{subject} is already in deletion")?;
                }
            }
            JobOutcome::Refused(refusal) => {
                match refusal {
                    Refusal::NoSuchJob(JobKey::Name(name)) => {
                        writeln!(out, "The job {name} of user(s) {users} does not exist")?
                    }
                    refusal => write_refusal(out, &refusal)?,
                }
                status = 1;
            }
        }
    }
    Ok(status)
}
