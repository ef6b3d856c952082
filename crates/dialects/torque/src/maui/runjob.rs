//! `runjob`. It goes ahead of all that waits; with `-f` or `-x`, also past policy and free processors.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use frontend::flag::Flag;
use frontend::reasons;
use model::api::Refusal;

use super::places::{check_partition, matching};
use super::verdict::{blocked, idle_processors};
use super::{entry_of, error, locate, no_such};
use crate::Torque;
use crate::arguments::{Operands, Syntax};
use crate::fault::FAILURE_STATUS;
use crate::nodes;
use crate::server::Server;

pub const SYNTAX: Syntax = Syntax {
    usage: "runjob [-f | -x] [-n node-expression] job",
    flags: &[
        Flag::switch("-f", "start it past holds, quotas, reservations and free processors"),
        Flag::value("-n", "node-expression", "start it on nodes that match"),
        Flag::value("-p", "partition", "ALL or DEFAULT, since there is only one"),
        Flag::switch("-x", "the same as -f"),
    ],
    refused: "c",
    operands: Operands::One,
    status: FAILURE_STATUS,
};

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read(arguments)?;
    check_partition(&line)?;
    let name = line.name();
    let mut server = Server::connect()?;
    let Some((id, detail)) = locate(&mut server, &name)? else { return Ok(1) };
    let (site, status) = server.survey(nodes::query())?;
    let Some(entry) = entry_of(&site, id, &detail) else { return Ok(no_such("job", &name)) };
    let nodes = site.nodes(&status);
    let force = line.has_any("fx");
    let hosts = match line.value('n').map(|expression| matching(&nodes, &expression)).transpose() {
        Ok(chosen) => chosen.into_iter().flatten().map(|node| node.name().into()).collect(),
        Err(problem) => return Ok(error(problem)),
    };
    let idle = idle_processors(&nodes);
    let wanted = entry.slots();
    let waiting = &entry.job().waiting;
    let hold_reason = detail.waiting.as_ref().and_then(|why| why.hold_reasons.first());
    if !id.member().map_or(!waiting.is_empty(), |task| waiting.contains(task)) {
        writeln!(out, "\n\njob '{id}' is in state '{}'  (state must be idle)", entry.maui_state(None))?;
        return Ok(1);
    }
    let why = match (server.client.start_task(id.job, id.member(), hosts, force), hold_reason) {
        (Ok(allocation), _) => {
            writeln!(out, "\n\njob '{id}' started on {}", reasons::count(allocation.slots(), "proc"))?;
            return Ok(0);
        }
        (Err(client::Error::Refused(Refusal::NoSuitableQueue(_))), _) if idle < wanted && !force => {
            format!("insufficient idle procs:  {wanted} needed  {idle} available")
        }
        (Err(client::Error::Refused(Refusal::NoSuitableQueue(fit))), _) => reasons::deciding(&Torque, &fit),
        (Err(client::Error::Refused(Refusal::Invalid(_))), Some(hold_reason)) if !force => {
            blocked(hold_reason, site.now)
        }
        (Err(problem), _) => return Ok(error(problem)),
    };
    writeln!(out, "\n\njob cannot run  ({why})")?;
    Ok(1)
}
