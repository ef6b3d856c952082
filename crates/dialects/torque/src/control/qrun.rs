//! `qrun`: starts jobs now, past the scheduler.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use frontend::flag::{Flag, Operand};
use model::api::Refusal;

use super::each_job;
use crate::Torque;
use crate::arguments::{Operands, Syntax};
use crate::fault::{Code, FAILURE_STATUS};

pub const SYNTAX: Syntax = Syntax {
    usage: "qrun [-a] [-H node[+node...]] job...",
    flags: &[
        Flag::switch("-a", "no effect, since the command never waits for the node"),
        Flag::new("-H", &[Operand::Name], "node[+node...]", "start on these nodes"),
    ],
    refused: "",
    operands: Operands::OneOrMore,
    status: FAILURE_STATUS,
};

pub fn main(arguments: &[OsString], _: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read(arguments)?;
    let list = line.value('H').unwrap_or_default();
    let named = list.split('+').filter_map(|entry| entry.split([':', '/']).next()).filter(|name| !name.is_empty());
    let hosts: Vec<_> = named.map(model::Name::from).collect();
    each_job("qrun", &line.names(), |server, id| {
        match server.client.start_task(id.job, id.member(), hosts.clone(), true) {
            Err(client::Error::Refused(Refusal::NoSuitableQueue(fit))) => {
                Err(Code::UNAVAILABLE.because(frontend::reasons::deciding(&Torque, &fit)))
            }
            Err(client::Error::Refused(Refusal::Invalid(why))) => Err(server.bad_state(id, &why)),
            Err(client::Error::Refused(refusal)) => Err(server.refused(id, refusal)),
            other => {
                other?;
                Ok(())
            }
        }
    })
}
