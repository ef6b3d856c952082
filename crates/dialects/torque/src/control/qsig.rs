//! `qsig`: signals, suspends and resumes running jobs.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use frontend::flag::Flag;
use model::api::{DetailQuery, JobAction};
use nix::sys::signal::Signal;

use super::each_job;
use crate::arguments::{Operands, Syntax};
use crate::fault::{Code, USAGE_STATUS};

pub const SYNTAX: Syntax = Syntax {
    usage: "qsig [-a] [-s signal|suspend|resume] job...",
    flags: &[
        Flag::switch("-a", "no effect, since the command never waits for the node"),
        Flag::value("-s", "signal", "a name or a number, or suspend or resume; the default is SIGTERM"),
    ],
    refused: "",
    operands: Operands::OneOrMore,
    status: USAGE_STATUS,
};

pub fn main(arguments: &[OsString], _: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read(arguments)?;
    let name = line.value('s').unwrap_or("TERM".into());
    let action = match name.to_ascii_uppercase().trim_start_matches("SIG") {
        "SUSPEND" => JobAction::Suspend,
        "RESUME" => JobAction::Resume,
        "0" | "NULL" => JobAction::Signal(0),
        bare => {
            let signal = bare.parse::<i32>().map_or_else(|_| format!("SIG{bare}").parse(), Signal::try_from);
            JobAction::Signal(signal.map_err(|_| Code::UNKNOWN_SIGNAL.about(&name))? as i32)
        }
    };
    each_job("qsig", &line.names(), |server, id| {
        let is_done = server.act(id, None, action)?;
        if is_done
            || !matches!(action, JobAction::Signal(_)) && !server.job(id, DetailQuery::default())?.view.runs.is_empty()
        {
            return Ok(());
        }
        Err(server.bad_state(id, "it does not run, or its node is down"))
    })
}
