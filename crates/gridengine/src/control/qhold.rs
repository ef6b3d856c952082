//! `qhold` and `qrls`

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Context, Result};
use bstr::BStr;
use client::Client;
use model::api::{JobAction, JobOutcome, Refusal, Selection};
use model::job::HoldKinds;

use super::{
    HELP, NamesMean, TASKS, USERS, Word, require_jobs, scoped, select, subjects, user_name, words, write_refusal,
};
use crate::options::notation::HOLDS;
use crate::usage::{self, Flag};

const FLAGS: &[Flag] = &[Flag::new("-h", "u|o|s", "user (the default), operator or system holds"), HELP, TASKS, USERS];

/// The exit status that Grid Engine has for it.
const NO_SUCH_JOB: u8 = 3;

pub fn qhold(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    run("qhold [options] job[.tasks],...|all", JobAction::Hold, arguments, out)
}

pub fn qrls(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    run("qrls [options] job[.tasks],...|all", JobAction::Release, arguments, out)
}

fn run(synopsis: &str, action: fn(HoldKinds) -> JobAction, arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let (mut selection, mut kinds) = (Selection::default(), HoldKinds::default());
    for word in words(arguments, FLAGS)? {
        match word {
            Word::Flag("-help", _) => return Ok(usage::help(out, synopsis, FLAGS).map(|()| 0)?),
            Word::Flag("-h", letters) => (HOLDS.read)(&mut kinds, BStr::new(letters)).context("-h")?,
            Word::Operand("all") => selection.users.push(user_name()),
            word => select(&mut selection, &word)?,
        }
    }
    require_jobs(&selection)?;
    change_holds(&mut Client::connect()?, selection, action(if kinds.any() { kinds } else { HoldKinds::USER }), out)
}

/// Returns the exit status.
pub(super) fn change_holds(
    client: &mut Client,
    selection: Selection,
    action: JobAction,
    out: &mut dyn Write,
) -> Result<u8> {
    let mut status = 0;
    let selection = scoped(client, selection, NamesMean::AllThatTheCallerControls)?;
    for outcome in client.control_jobs(selection, action)? {
        match outcome {
            JobOutcome::Done { job, tasks } | JobOutcome::Stopping { job, tasks } => {
                subjects(job, &tasks).try_for_each(|subject| writeln!(out, "modified hold of {subject}"))?
            }
            JobOutcome::Unchanged { .. } => {}
            JobOutcome::Refused(refusal) => {
                write_refusal(out, &refusal)?;
                status = status.max(if matches!(refusal, Refusal::NoSuchJob(_)) { NO_SUCH_JOB } else { 1 });
            }
        }
    }
    Ok(status)
}
