//! `qhold` and `qrls`: set and release holds.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use model::api::JobAction;
use model::job::HoldKinds;

use super::each_job;
use crate::arguments::{Operands, Syntax, flag};
use crate::fault::{Fault, USAGE_STATUS};
use crate::ids;

pub const SYNTAX: Syntax = Syntax {
    usage: "qhold|qrls [-h uos] [-t indices] job...",
    flags: &[
        flag('h', "uos", "the kinds of hold, from user (the default), operator and system"),
        flag('t', "indices", "only these members of an array"),
    ],
    refused: "",
    operands: Operands::OneOrMore,
    status: USAGE_STATUS,
};

pub fn hold(arguments: &[OsString], _: &mut dyn Write) -> Result<u8> {
    run("qhold", arguments, JobAction::Hold)
}

pub fn release(arguments: &[OsString], _: &mut dyn Write) -> Result<u8> {
    run("qrls", arguments, JobAction::Release)
}

fn run(command: &str, arguments: &[OsString], action: fn(HoldKinds) -> JobAction) -> Result<u8> {
    let line = SYNTAX.read(arguments)?;
    let kinds = line.value('h').map_or(Ok(HoldKinds::USER), |it| kinds(&it))?;
    let members = line.parsed('t', ids::members)?;
    each_job(command, &line.names(), |server, id| server.act(id, members.as_ref(), action(kinds)).map(drop))
}

pub fn kinds(letters: &str) -> Result<HoldKinds, Fault> {
    if letters != "n" && (letters.is_empty() || !letters.chars().all(|letter| "uos".contains(letter))) {
        return Err(Fault::usage(format_args!("illegal -h value \"{letters}\": write letters from u, o and s, or n")));
    }
    Ok(HoldKinds { user: letters.contains('u'), operator: letters.contains('o'), system: letters.contains('s') })
}
