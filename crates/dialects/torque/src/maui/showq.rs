//! `showq`: the jobs that are active, idle and blocked.

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Result;
use frontend::flag::{Flag, Operand};
use frontend::reasons;

use super::notation::{date, duration, percent, plural};
use super::snapshot::{Jobs, Snapshot};
use crate::arguments::{Operands, Syntax};
use crate::fault::FAILURE_STATUS;
use crate::jobs::Entry;
use crate::server::Server;

pub const SYNTAX: Syntax = Syntax {
    usage: "showq [-r | -i | -b] [-u user] [-v]",
    flags: &[
        Flag::switch("-b", "only blocked jobs, with the reasons"),
        Flag::switch("-i", "only idle jobs, with their priorities"),
        Flag::switch("-r", "only running jobs, with their efficiency"),
        Flag::new("-u", &[Operand::Name], "user", "only the jobs of this user"),
        Flag::switch("-v", "no effect, since no value is cut"),
    ],
    refused: "",
    operands: Operands::None,
    status: FAILURE_STATUS,
};

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read(arguments)?;
    let only = line.choice("rib")?;
    let snapshot = Snapshot::survey(&mut Server::connect()?, false)?;
    let mut jobs = snapshot.jobs();
    let user = line.value('u');
    for list in [&mut jobs.active, &mut jobs.idle, &mut jobs.blocked] {
        list.retain(|entry| user.as_ref().is_none_or(|user| entry.job().owner.user == user));
    }
    let up = snapshot.nodes().iter().filter(|node| node.is_up()).map(|node| node.np).sum();
    match only {
        Some('r') => running(out, &snapshot, &jobs.active, up),
        Some('i') => idle(out, &snapshot, &jobs.idle, up),
        Some(_) => blocked(out, &snapshot, &jobs.blocked),
        None => all(out, &snapshot, &jobs, up),
    }?;
    Ok(0)
}

fn section(
    out: &mut dyn Write,
    snapshot: &Snapshot,
    title: &str,
    (span, time): (&str, &str),
    entries: &[Entry],
) -> io::Result<()> {
    writeln!(out, "{title}\nJOBNAME            USERNAME      STATE  PROC {span:>11} {time:>20}\n")?;
    for entry in entries {
        let user = &*entry.job().owner.user;
        let state = entry.maui_state(snapshot.why(entry));
        let span = duration(entry.remaining(snapshot.site.now).or(entry.limit()));
        let time = date(entry.started().unwrap_or(entry.job().submitted));
        writeln!(out, "{:<18} {user:>8} {state:>10} {:>5} {span:>11}  {time}", entry.id, entry.slots())?;
    }
    writeln!(out)
}

fn all(out: &mut dyn Write, snapshot: &Snapshot, jobs: &Jobs, up: u32) -> io::Result<()> {
    let active = jobs.active.len();
    let idle = jobs.idle.len();
    let blocked = jobs.blocked.len();
    section(out, snapshot, "ACTIVE JOBS--------------------", ("REMAINING", "STARTTIME"), &jobs.active)?;
    let busy: u32 = jobs.active.iter().map(Entry::slots).sum();
    writeln!(
        out,
        "{active:>6} Active Job{}{busy:>8} of {up:>4} Processors Active ({:.2}%)",
        plural(active),
        percent(busy, up)
    )?;
    let nodes = snapshot.nodes();
    if nodes.iter().any(|node| node.np != 1) {
        let [used, up] =
            [nodes.iter().filter(|it| !it.node_tasks.is_empty()).count(), nodes.iter().filter(|it| it.is_up()).count()];
        writeln!(out, "{used:>26} of {up:>4} Nodes Active      ({:.2}%)", percent(used as f64, up as f64))?;
    }
    section(out, snapshot, "\nIDLE JOBS----------------------", ("WCLIMIT", "QUEUETIME"), &jobs.idle)?;
    writeln!(out, "{idle} Idle Job{}", plural(idle))?;
    section(out, snapshot, "\nBLOCKED JOBS----------------", ("WCLIMIT", "QUEUETIME"), &jobs.blocked)?;
    let total = active + idle + blocked;
    writeln!(out, "Total Jobs: {total}   Active Jobs: {active}   Idle Jobs: {idle}   Blocked Jobs: {blocked}")
}

fn running(out: &mut dyn Write, snapshot: &Snapshot, entries: &[Entry], up: u32) -> io::Result<()> {
    let now = snapshot.site.now;
    writeln!(
        out,
        "           JobName  S Par  Effic  XFactor  Q      User    Group    MHost Procs   Remaining            StartTime\n"
    )?;
    for (entry, run) in entries.iter().filter_map(|entry| Some((entry, entry.run?))) {
        let owner = &entry.job().owner;
        let host = &*run.allocation.master().host;
        let slots = entry.slots();
        let cpu_seconds = entry.usage().unwrap_or_default().cpu_us as f64 / 1e6;
        let efficiency = percent(cpu_seconds, (now - run.started).seconds_f64() * f64::from(slots));
        write!(
            out,
            "{:>18}  {} DEF {efficiency:>6.2} {:>8.1} DE ",
            entry.id,
            entry.state.letter(),
            entry.expansion_factor(now)
        )?;
        let remaining = duration(entry.remaining(now));
        writeln!(
            out,
            "{:>9} {:>8} {host:>8} {slots:>5} {remaining:>11}  {}",
            &*owner.user,
            &*owner.group,
            date(run.started)
        )?;
    }
    let busy: u32 = entries.iter().map(Entry::slots).sum();
    writeln!(out, "\n{:>3} Jobs{busy:>8} of {up:>5} Processors Active ({:.2}%)", entries.len(), percent(busy, up))
}

fn idle(out: &mut dyn Write, snapshot: &Snapshot, entries: &[Entry], up: u32) -> io::Result<()> {
    writeln!(
        out,
        "           JobName    Priority  XFactor  Q      User    Group  Procs     WCLimit     Class      SystemQueueTime\n"
    )?;
    for entry in entries {
        let owner = &entry.job().owner;
        let mark = if snapshot.reserved_from(entry).is_some() { '*' } else { ' ' };
        write!(
            out,
            "{:>18}{mark}{:>11} {:>8.1} DE ",
            entry.id,
            entry.priority(),
            entry.expansion_factor(snapshot.site.now)
        )?;
        let limit = duration(entry.limit());
        let queued = date(entry.job().submitted);
        writeln!(
            out,
            "{:>9} {:>8} {:>6} {limit:>11} {:>9} {queued:>20}",
            &*owner.user,
            &*owner.group,
            entry.slots(),
            &*entry.queue
        )?;
    }
    let hours = |entry: &Entry| f64::from(entry.slots()) * entry.limit().unwrap_or_default().seconds_f64() / 3600.0;
    let backlog = entries.iter().map(hours).fold(0.0, |sum, hours| sum + hours);
    writeln!(
        out,
        "\nJobs: {}  Total Backlog:  {backlog:.2} ProcHours  ({:.2} Hours)",
        entries.len(),
        backlog / f64::from(up.max(1))
    )
}

fn blocked(out: &mut dyn Write, snapshot: &Snapshot, entries: &[Entry]) -> io::Result<()> {
    writeln!(out, "{:>18} {:>9} Reason\n", "JobName", "User")?;
    for entry in entries.iter() {
        let why = snapshot.why(entry).and_then(|why| reasons::waiting(entry.words(), why).into_iter().next());
        writeln!(out, "{:>18} {:>9} {}", entry.id, &*entry.job().owner.user, why.unwrap_or_default())?;
    }
    Ok(())
}
