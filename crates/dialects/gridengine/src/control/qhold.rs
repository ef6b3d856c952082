//! `qhold` and `qrls`: setting and releasing holds.

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Context, Result, ensure};
use bstr::BStr;
use client::Client;
use frontend::flag::Help;
use model::api::{JobAction, JobOutcome, Refusal, Selection};
use model::job::HoldKinds;

use super::selection::{NamesMean, TASKS, USERS, require_jobs, scoped, select};
use super::{subjects, write_refusal};
use crate::options::notation::HOLDS;
use crate::usage::{self, Flag, HELP};
use crate::users::user_name;
use crate::words::{self, Word};

const FLAGS: &[Flag] =
    &[Flag::value("-h", "u|o|s", "user (the default), operator or system holds"), HELP, TASKS, USERS];

/// The exit status that Grid Engine has for it.
const NO_SUCH_JOB: u8 = 3;

pub const QHOLD_USAGE: Help = Help { synopsis: "qhold [options] job[.tasks],...|all", flags: || FLAGS.to_vec() };
pub const QRLS_USAGE: Help = Help { synopsis: "qrls [options] job[.tasks],...|all", flags: || FLAGS.to_vec() };

pub fn qhold(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    run(&QHOLD_USAGE, JobAction::Hold, arguments, out)
}

pub fn qrls(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    run(&QRLS_USAGE, JobAction::Release, arguments, out)
}

fn run(help: &Help, action: fn(HoldKinds) -> JobAction, arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let mut words = words::split(arguments, FLAGS)?;
    if words::wants_help(&words) {
        return usage::help(out, help);
    }
    let kinds = hold_kinds(&words)?;
    let all_own = words.extract_if(.., |word| *word == Word::Operand("all")).count() > 0;
    let mut selection = select(&words)?;
    if all_own {
        selection.users.push(user_name());
    }
    require_jobs(&selection)?;
    change_holds(&mut Client::connect()?, selection, action(kinds), out)
}

fn hold_kinds(words: &[Word]) -> Result<HoldKinds> {
    let mut kinds = HoldKinds::default();
    for &word in words {
        if let Word::Flag("-h", letters) = word {
            ensure!(!letters.contains('n'), "-h: \"n\" is no kind of hold; qalter -h n releases all");
            (HOLDS.read)(&mut kinds, BStr::new(letters)).context("-h")?;
        }
    }
    Ok(if kinds.any() { kinds } else { HoldKinds::USER })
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
                for subject in subjects(job, &tasks) {
                    writeln!(out, "modified hold of {subject}")?;
                }
            }
            JobOutcome::Unchanged { .. } => {}
            // A script cannot know which of an array's tasks have ended by now.
            JobOutcome::Refused(gone @ Refusal::NoSuchTasks { .. }) => usage::warn(gone),
            JobOutcome::Refused(refusal) => {
                write_refusal(out, &refusal)?;
                status = status.max(if matches!(refusal, Refusal::NoSuchJob(_)) { NO_SUCH_JOB } else { 1 });
            }
        }
    }
    Ok(status)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_hold_is_not_taken_for_a_user_hold() {
        assert_eq!(hold_kinds(&[]).unwrap(), HoldKinds::USER);
        assert_eq!(hold_kinds(&[Word::Flag("-h", "uo"), Word::Flag("-h", "s")]).unwrap(), HoldKinds::ALL);
        assert!(hold_kinds(&[Word::Flag("-h", "n")]).is_err());
    }
}
