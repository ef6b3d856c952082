//! `diagnose`: picks one of its reports by the flag.

mod fair_share;
mod jobs;
mod nodes;
mod priority;
mod reservations;

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;

use super::floor::Floor;
use crate::arguments::{Operands, Syntax, flag};
use crate::fault::FAILURE_STATUS;
use crate::server::Server;

pub const SYNTAX: Syntax = Syntax {
    usage: "diagnose -t | -p | -q | -f [user|group|acct|class] | -n [-v] [node] | -j [job] | -r [reservation]",
    flags: &[
        flag('f', "", "show fair share, by user, group, account and class"),
        flag('j', "", "show the jobs"),
        flag('n', "", "show the nodes"),
        flag('p', "", "show the terms of the priority of each idle job"),
        flag('q', "", "show why jobs are blocked"),
        flag('r', "", "show the reservations"),
        flag('t', "", "show the partition"),
        flag('v', "", "with -n, do not cut long values"),
    ],
    refused: "acglmQsSu",
    operands: Operands::AtMostOne,
    status: FAILURE_STATUS,
};

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read(arguments)?;
    let Some(form) = line.choice("tpqfnjr")? else {
        return Err(SYNTAX.mistake("say what to diagnose").into());
    };
    let (mut server, names) = (Server::connect()?, line.names());
    let floor = Floor::survey(&mut server, form == 'p')?;
    let only = names.first().map(String::as_str);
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
