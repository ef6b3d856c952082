//! `checkjob`: Maui's verdict, and under it the scheduler's reasons in full.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Result;
use client::reasons;
use model::job::{Condition, Demand};
use model::reason::{Blocker, Origin, Shortfall, Waiting};
use model::{Span, TaskRange, Timestamp};

use super::floor::is_over_policy;
use super::notation::{NONE, bracketed, date, duration, megabytes};
use super::{error, locate};
use crate::arguments::Syntax;
use crate::jobs::{Entry, State};
use crate::nodes::{self, Node};
use crate::server::Server;

const SYNTAX: Syntax = Syntax::plain("Al:n:r:v", "checkjob [-v] [-n node] job");

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read_with_operands(arguments)?;
    line.refuse("Alr", &SYNTAX)?;
    let (mut server, name) = (Server::connect()?, &line.names()[0]);
    let Some((id, detail)) = locate(&mut server, name)? else { return Ok(1) };
    let (site, status) = server.survey(nodes::query())?;
    let member = id.member().map(|task| site.members(&detail.view, &[], Some(TaskRange::single(task))).pop());
    let Some(entry) = member.unwrap_or_else(|| Some(site.entry(&detail.view, &[]))) else {
        return Ok(error(format_args!("cannot locate job '{name}'")));
    };
    let why = detail.waiting.as_deref().filter(|_| entry.run.is_none());
    describe(out, &entry, why, site.now)?;
    if let Some(why) = why {
        let nodes = site.nodes(&status);
        verdict(out, &entry, why, &nodes, site.now)?;
        if line.has_any("vn") {
            let only = line.value('n').map(|name| wire::cell::short_host_name(&name));
            let chosen = nodes.iter().filter(|node| only.as_ref().is_none_or(|only| only == node.name()));
            availability(out, &mut server, &entry, chosen)?;
        }
        writeln!(out)?;
        reasons::waiting(why).iter().try_for_each(|reason| writeln!(out, "NOTE:  {reason}"))?;
    }
    Ok(writeln!(out).map(|()| 0)?)
}

/// `(1:50:00 -> 1:01:50:00  Duration: 1:00:00:00)`
fn window(from: Span, length: Option<Span>) -> String {
    format!(
        "({} -> {}  Duration: {})",
        duration(from),
        duration(length.map(|it| Span(from.0.saturating_add(it.0)))),
        duration(length)
    )
}

fn describe(out: &mut dyn Write, entry: &Entry, why: Option<&Waiting>, now: Timestamp) -> io::Result<()> {
    let (job, slots) = (entry.job(), entry.slots());
    let state = entry.maui_state(why).replace("Deferred", "Idle  EState: Deferred");
    writeln!(out, "\n\nchecking job {}\n\nState: {state}", entry.id)?;
    let account = job.spec.account.as_ref().map(|account| format!("  account:{account}")).unwrap_or_default();
    writeln!(
        out,
        "Creds:  user:{}  group:{}{account}  class:{}  qos:DEFAULT",
        job.owner.user, job.owner.group, entry.queue
    )?;
    writeln!(out, "WallTime: {} of {}", duration(entry.elapsed(now).unwrap_or_default()), duration(entry.limit()))?;
    let (queued, is_eligible) = (entry.queued_for(now), !matches!(entry.state, State::Held | State::Waiting));
    let eligible = duration(if is_eligible { queued } else { Span::ZERO });
    writeln!(
        out,
        "SubmitTime: {}\n  (Time Queued  Total: {}  Eligible: {eligible})\n",
        date(job.submitted),
        duration(queued)
    )?;
    entry.started().map_or(Ok(()), |time| writeln!(out, "StartTime: {}", date(time)))?;
    writeln!(
        out,
        "Total Tasks: {slots}\n\nReq[0]  TaskCount: {slots}  Partition: {}",
        if entry.run.is_some() { "DEFAULT" } else { "ALL" }
    )?;
    writeln!(
        out,
        "Network: {NONE}  Memory >= 0  Disk >= 0  Swap >= 0\nOpsys: {NONE}  Arch: {NONE}  Features: {}",
        entry.features()
    )?;
    if let memory @ 1.. = megabytes(entry.memory_per_slot()) {
        writeln!(out, "Dedicated Resources Per Task: PROCS: 1  MEM: {memory}M")?;
    }
    if let Some(allocation) = entry.allocation() {
        writeln!(
            out,
            "Allocated Nodes:\n{}",
            bracketed(allocation.parts.iter().map(|part| format!("{}:{}", part.instance.host, part.slots)))
        )?;
    }
    let starts =
        entry.run.map(|run| run.attempt.number + 1).or(job.retries.get(&entry.task()).map(|retry| retry.attempt));
    writeln!(
        out,
        "\n\nIWD: {NONE}  Executable:  {NONE}\nBypass: 0  StartCount: {}\nPartitionMask: [ALL]",
        starts.unwrap_or(0)
    )?;
    if job.spec.rerun == Some(true) {
        writeln!(out, "Flags:       RESTARTABLE")?;
    }
    writeln!(out)?;
    if let Some(from) = entry.started().or(why.filter(|why| why.reserved).and_then(|why| why.forecast)) {
        writeln!(out, "Reservation '{}' {}", entry.id, window(from - now, entry.limit()))?;
    }
    if let Some(why) = why.filter(|why| !why.fit.possible) {
        writeln!(
            out,
            "job is deferred.  Reason:  NoResources  ({})\nHolds:    Defer  (hold reason:  NoResources)",
            reasons::deciding(&why.fit)
        )?;
    }
    writeln!(out, "PE:  {:.2}  StartPriority:  {}", f64::from(slots), entry.priority())
}

