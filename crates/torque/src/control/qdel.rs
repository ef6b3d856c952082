//! `qdel`

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use model::api::{JobAction, JobOutcome, Refusal, Selection};

use super::{each_job, members};
use crate::arguments::Syntax;
use crate::fault::report;
use crate::server::Server;

const SYNTAX: Syntax = Syntax::new("ab:cm:pt:W:", "qdel [-a] [-p] [-t indices] [-W seconds] job... | all");

pub fn main(arguments: &[OsString], _: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read_with_operands(arguments)?;
    line.refuse("bcm", &SYNTAX)?;
    let (members, names) = (members(&line, &SYNTAX)?, line.names());
    let delay = line.number('W', &SYNTAX)?.map(JobAction::KillDelay);
    let actions = || delay.into_iter().chain([JobAction::Delete { force: line.has('p') }]);
    if !names.iter().any(|name| name.eq_ignore_ascii_case("all")) {
        return each_job("qdel", &names, |server, id| {
            actions().try_for_each(|it| server.act(id, members.as_ref(), it).map(drop))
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
