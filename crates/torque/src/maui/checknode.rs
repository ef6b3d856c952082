//! `checknode`

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use client::reasons;

use super::notation::{NONE, bracketed, duration, megabytes};
use super::{error, reservation_id};
use crate::arguments::Syntax;
use crate::nodes;
use crate::server::Server;

const SYNTAX: Syntax = Syntax::plain("v", "checknode [-v] node");

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let name = SYNTAX.read_with_operands(arguments)?.names().remove(0);
    let mut server = Server::connect()?;
    let (site, status) = server.survey(nodes::query())?;
    let (all, now) = (site.nodes(&status), site.now);
    let Some(node) = all.iter().find(|node| node.name() == wire::cell::short_host_name(&name)) else {
        return Ok(error(format_args!("cannot locate node '{name}'")));
    };
    let size = |name| {
        Some(megabytes(node.figure(name).to_u64()))
            .map(|mb| if mb < 10_240 { format!("{mb}M") } else { format!("{}G", mb >> 10) })
    };
    let [memory, swap] = ["mem_total", "virtual_total"].map(|name| size(name).unwrap_or_default());
    let since = node.tenants.iter().map(|tenant| tenant.run.started).max().or(node.host.last_heard).unwrap_or(now);
    writeln!(
        out,
        "\n\nchecking node {}\n\nState: {:>9}  (in current state for {})",
        node.name(),
        node.maui_state(),
        duration(now - since)
    )?;
    writeln!(out, "Configured Resources: PROCS: {}  MEM: {memory}  SWAP: {swap}  DISK: 1M", node.np)?;
    let processors = if node.used() == 0 { NONE.into() } else { format!("PROCS: {}", node.used()) };
    let set_aside = Some(megabytes(node.dedicated_memory())).filter(|&mb| mb > 0).map(|mb| format!("  MEM: {mb}M"));
    writeln!(
        out,
        "Utilized   Resources: {processors}\nDedicated  Resources: {processors}{}",
        set_aside.unwrap_or_default()
    )?;
    writeln!(
        out,
        "Opsys:         linux  Arch:      {NONE}\nSpeed:      1.00  Load: {:>11.3}",
        node.figure("load_short").to_f64()
    )?;
    writeln!(out, "Network:    [DEFAULT]\nFeatures:   {}\nAttributes: [Batch]", bracketed(&node.labels.properties))?;
    writeln!(
        out,
        "Classes:    {}\n\nReservations:",
        bracketed(node.classes().map(|(class, free, all)| format!("{class} {free}:{all}")))
    )?;

    let jobs = node
        .tenants
        .iter()
        .map(|it| ("Job", it.id.to_string(), it.slots, it.run.started, it.run.started + it.run.expected));
    let reservations = server.client.reservations()?;
    let booked = reservations
        .iter()
        .map(|it| ("User", reservation_id(it), it.allocation.slots_on(node.name()), it.spec.start, it.spec.end));
    let held: Vec<_> = jobs.chain(booked.filter(|(_, _, slots, ..)| *slots > 0)).collect();
    for (kind, id, slots, start, end) in &held {
        writeln!(
            out,
            "  {kind} '{id}'(x{slots})  {} -> {} ({})",
            duration(*start - now),
            duration(*end - now),
            duration(*end - *start)
        )?;
    }
    if held.is_empty() {
        writeln!(out, "NOTE:  no reservations on node")?;
    }
    if !node.tenants.is_empty() {
        writeln!(
            out,
            "JobList:  {}",
            node.tenants.iter().map(|tenant| tenant.id.to_string()).collect::<Vec<_>>().join(",")
        )?;
    }
    for queue in &node.queues {
        queue
            .conditions
            .iter()
            .try_for_each(|condition| writeln!(out, "ALERT:  {}: {}", queue.instance, reasons::condition(condition)))?;
    }
    for vacancy in server.client.vacancies(node.name().into())? {
        for passed in &vacancy.passed_over {
            let (jobs, why) = (reasons::count(passed.jobs, "job"), reasons::refused(&passed.why, &vacancy.instance));
            writeln!(
                out,
                "NOTE:  free processors of {} are of no use to {jobs}, such as {}: {why}",
                vacancy.instance, passed.example
            )?;
        }
    }
    Ok(0)
}
