//! Why a job does not run, in Maui's words: for the cluster as a whole, and node by node.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Result;
use client::reasons;
use model::Timestamp;
use model::job::{Condition, Demand, Owner, Shape};
use model::reason::{Blocker, Obstacle, Origin, Shortage, Shortfall, Waiting};

use super::floor::is_over_policy;
use super::notation::{bracketed, duration};
use crate::jobs::Entry;
use crate::nodes::Node;
use crate::server::Server;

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
    nodes.iter().map(Node::idle).sum()
}

pub fn verdict(out: &mut dyn Write, entry: &Entry, why: &Waiting, nodes: &[Node], now: Timestamp) -> io::Result<()> {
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
        Some(Obstacle::TooFewPlaces { slots, found, .. }) => slots * found,
        Some(Obstacle::TooFewSlots { offered, .. }) => offered,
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
        Consumable(Shortage { set_by: Origin::Quota { .. }, .. }) | UserBarred { .. } | ProjectBarred { .. } => {
            "Policy"
        }
        Consumable(Shortage { complex, .. }) | Mismatch { complex, .. } | NotOffered { complex, .. } => {
            match complex.as_str() {
                "slots" => "CPU",
                "m_mem_free" | "mem_free" => "Memory",
                "h_vmem" | "virtual_free" => "Swap",
                "hostname" => "HostList",
                "h_rt" | "h_cpu" => "Class",
                _ => "Features",
            }
        }
        LacksProperty { .. } | Forced { .. } => "Features",
        Unavailable(_) | LoadAlarm(_) => "State",
        Reserved { .. } | CalendarCloses { .. } | OutsideReservation { .. } => "ReserveTime",
        NotRequested | Intake(_) | LacksPe { .. } | LacksCheckpoint { .. } | WrongQueueType { .. } => "Class",
        _ => "CPU",
    }
}

/// Asks the scheduler about one processor of the job on each node alone.
pub fn availability<'a>(
    out: &mut dyn Write,
    server: &mut Server,
    entry: &Entry,
    nodes: impl Iterator<Item = &'a Node<'a>>,
) -> Result<()> {
    let asked = entry.demand();
    let parts = if let Shape::Hosts(parts) = &asked.shape { parts.first() } else { None };
    let mut one =
        Demand { hard: asked.requests().into_owned(), shape: Default::default(), totals: Vec::new(), ..asked.clone() };
    one.properties.extend(parts.iter().flat_map(|part| part.properties.clone()));
    parts.iter().flat_map(|part| &part.requests).for_each(|request| one.request(&request.name, &request.value));
    one.request("slots", 1);
    let openings = server.client.openings(Owner::clone(&entry.job().owner), one.clone())?;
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
            None if node.idle() == 0 => "State",
            None if one.queue().is_some_and(|queue| node.classes().all(|(class, ..)| class != queue)) => "Class",
            None => "Policy",
        };
        writeln!(out, "{:<24} rejected : {reason}", node.name())?;
    }
    Ok(())
}
