//! `diagnose`

mod fair_share;
mod jobs;
mod nodes;
mod priority;
mod reservations;

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;

use super::floor::Floor;
use crate::arguments::Syntax;
use crate::server::Server;

const SYNTAX: Syntax = Syntax::plain(
    "acfgjl:mnpqQrsStuv",
    "diagnose -t | -p | -q | -f [user|group|acct|class] | -n [-v] [node] | -j [job] | -r [reservation]",
);

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read(arguments)?;
    line.refuse("acglmQsSu", &SYNTAX)?;
    let Some(form) = "tpqfnjr".chars().find(|&flag| line.has(flag)) else {
        return Err(SYNTAX.mistake("say what to diagnose").into());
    };
    let (mut server, names) = (Server::connect()?, line.names());
    let (floor, only) = (Floor::survey(&mut server, form == 'p')?, names.first().map(String::as_str));
    match form {
        't' => nodes::partitions(out, &floor)?,
        'p' => priority::show(out, &floor)?,
        'q' => jobs::blocked(out, &floor)?,
        'f' => fair_share::show(out, &mut server, &floor, only)?,
        'n' => return Ok(nodes::table(out, &floor, only, line.has('v'))?),
        'j' => return Ok(jobs::table(out, &floor, only)?),
        _ => reservations::show(out, &floor, &server.client.reservations()?, only)?,
    }
    Ok(0)
}
