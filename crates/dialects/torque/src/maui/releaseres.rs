//! `releaseres`: deletes reservations.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;

use super::{error, reservation_id, reservation_named};
use crate::arguments::{Operands, Syntax};
use crate::fault::FAILURE_STATUS;
use crate::server::Server;

pub const SYNTAX: Syntax = Syntax {
    usage: "releaseres reservation...",
    flags: &[],
    refused: "",
    operands: Operands::OneOrMore,
    status: FAILURE_STATUS,
};

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let names = SYNTAX.read(arguments)?.names();
    let mut client = Server::connect()?.client;
    let mut status = 0;
    for name in names {
        match reservation_named(&mut client, &name)?.map(|found| client.delete_reservation(found.id).map(|()| found)) {
            Some(Ok(released)) => writeln!(out, "\n\nreleased User reservation '{}'", reservation_id(&released))?,
            Some(Err(problem)) => status = error(format_args!("  cannot release reservation '{name}': {problem}")),
            None => status = error(format_args!("  cannot locate reservation '{name}'")),
        }
    }
    Ok(status)
}
