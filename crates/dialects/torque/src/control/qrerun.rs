//! `qrerun`: stops running jobs and queues them again.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use frontend::flag::Flag;
use model::api::{DetailQuery, JobAction};

use super::each_job;
use crate::arguments::{Operands, Syntax};
use crate::fault::{Code, USAGE_STATUS};

pub const SYNTAX: Syntax = Syntax {
    usage: "qrerun [-f] job...",
    flags: &[Flag::switch("-f", "also a job that was submitted with -r n")],
    refused: "",
    operands: Operands::OneOrMore,
    status: USAGE_STATUS,
};

pub fn main(arguments: &[OsString], _: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read(arguments)?;
    let force = line.has('f');
    each_job("qrerun", &line.names(), |server, id| {
        let view = server.job(id, DetailQuery::default())?.view;
        if !force && !view.runs.is_empty() && view.job.spec.rerun == Some(false) {
            return Err(Code::NOT_RERUNNABLE.about(id.at(&server.name)));
        }
        if server.act(id, None, JobAction::Requeue { force })? {
            Ok(())
        } else {
            Err(server.bad_state(id, "it does not run"))
        }
    })
}
