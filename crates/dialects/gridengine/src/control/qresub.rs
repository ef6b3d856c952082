//! `qresub`: a copy of a job, under a new id and without its holds.

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Result, ensure};
use client::Client;
use frontend::flag::Help;
use model::api::{DetailQuery, JobDetail, Refusal};
use model::job::{JobSpec, Payload};

use super::Changes;
use super::selection::{NamesMean, require_jobs};
use crate::options::Tool;
use crate::submit;
use crate::usage;
use crate::users::user_name;

/// The exit status that Grid Engine has for it.
const NO_SUCH_JOB: u8 = 4;

pub const USAGE: Help = Help { synopsis: "qresub [options] job,... [-- arguments]", flags: || Tool::Qalter.flags() };

pub fn qresub(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let changes = Changes::read(arguments)?;
    if changes.asked.client_options.help {
        return usage::help(out, &USAGE);
    }
    require_jobs(&changes.selection)?;
    ensure!(!changes.names_tasks(), "only whole jobs are copied; \"gridmill retry\" runs the failed tasks again");
    let mut client = Client::connect()?;
    let query = DetailQuery { payload: true, script: true, ..DetailQuery::default() };
    let details = changes.look_up(&mut client, NamesMean::Own, query, out)?;
    let mut status = if details.missing.is_empty() { 0 } else { NO_SUCH_JOB };
    for detail in details.jobs {
        let mut parsed = match original(&detail) {
            Ok((spec, payload)) => changes.applied_to(spec, payload)?,
            Err(refusal) => {
                status = status.max(submit::refused(refusal.into()));
                continue;
            }
        };
        parsed.warnings.clear();
        // The copy begins with none of the original's holds, so `-h n` has what it asks for.
        parsed.client_options.release = Default::default();
        if let Some(reported) = submit::preflight(&mut parsed, Tool::Qalter, client.cell(), out)? {
            status = status.max(reported);
            continue;
        }
        let spec = parsed.job.spec.clone();
        let validation = parsed.client_options.validation;
        match client.submit(parsed.into_submission()?) {
            Ok(submitted) => {
                submit::pass_on_warnings(&submitted, validation);
                submit::announce(out, &submitted, &spec, false)?;
            }
            Err(error) => status = status.max(submit::refused(error)),
        }
    }
    Ok(status)
}

/// What a copy is made from, if the caller may make one. The detail holds the payload and the script.
pub fn original(detail: &JobDetail) -> Result<(&JobSpec, &Payload), Refusal> {
    let job = &detail.view.job;
    let id = job.id;
    let owner = &job.owner.user;
    match &detail.payload {
        _ if !detail.private => Err(Refusal::Denied(format!(
            "{} may not copy job {id}: only its owner {owner} and managers may",
            user_name()
        ))),
        _ if job.spec.interactive => Err(Refusal::Invalid(format!("job {id} is interactive, so it cannot be copied"))),
        Some(payload) => Ok((&job.spec, payload)),
        None => Err(Refusal::Invalid(format!("the script of job {id} is no longer kept"))),
    }
}
