//! `runjob`. It goes ahead of all that waits; with `-f` or `-x`, also past policy and free processors.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use client::reasons;
use model::api::Refusal;

use super::checkjob::{blocked, idle_processors};
use super::setres::{check_partition, matching};
use super::{error, locate};
use crate::arguments::Syntax;
use crate::nodes;
use crate::server::Server;

const SYNTAX: Syntax = Syntax::plain("cfn:p:x", "runjob [-c] [-f | -x] [-n node-expression] job");

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read_with_operands(arguments)?;
    check_partition(&line, &SYNTAX)?;
    let mut server = Server::connect()?;
    let Some((id, detail)) = locate(&mut server, &line.names()[0])? else { return Ok(1) };
    let (site, status) = server.survey(nodes::query())?;
    let (nodes, entry, force) = (site.nodes(&status), site.entry(&detail.view, &[]), line.has_any("fx"));
    let hosts = match line.value('n').map(|expression| matching(&nodes, &expression)).transpose() {
        Ok(chosen) => chosen.into_iter().flatten().map(|node| node.name().into()).collect(),
        Err(problem) => return Ok(error(problem)),
    };
    let (idle, wanted, waiting) = (idle_processors(&nodes), entry.slots(), &entry.job().waiting);
    let blocker = detail.waiting.as_ref().and_then(|why| why.blockers.first());
    let obstacle = if !id.member().map_or(!waiting.is_empty(), |task| waiting.contains(task)) {
        format!("job '{id}' is in state '{}'  (state must be idle)", entry.maui_state(None))
    } else {
        let why = match (server.client.start_task(id.job, id.member(), hosts, force), blocker) {
            (Ok(allocation), _) => {
                return Ok(writeln!(out, "\n\njob '{id}' started on {}", reasons::count(allocation.slots(), "proc"))
                    .map(|()| 0)?);
            }
            (Err(client::Error::Refused(Refusal::NoSuitableQueue(_))), _) if idle < wanted && !force => {
                format!("insufficient idle procs:  {wanted} needed  {idle} available")
            }
            (Err(client::Error::Refused(Refusal::NoSuitableQueue(fit))), _) => reasons::deciding(&fit),
            (Err(client::Error::Refused(Refusal::Invalid(_))), Some(blocker)) if !force => blocked(blocker, site.now),
            (Err(problem), _) => return Ok(error(problem)),
        };
        format!("job cannot run  ({why})")
    };
    Ok(writeln!(out, "\n\n{obstacle}").map(|()| 1)?)
}
