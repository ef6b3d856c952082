//! `canceljob`: deletes jobs, and says so in Maui's words.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use model::api::JobAction;

use super::{error, locate};
use crate::arguments::{Operands, Syntax};
use crate::fault::FAILURE_STATUS;
use crate::server::Server;

pub const SYNTAX: Syntax = Syntax {
    usage: "canceljob job...",
    flags: &[],
    refused: "",
    operands: Operands::OneOrMore,
    status: FAILURE_STATUS,
};

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let names = SYNTAX.read(arguments)?.names();
    let mut server = Server::connect()?;
    let mut status = 0;
    writeln!(out, "\n")?;
    for name in names {
        let Some((id, _)) = locate(&mut server, &name)? else {
            status = 1;
            continue;
        };
        match server.act(id, None, JobAction::Delete { force: false }) {
            Ok(_) => writeln!(out, "job '{id}' cancelled")?,
            Err(fault) => status = error(format_args!("cannot cancel job '{name}': {fault}")),
        }
    }
    Ok(status)
}
