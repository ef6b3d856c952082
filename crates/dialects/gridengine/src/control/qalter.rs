//! `qalter`: the options of `qsub`, applied to jobs that exist.

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Result, ensure};
use cell::host_name;
use client::Client;
use frontend::flag::Help;
use frontend::reasons;
use model::JobId;
use model::api::{DetailQuery, JobAction, JobDetail, Refusal};
use model::job::Payload;

use super::Changes;
use super::qhold::change_holds;
use super::selection::{NamesMean, require_jobs};
use crate::options::{Tool, Validation};
use crate::status::describe_unsubmitted;
use crate::users::user_name;
use crate::{submit, usage};

pub const USAGE: Help =
    Help { synopsis: "qalter [options] job[.tasks],... [-- arguments]", flags: || Tool::Qalter.flags() };

pub fn qalter(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let changes = Changes::read(arguments)?;
    let holds = changes.asked.job.holds;
    let client_options = &changes.asked.client_options;
    if client_options.help {
        return usage::help(out, &USAGE);
    }
    require_jobs(&changes.selection)?;
    let labels = changes.labels();
    ensure!(labels.is_empty() || !changes.names_tasks(), "only -h works on tasks; the other options change whole jobs");
    let only_reports =
        client_options.verify || matches!(client_options.validation, Some(Validation::Poke | Validation::Verify));
    let changes_holds = holds.any() || client_options.release.any();

    let mut client = Client::connect()?;
    if only_reports {
        let query = DetailQuery { payload: true, reasons: true, ..DetailQuery::default() };
        return each_job(&mut client, &changes, query, out, report);
    }
    let mut status = 0;
    if !labels.is_empty() || !changes_holds {
        status = each_job(&mut client, &changes, DetailQuery::default(), out, alter)?;
    }
    // A job whose change was refused must not be released to run as it was.
    ensure!(status == 0 || !changes_holds, "no hold was changed, since another change was refused");
    let actions =
        [(holds, JobAction::Hold(holds)), (client_options.release, JobAction::Release(client_options.release))];
    for (_, action) in actions.into_iter().filter(|(kinds, _)| kinds.any()) {
        status |= change_holds(&mut client, changes.selection.clone(), action, out)?.min(1);
    }
    Ok(status)
}

/// Returns the exit status. What the master refuses for one job does not stop the others.
fn each_job(
    client: &mut Client,
    changes: &Changes,
    query: DetailQuery,
    out: &mut dyn Write,
    act: fn(&mut Client, &Changes, &JobDetail, &mut dyn Write) -> Result<u8>,
) -> Result<u8> {
    let details = changes.look_up(client, NamesMean::AllThatTheCallerControls, query, out)?;
    let mut status = u8::from(!details.missing.is_empty());
    for detail in &details.jobs {
        status |= act(client, changes, detail, out).or_else(|error| match error.downcast_ref::<client::Error>() {
            Some(refusal) if !refusal.is_outage() => {
                usage::complain(format_args!("qalter: job {}: {}", detail.view.job.id, submit::worded(refusal)));
                Ok(1)
            }
            _ => Err(error),
        })?;
    }
    Ok(status)
}

/// `-w e` and `-w w`: whether the job could still run once it is changed.
fn validate(client: &mut Client, changes: &Changes, job: JobId) -> Result<()> {
    let Some(level @ (Validation::Error | Validation::Warn)) = changes.asked.client_options.validation else {
        return Ok(());
    };
    let now = client.job(job, DetailQuery::default())?;
    let fit = client.verify(changes.applied_to(&now.view.job.spec, &Payload::default())?.job.spec, true)?;
    if !fit.possible {
        let refusal = client::Error::from(Refusal::NoSuitableQueue(Box::new(fit)));
        if level == Validation::Error {
            return Err(refusal.into());
        }
        usage::warn(submit::worded(&refusal));
    }
    Ok(())
}

fn alter(client: &mut Client, changes: &Changes, detail: &JobDetail, out: &mut dyn Write) -> Result<u8> {
    let job = detail.view.job.id;
    let labels = changes.labels();
    if labels.is_empty() {
        return Ok(0);
    }
    validate(client, changes, job)?;
    let warnings = client.alter::<anyhow::Error>(job, |spec, payload| {
        let parsed = changes.applied_to(spec, payload)?;
        parsed.check_name().map_err(anyhow::Error::msg)?;
        (*spec, *payload) = (parsed.job.spec, parsed.job.payload);
        Ok(())
    })?;
    for warning in warnings.iter() {
        usage::warn(warning);
    }
    let resources = &changes.asked.job.spec.resources;
    for label in labels {
        let number = match label {
            "scheduling priority" => Some(i64::from(resources.priority)),
            "job share" => Some(resources.job_share.into()),
            "override tickets" => Some(resources.override_tickets.into()),
            _ => None,
        };
        match number {
            Some(number) => writeln!(out, "{}@{} sets {label} of job {job} to {number}", user_name(), host_name()?)?,
            None => writeln!(out, "modified {label} of job {job}")?,
        }
        if label == "parallel environment" {
            writeln!(out, "modified slot range of job {job}")?;
        }
    }
    Ok(0)
}

/// `-verify`, `-w p` and `-w v`, which change nothing.
fn report(client: &mut Client, changes: &Changes, detail: &JobDetail, out: &mut dyn Write) -> Result<u8> {
    let job = &detail.view.job;
    let parsed = changes.applied_to(&job.spec, &detail.payload.clone().unwrap_or_default())?;
    if parsed.client_options.verify {
        describe_unsubmitted(out, &parsed.job.spec, &parsed.job.payload)?;
        return Ok(0);
    }
    let idle = parsed.client_options.validation == Some(Validation::Verify);
    let unchanged = parsed.job.spec == job.spec;
    match &detail.waiting {
        _ if unchanged && job.ready().is_empty() => {
            let why = reasons::of_job(detail).into_iter();
            for line in why.take(usize::from(!job.waiting.is_empty())) {
                writeln!(out, "{line}")?;
            }
            writeln!(out, "verification: job is already running or is held")?;
            Ok(0)
        }
        // The job's own reasons take in its owner's rights and quotas, which a trial by the caller would not.
        Some(waiting) if unchanged && !idle && waiting.fit.allocation.is_none() => {
            for line in reasons::of_job(detail).iter() {
                writeln!(out, "{line}")?;
            }
            writeln!(out, "verification: no suitable queues")?;
            Ok(1)
        }
        Some(waiting) if unchanged && waiting.fit.possible => Ok(submit::verdict(out, &waiting.fit, idle)?),
        _ => Ok(submit::verdict(out, &client.verify(parsed.job.spec, idle)?, idle)?),
    }
}
