//! `showbf`: what could start now, and for how long.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Result;
use frontend::flag::{Flag, Operand};
use model::job::{Owner, ResourceSpec, StandardResource};
use model::reason::BackfillWindow;
use model::{Span, Timestamp};

use super::notation::{date, duration, megabytes};
use super::places::check_partition;
use crate::arguments::{Arguments, Operands, Syntax};
use crate::fault::FAILURE_STATUS;
use crate::nodes::{self, Node};
use crate::server::Server;
use crate::units;

pub const SYNTAX: Syntax = Syntax {
    usage: "showbf [-S] [-u user] [-g group] [-c class] [-f feature] [-d duration] [-n nodes] [-r procs] [-m MB] [-M MB]",
    flags: &[
        Flag::new("-c", &[Operand::Name], "class", "for a job in this queue"),
        Flag::value("-d", "duration", "only what stays free for this long"),
        Flag::new("-f", &[Operand::Name], "feature", "only nodes that have this"),
        Flag::new("-g", &[Operand::Name], "group", "for a job of this group"),
        Flag::value("-m", "MB", "only nodes that have this much memory"),
        Flag::value("-M", "MB", "for a job that needs this much memory for each processor"),
        Flag::value("-n", "nodes", "only windows of at least this many nodes"),
        Flag::value("-p", "partition", "ALL or DEFAULT, since there is only one"),
        Flag::value("-r", "procs", "only windows of at least this many processors"),
        Flag::switch("-S", "list each node"),
        Flag::new("-u", &[Operand::Name], "user", "for a job of this user"),
    ],
    refused: "Aaq",
    operands: Operands::None,
    status: FAILURE_STATUS,
};

/// The least that is worth showing.
struct Need {
    hosts: usize,
    slots: u32,
    /// It must stay free until then.
    until: Timestamp,
}

impl Need {
    /// `slots` has the count on each host that has any.
    fn is_met_by(&self, slots: &[u32]) -> bool {
        slots.len() >= self.hosts.max(1) && slots.iter().sum::<u32>() >= self.slots
    }
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read(arguments)?;
    check_partition(&line)?;
    let mut server = Server::connect()?;
    let mut owner = server.client.ping()?.caller.owner;
    owner.user = line.value('u').map_or(owner.user, Into::into);
    owner.group = line.value('g').map_or(owner.group, Into::into);
    let mut openings = server.client.openings(owner.clone(), resources(&line)?)?;
    openings.retain(|opening| opening.slots > 0);
    let (site, status) = server.survey(nodes::query())?;
    let need = Need {
        hosts: line.number('n')?.unwrap_or(1),
        slots: line.number('r')?.unwrap_or(1),
        until: site.now + Span::from_seconds(line.parsed('d', units::time)?.unwrap_or(0) as i64),
    };
    if line.has('S') {
        by_node(out, &site.nodes(&status), &openings, &need, site.now)?;
    } else {
        let Owner { user, group, .. } = owner;
        writeln!(out, "backfill window (user: '{user}' group: '{group}' partition: ALL) {}\n", date(site.now))?;
        windows(out, &openings, &need, site.now)?;
    }
    Ok(0)
}

/// Of one processor of the job that the flags describe.
fn resources(line: &Arguments) -> Result<ResourceSpec> {
    let mut resources =
        ResourceSpec { hard_queues: Vec::from_iter(line.value('c').map(Into::into)), ..ResourceSpec::default() };
    resources.properties.extend(line.value('f').iter().flat_map(|list| list.split([':', ','])).map(Into::into));
    if let Some(megabytes) = line.number::<u32>('M')? {
        resources.set_amount(StandardResource::SlotMemory, u64::from(megabytes) << 20);
    }
    if let Some(megabytes) = line.number::<u32>('m')? {
        resources.request("mem_total", format_args!("{megabytes}M"));
    }
    Ok(resources)
}

/// Those that stay free until a time, or with none for good.
fn slots_until(opening: &BackfillWindow, time: Option<Timestamp>) -> u32 {
    let lasts = opening.until.is_none_or(|until| time.is_some_and(|time| time <= until));
    if lasts { opening.slots } else { opening.lasting }
}

fn by_node(
    out: &mut dyn Write,
    nodes: &[Node],
    openings: &[BackfillWindow],
    need: &Need,
    now: Timestamp,
) -> io::Result<()> {
    writeln!(out, "            HostName Procs Memory    Disk    Swap   Time Available")?;
    writeln!(out, "          ---------- ----- ------ ------- -------   --------------\n")?;
    let slots = |opening: &BackfillWindow| slots_until(opening, Some(need.until));
    let opening_of = |node: &Node| openings.iter().find(|opening| opening.host == node.name() && slots(opening) > 0);
    let open: Vec<_> = nodes.iter().filter_map(|node| Some((node, opening_of(node)?))).collect();
    if !need.is_met_by(&open.iter().map(|(_, opening)| slots(opening)).collect::<Vec<_>>()) {
        return Ok(());
    }
    for (node, opening) in open {
        let [memory, swap] = ["mem_free", "virtual_free"].map(|name| megabytes(node.figure(name).to_u64()));
        let time = duration(opening.until.filter(|&until| until >= need.until).map(|until| until - now));
        writeln!(out, "{:>20} {:>5} {memory:>6} {:>7} {swap:>7}   {time:>14}", node.name(), slots(opening), 1)?;
    }
    Ok(())
}

/// One for each time at which an opening ends, and one for what has no end.
fn windows(out: &mut dyn Write, openings: &[BackfillWindow], need: &Need, now: Timestamp) -> io::Result<()> {
    let ends: BTreeSet<_> =
        openings.iter().filter_map(|opening| opening.until).filter(|&end| end >= need.until).collect();
    let mut is_empty = true;
    for end in ends.into_iter().map(Some).chain([None]) {
        let counts: Vec<u32> =
            openings.iter().map(|opening| slots_until(opening, end)).filter(|&slots| slots > 0).collect();
        if need.is_met_by(&counts) {
            let slots: u32 = counts.iter().sum();
            let time = end.map_or("with no timelimit".into(), |end| format!("for   {:>11}", duration(end - now)));
            writeln!(out, "{slots:>3} proc{} available {time}", if slots == 1 { "" } else { "s" })?;
            is_empty = false;
        }
    }
    writeln!(out, "{}", if is_empty { "no procs available\n" } else { "" })
}
