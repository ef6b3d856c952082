//! `qdel`: deletes the jobs that are named, or all that the caller may.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use frontend::flag::Flag;
use model::api::{JobAction, JobOutcome, Refusal, Selection};

use super::each_job;
use crate::arguments::{Operands, Syntax};
use crate::fault::{USAGE_STATUS, report};
use crate::ids;
use crate::server::Server;

pub const SYNTAX: Syntax = Syntax {
    usage: "qdel [-a] [-p] [-t indices] [-W seconds] job... | all",
    flags: &[
        Flag::switch("-a", "no effect, since the command never waits for the node"),
        Flag::switch("-p", "purge the job, even if its node does not answer"),
        Flag::value("-t", "indices", "only these members of an array"),
        Flag::value("-W", "seconds", "the time between SIGTERM and SIGKILL"),
    ],
    refused: "bcm",
    operands: Operands::OneOrMore,
    status: USAGE_STATUS,
};

pub fn main(arguments: &[OsString], _: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read(arguments)?;
    let members = line.parsed('t', ids::members)?;
    let names = line.names();
    let delay = line.number('W')?.map(JobAction::KillDelay);
    let actions = || delay.into_iter().chain([JobAction::Delete { force: line.has('p') }]);
    if !names.iter().any(|name| name.eq_ignore_ascii_case("all")) {
        return each_job("qdel", &names, |server, id| {
            for it in actions() {
                server.act(id, members.as_ref(), it)?;
            }
            Ok(())
        });
    }
    anyhow::ensure!(members.is_none(), "-t needs the id of an array, not \"all\"");
    let mut client = Server::connect()?.client;
    let info = client.ping()?;
    let users = vec![if info.is_operator { "*".into() } else { info.caller.owner.user }];
    let mut status = 0;
    for action in actions() {
        for outcome in client.control_jobs(Selection { jobs: Vec::new(), users: users.clone() }, action)? {
            match outcome {
                JobOutcome::Refused(Refusal::NoJobsOf(_)) => {}
                JobOutcome::Refused(refusal) => status = report("qdel", refusal.into()),
                _ => {}
            }
        }
    }
    Ok(status)
}
