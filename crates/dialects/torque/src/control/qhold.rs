//! `qhold` and `qrls`: set and release holds.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use frontend::command::warn;
use frontend::flag::Flag;
use model::api::{DetailQuery, JobAction, Refusal};
use model::job::{HoldKinds, JobSpec, Payload};
use model::{TaskRange, TaskSet};

use super::each_job;
use crate::arguments::{Operands, Syntax};
use crate::fault::{Fault, USAGE_STATUS};
use crate::ids::{self, Id};
use crate::server::Server;

pub const SYNTAX: Syntax = Syntax {
    usage: "qhold|qrls [-h uos] [-t indices] job...",
    flags: &[
        Flag::value("-h", "uos", "the kinds of hold, from user (the default), operator and system"),
        Flag::value("-t", "indices", "only these members of an array"),
    ],
    refused: "",
    operands: Operands::OneOrMore,
    status: USAGE_STATUS,
};

pub fn hold(arguments: &[OsString], _: &mut dyn Write) -> Result<u8> {
    run("qhold", arguments, |server, id, members, kinds| {
        server.act(id, members, JobAction::Hold(kinds))?;
        Ok(())
    })
}

pub fn release(arguments: &[OsString], _: &mut dyn Write) -> Result<u8> {
    run("qrls", arguments, release_job)
}

type Act = fn(&mut Server, Id, Option<&TaskSet>, HoldKinds) -> Result<(), Fault>;

fn run(command: &str, arguments: &[OsString], act: Act) -> Result<u8> {
    let line = SYNTAX.read(arguments)?;
    let kinds = line.value('h').map_or(Ok(HoldKinds::USER), |it| kinds(&it))?;
    let members = line.parsed('t', ids::members)?;
    each_job(command, &line.names(), |server, id| act(server, id, members.as_ref(), kinds))
}

/// Dependencies show as a system hold, and go as one. A hold that a manager has set goes first, and alone.
fn release_job(server: &mut Server, id: Id, members: Option<&TaskSet>, kinds: HoldKinds) -> Result<(), Fault> {
    let job = kinds.system.then(|| server.job(id, DetailQuery::default())).transpose()?.map(|detail| detail.view.job);
    server.act(id, members, JobAction::Release(kinds))?;
    let Some(job) = job.filter(|job| job.waits_for_whole_jobs() || !job.blocked.is_empty()) else { return Ok(()) };
    let picked = id.member().map(|task| TaskSet::from(TaskRange::single(task))).or(members.cloned());
    if !server.client.ping()?.is_manager {
        return Err(client::Error::from(Refusal::Denied("only a manager may release a system hold".into())).into());
    } else if !job.holds.system.intersection(picked.as_ref().unwrap_or(&job.waiting)).is_empty() {
        warn(format_args!("job {id} still waits for its dependencies; qrls -h s once more drops them"));
        return Ok(());
    } else if picked.is_some() {
        return Err(server.bad_state(id, "dependencies hold the whole array, so release that"));
    }
    let drop_dependencies = |spec: &mut JobSpec, _: &mut Payload| {
        (spec.dependencies, spec.unnamed_predecessors) = Default::default();
        Ok::<_, Fault>(())
    };
    for warning in server.client.alter(id.job, drop_dependencies)? {
        warn(warning);
    }
    Ok(())
}

pub fn kinds(letters: &str) -> Result<HoldKinds, Fault> {
    if letters != "n" && (letters.is_empty() || !letters.chars().all(|letter| "uos".contains(letter))) {
        return Err(Fault::usage(format_args!("illegal -h value \"{letters}\": write letters from u, o and s, or n")));
    }
    Ok(HoldKinds { user: letters.contains('u'), operator: letters.contains('o'), system: letters.contains('s') })
}
