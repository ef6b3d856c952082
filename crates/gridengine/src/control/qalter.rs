//! `qalter`: the options of `qsub`, applied to jobs that exist.

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Result, bail, ensure};
use bstr::ByteSlice;
use client::{Client, reasons};
use model::api::{DetailQuery, JobAction, JobDetail, Refusal, Selection};
use model::job::{JobSpec, Payload};
use model::{Bytes, JobId};
use wire::cell::host_name;

use super::qhold::change_holds;
use super::{NamesMean, job_refs, require_jobs, scoped, user_name, write_refusal};
use crate::options::{CommandLine, Draft, Given, Tool, Validation, notation};
use crate::{submit, usage};

/// A command line of `qalter` or `qresub`.
pub struct Changes {
    pub selection: Selection,
    /// The options, applied to no job: it tells what they ask for.
    pub asked: Draft,
    options: Vec<Given>,
    arguments: Option<Vec<Bytes>>,
}

impl Changes {
    pub fn read(arguments: &[OsString]) -> Result<Self> {
        let line = CommandLine::read(Tool::Qalter, arguments)?;
        // Here -t picks tasks, and changes nothing.
        let (tasks, options): (Vec<_>, Vec<_>) = line.options.into_iter().partition(|it| it.option.flag.name == "-t");
        let mut asked = Draft::default();
        asked.apply(&tasks)?;
        asked.apply(&options)?;
        asked.warnings.drain(..).for_each(usage::warn);
        let mut selection = Selection { jobs: Vec::new(), users: asked.conduct.users.clone() };
        for list in &line.operands {
            selection.jobs.extend(job_refs(notation::text(list.as_bstr())?)?);
        }
        selection.jobs.iter_mut().for_each(|job| job.tasks = job.tasks.or(asked.spec.array));
        Ok(Self { selection, asked, options, arguments: line.trailing })
    }

    pub fn applied_to(&self, spec: &JobSpec, payload: &Payload) -> Result<Draft> {
        let mut draft = Draft::of(spec.clone(), payload.clone());
        draft.apply(&self.options)?;
        draft.export_environment();
        if let Some(arguments) = &self.arguments {
            draft.payload.command.arguments = arguments.clone();
        }
        Ok(draft)
    }

    /// What changes in the job itself, as opposed to its holds.
    fn labels(&self) -> Vec<&'static str> {
        let attributes = self.asked.mentioned().iter().filter(|attribute| attribute.name != "w");
        attributes.map(|attribute| attribute.label).chain(self.arguments.as_ref().map(|_| "script arguments")).collect()
    }

    pub fn names_tasks(&self) -> bool {
        self.selection.jobs.iter().any(|job| job.tasks.is_some())
    }

    /// The jobs that are meant, and whether any part of the selection named none.
    pub(super) fn jobs(
        &self,
        client: &mut Client,
        meaning: NamesMean,
        query: DetailQuery,
        out: &mut dyn Write,
    ) -> Result<(Vec<JobDetail>, bool)> {
        let selection = scoped(client, self.selection.clone(), meaning)?;
        let details = client.details(DetailQuery { selection, ..query })?;
        details.missing.iter().try_for_each(|refusal| write_refusal(out, refusal))?;
        Ok((details.jobs, !details.missing.is_empty()))
    }
}

