//! `checknode`: what one node has, what holds it, and why its free processors are unused.

use std::ffi::OsString;
use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use frontend::flag::Flag;
use frontend::reasons;
use itertools::join;
use model::Timestamp;
use model::reservation::Reservation;

use super::notation::{NONE, bracketed, duration, megabytes};
use super::{no_such, reservation_id};
use crate::Torque;
use crate::arguments::{Operands, Syntax};
use crate::fault::FAILURE_STATUS;
use crate::nodes::{self, Node, NodeTask};
use crate::server::Server;

pub const SYNTAX: Syntax = Syntax {
    usage: "checknode [-v] node",
    flags: &[Flag::switch("-v", "no effect, since nothing is left out")],
    refused: "",
    operands: Operands::One,
    status: FAILURE_STATUS,
};

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let name = SYNTAX.read(arguments)?.name();
    let mut server = Server::connect()?;
    let (site, status) = server.survey(nodes::query())?;
    let all = site.nodes(&status);
    let Some(node) = all.iter().find(|node| node.is_named(&name)) else { return Ok(no_such("node", &name)) };
    describe(out, node, site.now)?;
    holders(out, node, &server.client.reservations()?, site.now)?;
    for queue in &node.queues {
        for condition in &queue.conditions {
            writeln!(out, "ALERT:  {}: {}", queue.instance, reasons::condition(&Torque, condition))?;
        }
    }
    for idle_slots in server.client.idle_slots_of(node.name().into())? {
        let queue = &idle_slots.instance;
        for passed in &idle_slots.passed_over {
            let jobs = format!("{}, such as {}", reasons::count(passed.jobs, "job"), passed.example);
            let why = reasons::passed_over(&Torque, &passed.why, queue);
            writeln!(out, "NOTE:  free processors of {queue} are of no use to {jobs}: {why}")?;
        }
    }
    Ok(0)
}

fn describe(out: &mut dyn Write, node: &Node, now: Timestamp) -> io::Result<()> {
    let since =
        node.node_tasks.iter().map(|node_task| node_task.run.started).max().or(node.host.last_heard).unwrap_or(now);
    let [memory, swap] = ["mem_total", "virtual_total"].map(|name| match megabytes(node.figure(name).to_u64()) {
        small @ ..10_240 => format!("{small}M"),
        large => format!("{}G", large >> 10),
    });
    let processors = if node.used() == 0 { NONE.into() } else { format!("PROCS: {}", node.used()) };
    let set_aside = match megabytes(node.dedicated_memory()) {
        0 => String::new(),
        size => format!("  MEM: {size}M"),
    };
    let classes = bracketed(node.classes().map(|(class, free, all)| format!("{class} {free}:{all}")));
    writeln!(out, "\n\nchecking node {}\n", node.name())?;
    writeln!(out, "State: {:>9}  (in current state for {})", node.maui_state(), duration(now - since))?;
    writeln!(out, "Configured Resources: PROCS: {}  MEM: {memory}  SWAP: {swap}  DISK: 1M", node.np)?;
    writeln!(out, "Utilized   Resources: {processors}")?;
    writeln!(out, "Dedicated  Resources: {processors}{set_aside}")?;
    writeln!(out, "Opsys:         linux  Arch:      {NONE}")?;
    writeln!(out, "Speed:      1.00  Load: {:>11.3}", node.figure("load_short").to_f64())?;
    writeln!(out, "Network:    [DEFAULT]")?;
    writeln!(out, "Features:   {}", bracketed(&node.labels.properties))?;
    writeln!(out, "Attributes: [Batch]")?;
    writeln!(out, "Classes:    {classes}\n")
}

/// The jobs and the reservations that have processors here.
fn holders(out: &mut dyn Write, node: &Node, reservations: &[Arc<Reservation>], now: Timestamp) -> io::Result<()> {
    let line = |kind: &str, id: String, slots: u32, start: Timestamp, end: Timestamp| {
        let [from, until, length] = [start - now, end - now, end - start].map(duration);
        format!("  {kind} '{id}'(x{slots})  {from} -> {until} ({length})")
    };
    let mut lines = Vec::new();
    for NodeTask { id, run, slots } in &node.node_tasks {
        lines.push(line("Job", id.to_string(), *slots, run.started, run.started + run.expected));
    }
    for reservation in reservations {
        if let slots @ 1.. = reservation.allocation.slots_on(node.name()) {
            lines.push(line("User", reservation_id(reservation), slots, reservation.spec.start, reservation.spec.end));
        }
    }
    if lines.is_empty() {
        lines.push("NOTE:  no reservations on node".into());
    }
    writeln!(out, "Reservations:\n{}", lines.join("\n"))?;
    if !node.node_tasks.is_empty() {
        writeln!(out, "JobList:  {}", join(node.node_tasks.iter().map(|node_task| node_task.id), ","))?;
    }
    Ok(())
}