/// What follows "job cannot run".
pub fn blocked(blocker: &Blocker, now: Timestamp) -> String {
    match blocker {
        Blocker::Held { .. } | Blocker::Error { .. } => "job has hold in place".into(),
        Blocker::Predecessor { job, condition, .. } => {
            let awaited = match condition {
                Condition::Started => "jobstart",
                Condition::Succeeded => "jobsuccessfulcomplete",
                Condition::Failed => "jobfailedcomplete",
                Condition::Ended | Condition::TaskEnded => "jobcomplete",
            };
            format!("dependency {job} {awaited} not met")
        }
        Blocker::StartTime(time) => format!("start date not reached for {}", duration(*time - now)),
        Blocker::UnnamedPredecessors(_) | Blocker::RunningTasks { .. } => reasons::blocker(blocker),
    }
}

pub fn idle_processors(nodes: &[Node]) -> u32 {
    nodes.iter().filter(|node| !node.is_down() && !node.is_offline()).map(Node::free).sum()
}

fn verdict(out: &mut dyn Write, entry: &Entry, why: &Waiting, nodes: &[Node], now: Timestamp) -> io::Result<()> {
    let (idle, wanted) = (idle_processors(nodes), entry.slots());
    let cannot = "job cannot run in partition DEFAULT";
    if let Some(blocker) = why.blockers.first() {
        return writeln!(out, "job cannot run  ({})", blocked(blocker, now));
    } else if why.fit.allocation.is_some() {
        return writeln!(out, "job can run in partition DEFAULT ({idle} procs available.  {wanted} procs required)");
    } else if is_over_policy(&why.fit) {
        return writeln!(out, "{cannot}.  (job {} violates a policy: {})", entry.id, reasons::deciding(&why.fit));
    } else if idle < wanted {
        return writeln!(out, "{cannot} (insufficient idle procs available: {idle} < {wanted})");
    }
    let found = match why.fit.obstacle {
        Some(model::reason::Obstacle::TooFewPlaces { slots, found, .. }) => slots * found,
        Some(model::reason::Obstacle::TooFewSlots { offered, .. }) => offered,
        _ => 0,
    };
    writeln!(out, "{cannot} (idle procs do not meet requirements : {found} of {wanted} procs found)")?;
    let mut rejections: BTreeMap<_, u32> = BTreeMap::new();
    why.fit.funnel.iter().for_each(|stage| *rejections.entry(rejection(&stage.shortfall)).or_default() += stage.hosts);
    let rejections = bracketed(rejections.into_iter().map(|(reason, hosts)| format!("{reason:<13}: {hosts:>4}")));
    writeln!(out, "idle procs: {idle:>3}  feasible procs: {found:>3}\n\nRejection Reasons: {rejections}")
}

fn rejection(shortfall: &Shortfall) -> &'static str {
    use Shortfall::*;
    match shortfall {
        Consumable { set_by: Origin::Quota { .. }, .. } | UserBarred { .. } | ProjectBarred { .. } => "Policy",
        Consumable { complex, .. } | Mismatch { complex, .. } | NotOffered { complex, .. } => match complex.as_str() {
            "slots" => "CPU",
            "m_mem_free" | "mem_free" => "Memory",
            "h_vmem" | "virtual_free" => "Swap",
            "hostname" => "HostList",
            "h_rt" | "h_cpu" => "Class",
            _ => "Features",
        },
        LacksProperty { .. } | Forced { .. } => "Features",
        Unavailable(_) | LoadAlarm(_) => "State",
        Reserved { .. } | CalendarCloses { .. } | OutsideReservation { .. } => "ReserveTime",
        NotRequested | Intake(_) | LacksPe { .. } | LacksCheckpoint { .. } | WrongQueueType { .. } => "Class",
        _ => "CPU",
    }
}

/// Asks the scheduler about one processor of the job on each node alone.
fn availability<'a>(
    out: &mut dyn Write,
    server: &mut Server,
    entry: &Entry,
    nodes: impl Iterator<Item = &'a Node<'a>>,
) -> Result<()> {
    let asked = entry.demand();
    let parts = if let model::job::Shape::Hosts(parts) = &asked.shape { parts.first() } else { None };
    let mut one =
        Demand { hard: asked.requests().into_owned(), shape: Default::default(), totals: Vec::new(), ..asked.clone() };
    one.properties.extend(parts.iter().flat_map(|part| part.properties.clone()));
    parts.iter().flat_map(|part| &part.requests).for_each(|request| one.request(&request.name, &request.value));
    one.request("slots", 1);
    let openings = server.client.openings(model::job::Owner::clone(&entry.job().owner), one.clone())?;
    writeln!(out, "\nDetailed Node Availability Information:\n")?;
    for node in nodes {
        let lasts = |until: Option<Timestamp>| {
            until.is_none_or(|until| entry.limit().is_some_and(|it| client::clock::now() + it <= until))
        };
        let opening = openings.iter().find(|opening| opening.host == node.name());
        let is_lacking = |property| !node.labels.properties.contains(property) && *property != node.name();
        let reason = match opening.map(|opening| if lasts(opening.until) { opening.slots } else { opening.lasting }) {
            Some(slots @ 1..) => {
                writeln!(out, "{:<24} accepted : {slots} tasks supported", node.name())?;
                continue;
            }
            Some(0) => "ReserveTime",
            None if one.properties.iter().any(is_lacking) => "Features",
            None if node.is_down() || node.is_offline() || node.free() == 0 => "State",
            None if one.queue().is_some_and(|queue| node.classes().all(|(class, ..)| class != queue)) => "Class",
            None => "Policy",
        };
        writeln!(out, "{:<24} rejected : {reason}", node.name())?;
    }
    Ok(())
}