pub fn qalter(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let changes = Changes::read(arguments)?;
    let (holds, conduct) = (changes.asked.holds, &changes.asked.conduct);
    if conduct.help {
        return Tool::Qalter.help(out, "qalter [options] job[.tasks],... [-- arguments]");
    }
    require_jobs(&changes.selection)?;
    let labels = changes.labels();
    ensure!(labels.is_empty() || !changes.names_tasks(), "only -h works on tasks; the other options change whole jobs");
    let reports = conduct.verify || matches!(conduct.validation, Some(Validation::Poke | Validation::Verify));
    let changes_holds = (holds.any() || conduct.release.any()) && !reports;

    let mut client = Client::connect()?;
    let mut status = 0;
    if !labels.is_empty() || !changes_holds {
        let query = DetailQuery { payload: reports, reasons: reports, ..DetailQuery::default() };
        let (jobs, any_missing) = changes.jobs(&mut client, NamesMean::AllThatTheCallerControls, query, out)?;
        status = u8::from(any_missing);
        for detail in jobs {
            let job = detail.view.job.id;
            let done = match reports {
                true => report(&mut client, &changes, &detail, out),
                false if labels.is_empty() => Ok(0),
                false => alter(&mut client, &changes, job, &labels, out),
            };
            status |= done.or_else(|error| match error.downcast::<client::Error>() {
                Ok(error) if !error.is_outage() => {
                    usage::complain(format_args!("qalter: job {job}: {}", submit::worded(&error)));
                    Ok(1)
                }
                Ok(error) => Err(error.into()),
                Err(error) => Err(error),
            })?;
        }
    }
    // A job whose change was refused must not be released to run as it was.
    if changes_holds && status == 0 {
        let actions = [(holds, JobAction::Hold(holds)), (conduct.release, JobAction::Release(conduct.release))];
        for (_, action) in actions.into_iter().filter(|(kinds, _)| kinds.any()) {
            status |= change_holds(&mut client, changes.selection.clone(), action, out)?.min(1);
        }
    } else if changes_holds {
        bail!("no hold was changed, since another change was refused");
    }
    Ok(status)
}

fn alter(client: &mut Client, changes: &Changes, job: JobId, labels: &[&str], out: &mut dyn Write) -> Result<u8> {
    if let Some(level @ (Validation::Error | Validation::Warn)) = changes.asked.conduct.validation {
        let now = client.job(job, DetailQuery::default())?;
        let fit = client.verify(changes.applied_to(&now.view.job.spec, &Payload::default())?.spec, true)?;
        if !fit.possible {
            let refusal = client::Error::from(Refusal::NoSuitableQueue(Box::new(fit)));
            if level == Validation::Error {
                return Err(refusal.into());
            }
            usage::warn(submit::worded(&refusal));
        }
    }
    let warnings = client.alter::<anyhow::Error>(job, |spec, payload| {
        let draft = changes.applied_to(spec, payload)?;
        (*spec, *payload) = (draft.spec, draft.payload);
        Ok(())
    })?;
    warnings.iter().for_each(usage::warn);
    let demand = &changes.asked.spec.demand;
    for &label in labels {
        let number = match label {
            "scheduling priority" => Some(i64::from(demand.priority)),
            "job share" => Some(demand.job_share.into()),
            "override tickets" => Some(demand.override_tickets.into()),
            _ => None,
        };
        match number {
            Some(number) => writeln!(out, "{}@{} sets {label} of job {job} to {number}", user_name(), host_name()?)?,
            None => writeln!(out, "modified {label} of job {job}")?,
        }
    }
    Ok(0)
}

/// `-verify`, `-w p` and `-w v`, which change nothing.
fn report(client: &mut Client, changes: &Changes, detail: &JobDetail, out: &mut dyn Write) -> Result<u8> {
    let job = &detail.view.job;
    let draft = changes.applied_to(&job.spec, &detail.payload.clone().unwrap_or_default())?;
    if draft.conduct.verify {
        return submit::describe(&draft, out).map(|()| 0);
    }
    let idle = draft.conduct.validation == Some(Validation::Verify);
    let unchanged = draft.spec == job.spec;
    match &detail.waiting {
        _ if unchanged && job.ready().is_empty() => {
            let why = detail.waiting.iter().flat_map(|waiting| reasons::waiting(waiting));
            why.take(usize::from(!job.waiting.is_empty())).try_for_each(|line| writeln!(out, "{line}"))?;
            Ok(writeln!(out, "verification: job is already running or is held").map(|()| 0)?)
        }
        // The job's own reasons take in its owner's rights and quotas, which a trial by the caller would not.
        Some(waiting) if unchanged && !idle && waiting.fit.allocation.is_none() => {
            reasons::waiting(waiting).iter().try_for_each(|line| writeln!(out, "{line}"))?;
            Ok(writeln!(out, "verification: no suitable queues").map(|()| 1)?)
        }
        Some(waiting) if unchanged && waiting.fit.possible => Ok(submit::verdict(out, &waiting.fit, idle)?),
        _ => Ok(submit::verdict(out, &client.verify(draft.spec, idle)?, idle)?),
    }
}
