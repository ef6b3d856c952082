//! `diagnose`: picks one of its reports by the flag.

mod fair_share;
mod jobs;
mod nodes;
mod priority;
mod reservations;

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use frontend::flag::Flag;

use super::snapshot::Snapshot;
use crate::arguments::{Operands, Syntax};
use crate::fault::FAILURE_STATUS;
use crate::server::Server;

pub const SYNTAX: Syntax = Syntax {
    usage: "diagnose -t | -p | -q | -f [user|group|acct|class] | -n [-v] [node] | -j [job] | -r [reservation]",
    flags: &[
        Flag::switch("-f", "show fair share, by user, group, account and class"),
        Flag::switch("-j", "show the jobs"),
        Flag::switch("-n", "show the nodes"),
        Flag::switch("-p", "show the terms of the priority of each idle job"),
        Flag::switch("-q", "show why jobs are blocked"),
        Flag::switch("-r", "show the reservations"),
        Flag::switch("-t", "show the partition"),
        Flag::switch("-v", "with -n, do not cut long values"),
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
    let names = line.names();
    let only = names.first().map(String::as_str);
    let is_kind = |name: &str| fair_share::KINDS.iter().any(|kind| kind.eq_ignore_ascii_case(name));
    let mistake = match (form, only) {
        ('t' | 'p' | 'q', Some(extra)) => Some(format!("\"{extra}\" is one operand too many")),
        ('f', Some(kind)) if !is_kind(kind) => Some(format!("\"{kind}\" is not user, group, acct or class")),
        _ => (line.has('v') && form != 'n').then(|| "option -v needs -n beside it".into()),
    };
    mistake.map_or(Ok(()), |problem| Err(SYNTAX.mistake(problem)))?;
    let mut server = Server::connect()?;
    let snapshot = Snapshot::survey(&mut server, form == 'p')?;
    match form {
        't' => nodes::partitions(out, &snapshot)?,
        'p' => priority::show(out, &snapshot)?,
        'q' => jobs::blocked(out, &snapshot)?,
        'f' => fair_share::show(out, &mut server, &snapshot, only)?,
        'n' => return Ok(nodes::table(out, &snapshot, only, line.has('v'))?),
        'j' => return Ok(jobs::table(out, &snapshot, only)?),
        _ => return reservations::show(out, &mut server, &snapshot, only),
    }
    Ok(0)
}
