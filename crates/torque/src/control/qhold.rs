//! `qhold` and `qrls`

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use model::api::JobAction;
use model::job::HoldKinds;

use super::{each_job, members};
use crate::arguments::Syntax;
use crate::fault::Fault;

const SYNTAX: Syntax = Syntax::new("h:t:", "qhold|qrls [-h uos] [-t indices] job...");

pub fn hold(arguments: &[OsString], _: &mut dyn Write) -> Result<u8> {
    run("qhold", arguments, JobAction::Hold)
}

pub fn release(arguments: &[OsString], _: &mut dyn Write) -> Result<u8> {
    run("qrls", arguments, JobAction::Release)
}

fn run(command: &str, arguments: &[OsString], action: fn(HoldKinds) -> JobAction) -> Result<u8> {
    let line = SYNTAX.read_with_operands(arguments)?;
    let (kinds, members) = (line.value('h').map_or(Ok(HoldKinds::USER), |it| kinds(&it))?, members(&line, &SYNTAX)?);
    each_job(command, &line.names(), |server, id| server.act(id, members.as_ref(), action(kinds)).map(drop))
}

pub fn kinds(letters: &str) -> Result<HoldKinds, Fault> {
    if letters != "n" && (letters.is_empty() || !letters.chars().all(|letter| "uos".contains(letter))) {
        return Err(Fault::usage(format_args!("illegal -h value \"{letters}\": write letters from u, o and s, or n")));
    }
    Ok(HoldKinds { user: letters.contains('u'), operator: letters.contains('o'), system: letters.contains('s') })
}
