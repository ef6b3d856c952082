//! `canceljob`

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use model::api::JobAction;

use super::{error, locate};
use crate::arguments::Syntax;
use crate::server::Server;

const SYNTAX: Syntax = Syntax::plain("", "canceljob job...");

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let names = SYNTAX.read_with_operands(arguments)?.names();
    let (mut server, mut status) = (Server::connect()?, 0);
    writeln!(out, "\n")?;
    for name in names {
        match locate(&mut server, &name)?
            .map(|(id, _)| server.act(id, None, JobAction::Delete { force: false }).map(|_| id))
        {
            Some(Ok(id)) => writeln!(out, "job '{id}' cancelled")?,
            Some(Err(fault)) => status = error(format_args!("cannot cancel job '{name}': {fault}")),
            None => status = 1,
        }
    }
    Ok(status)
}
