//! `qsub`, and what the other commands that make jobs share with it.

mod aliases;
mod check;
mod compose;
pub mod script;
mod sync;

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Result;
use cell::Cell;
use client::{Client, Watcher};
use frontend::flag::Help;
use frontend::reasons;
use model::api::{Refusal, Submitted};
use model::job::JobSpec;
use model::reason::Fit;

pub use check::check_file;
pub use compose::complete;
pub(crate) use compose::compose;

use crate::GridEngine;
use crate::options::{CommandLine, ParsedJob, Tool, Validation};
use crate::status::describe_unsubmitted;
use crate::{jsv, usage};

/// The status for a refusal that is worth trying again later.
const TRY_AGAIN: u8 = 25;

pub const USAGE: Help = Help { synopsis: "qsub [options] [script [arguments]]", flags: || Tool::Qsub.flags() };

pub(crate) fn qsub(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let cell = Cell::locate()?;
    let mut parsed = compose(Tool::Qsub, &cell, CommandLine::read(Tool::Qsub, arguments)?)?;
    if parsed.client_options.help {
        return usage::help(out, &USAGE);
    }
    if let Some(status) = preflight(&mut parsed, Tool::Qsub, &cell, out)? {
        return Ok(status);
    }
    let client_options = parsed.client_options.clone();
    let spec = parsed.job.spec.clone();
    let submission = parsed.into_submission()?;
    let mut watcher = Watcher::new(Client::connect_to(cell)?);
    let interrupt = client_options.sync.then(frontend::follow::Interrupt::catch).transpose()?;
    let submitted = if client_options.sync { watcher.submit(submission) } else { watcher.client().submit(submission) };
    let submitted = match submitted {
        Ok(submitted) => submitted,
        Err(error) => return Ok(refused(error)),
    };
    pass_on_warnings(&submitted, client_options.validation);
    announce(out, &submitted, &spec, client_options.terse)?;
    if spec.resources.immediate {
        usage::complain(format_args!("Your immediate job {} has been successfully scheduled.", submitted.job));
    }
    match interrupt {
        Some(interrupt) => sync::wait(watcher, submitted.job, &spec, client_options.terse, &interrupt, out),
        None => Ok(0),
    }
}

/// All that comes before submitting: verifiers, warnings, and the options that only report.
/// Returns the exit status if the job is not to be submitted.
pub fn preflight(parsed: &mut ParsedJob, tool: Tool, cell: &Cell, out: &mut dyn Write) -> Result<Option<u8>> {
    jsv::verify_on_client(parsed, tool, cell)?;
    for warning in parsed.warnings.drain(..) {
        usage::warn(warning);
    }
    if parsed.client_options.verify {
        describe_unsubmitted(out, &parsed.job.spec, &parsed.job.payload)?;
        return Ok(Some(0));
    }
    let idle = match parsed.client_options.validation {
        Some(Validation::Verify) => true,
        Some(Validation::Poke) => false,
        _ => return Ok(None),
    };
    Ok(Some(match Client::connect_to(cell.clone())?.verify(parsed.job.spec.clone(), idle) {
        Ok(fit) => verdict(out, &fit, idle)?,
        Err(error) => refused(error),
    }))
}

/// Reports on `-w v` or `-w p`, and returns the exit status.
pub(crate) fn verdict(out: &mut dyn Write, fit: &Fit, idle: bool) -> io::Result<u8> {
    if fit.allocation.is_some() || (idle && fit.possible) {
        writeln!(out, "verification: found suitable queue(s)")?;
        Ok(0)
    } else {
        writeln!(out, "{}\nverification: no suitable queues", reasons::deciding(&GridEngine, fit))?;
        Ok(1)
    }
}

/// A refusal on one line, with its evidence.
pub fn worded(error: &client::Error) -> String {
    match error {
        client::Error::Refused(Refusal::NoSuitableQueue(fit)) => {
            format!("{error}: {}", reasons::deciding(&GridEngine, fit))
        }
        client::Error::Refused(refusal) => reasons::refusal(&GridEngine, refusal),
        _ => error.to_string(),
    }
}

/// Says why a job was not taken, and returns the exit status.
pub fn refused(error: client::Error) -> u8 {
    usage::complain(format_args!("Unable to run job: {}", worded(&error)));
    if matches!(error, client::Error::Refused(Refusal::TooManyJobs { .. })) { TRY_AGAIN } else { 1 }
}

pub fn pass_on_warnings(submitted: &Submitted, validation: Option<Validation>) {
    for warning in &submitted.warnings {
        usage::warn(warning);
    }
    if validation != Some(Validation::Off)
        && let Some(fit) = submitted.never_runs.as_ref()
    {
        let job = submitted.job;
        let why = reasons::deciding(&GridEngine, fit);
        usage::warn(format_args!("no suitable queues for job {job}; it waits until that changes: {why}"));
    }
}

/// The line that clients take the job's id from.
pub fn announce(out: &mut dyn Write, submitted: &Submitted, spec: &JobSpec, terse: bool) -> io::Result<()> {
    let job = submitted.job;
    let name = &spec.name;
    match spec.array {
        None if terse => writeln!(out, "{job}"),
        Some(tasks) if terse => writeln!(out, "{job}.{tasks}"),
        None => writeln!(out, "Your job {job} (\"{name}\") has been submitted"),
        Some(tasks) => writeln!(out, "Your job-array {job}.{tasks} (\"{name}\") has been submitted"),
    }
}
