//! `setres`: keeping jobs off whole nodes for a time, except those of some users, groups or classes.

use std::ffi::OsString;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use frontend::clock;
use frontend::flag::{Flag, Operand};
use frontend::reasons::count;
use jiff::civil::DateTime;
use model::reservation::{Fence, Reservation, ReservationSpec};
use model::{Name, Span, Timestamp};

use super::places::{check_partition, matching};
use super::{error, reservation_id};
use crate::arguments::{Operands, Syntax};
use crate::fault::FAILURE_STATUS;
use crate::ids::digits;
use crate::nodes::{self, Node};
use crate::server::Server;
use crate::units;

pub const SYNTAX: Syntax = Syntax {
    usage: "setres [-s start] [-e end | -d duration] [-u users] [-g groups] [-c classes] [-n name] [-f features]
       ALL | node-expression | TASKS==count",
    flags: &[
        Flag::new("-c", &[Operand::Name], "classes", "let in the jobs of these queues"),
        Flag::value("-d", "duration", "how long it lasts, as [[[DD:]HH:]MM:]SS"),
        Flag::value("-e", "end", "when it ends, written as for -s; by default never"),
        Flag::new("-f", &[Operand::Name], "features", "only nodes that have all of these"),
        Flag::new("-g", &[Operand::Name], "groups", "let in the jobs of these groups"),
        Flag::value("-n", "name", "what its id begins with"),
        Flag::value("-p", "partition", "ALL or DEFAULT, since there is only one"),
        Flag::value("-s", "start", "when it begins: [HH[:MM[:SS]]][_MO[/DD[/YY]]], or +duration from now"),
        Flag::new("-u", &[Operand::Name], "users", "let in the jobs of these users"),
    ],
    refused: "aAqrx",
    operands: Operands::OneOrMore,
    status: FAILURE_STATUS,
};
/// How long one with no end lasts.
const ENDLESS: Span = Span::from_seconds(100 * 365 * 86_400);

/// `[HH[:MM[:SS]]][_MO[/DD[/YY]]]`, or `+[[[DD:]HH:]MM:]SS` from now.
fn time(text: &str, now: Timestamp) -> Result<Timestamp, String> {
    if let Some(length) = text.strip_prefix('+') {
        return units::time(length).map(|seconds| now + Span::from_seconds(seconds as i64));
    }
    let read = || {
        let today = clock::local(now);
        let (clock, day) = text.split_once('_').unwrap_or((text, ""));
        let fields = |text: &str, separator| -> Option<Vec<i16>> {
            if text.is_empty() {
                return Some(Vec::new());
            }
            text.split(separator).map(digits).collect::<Option<Vec<_>>>().filter(|it| it.len() <= 3)
        };
        let clock = fields(clock, ':')?;
        let day = fields(day, '/')?;
        let small =
            |fields: &[i16], at: usize, usual: i8| fields.get(at).map_or(Some(usual), |&value| value.try_into().ok());
        let year = day.get(2).map_or(today.year(), |&year| if year < 100 { 2000 + year } else { year });
        let hour = small(&clock, 0, 0)?;
        let minute = small(&clock, 1, 0)?;
        let second = small(&clock, 2, 0)?;
        units::instant(
            DateTime::new(year, small(&day, 0, today.month())?, small(&day, 1, today.day())?, hour, minute, second, 0)
                .ok()?,
        )
    };
    read().ok_or_else(|| format!("'{text}' is not [HH[:MM[:SS]]][_MO[/DD[/YY]]] or +[[[DD:]HH:]MM:]SS"))
}

/// The minute that has begun counts as now.
fn start(text: &str, now: Timestamp) -> Result<Timestamp, String> {
    let start = time(text, now)?;
    if now - start > Span::from_seconds(60) {
        return Err(format!("the start '{text}' is {}, which is past; write its day and year", units::ctime(start)));
    }
    Ok(start.max(now))
}

/// `[[[DD:]HH:]MM:]SS` or `INFINITY`.
fn length(text: &str) -> Result<Span, String> {
    if text == "INFINITY" { Ok(ENDLESS) } else { units::time(text).map(|seconds| Span::from_seconds(seconds as i64)) }
}

fn is_free(node: &Node, time: Range<Timestamp>, reservations: &[Arc<Reservation>]) -> bool {
    let overlaps = |other: &&Arc<Reservation>| other.spec.start < time.end && time.start < other.spec.end;
    node.is_up()
        && reservations.iter().filter(overlaps).all(|other| other.allocation.slots_on(node.name()) == 0)
        && node.node_tasks.iter().all(|node_task| node_task.run.started + node_task.run.expected <= time.start)
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read(arguments)?;
    line.choice("ed")?;
    check_partition(&line)?;
    let mut server = Server::connect()?;
    let (site, status) = server.survey(nodes::query())?;
    let list =
        |flag| line.value(flag).iter().flat_map(|list| list.split([':', ','])).map(Name::from).collect::<Vec<_>>();
    let start = line.parsed('s', |text| start(text, site.now))?.unwrap_or(site.now);
    let length = line.parsed('d', length)?.unwrap_or(ENDLESS);
    let end = line.parsed('e', |text| time(text, site.now))?.unwrap_or(start + length);

    let existing = server.client.reservations()?;
    let features = list('f');
    let mut all = site.nodes(&status);
    all.retain(|node| features.iter().all(|feature| node.labels.properties.contains(feature)));
    let expression = line.names().join(",");
    let chosen = match ["TASKS==", "TASKS>="].iter().find_map(|form| expression.strip_prefix(form)) {
        None => matching(&all, &expression),
        Some(wanted) => {
            let wanted = digits::<usize>(wanted).ok_or_else(|| line.mistake("TASKS needs a count"))?;
            let most = if expression.contains('>') { usize::MAX } else { wanted };
            let free: Vec<_> = all.iter().filter(|node| is_free(node, start..end, &existing)).take(most).collect();
            if free.len() < wanted {
                Err(format!("only {} of {wanted} nodes are free then", free.len()))
            } else {
                Ok(free)
            }
        }
    };
    let hosts = match chosen {
        Ok(nodes) => nodes.iter().map(|node| node.name().into()).collect(),
        Err(problem) => return Ok(error(format_args!("cannot create reservation: {problem}"))),
    };
    let fence = Fence { hosts, users: list('u'), groups: list('g'), queues: list('c') };
    // A user from a directory has a name such as dave@ad.example.org, and no reservation's may hold that.
    let first_admitted = fence.users.iter().chain(&fence.groups).chain(&fence.queues).next();
    let base = line.value('n').or_else(|| Some(first_admitted?.replace(['@', '\\', '/', '*', '?'], "_")));
    let mut names = (0..).map(|number| format!("{}.{number}", base.as_deref().unwrap_or("SYSTEM")));
    let name = names.find(|name| existing.iter().all(|other| reservation_id(other) != *name)).map(Name::from);
    let spec = ReservationSpec { name, start, end, fence: Some(fence), ..ReservationSpec::default() };
    let made = match server.client.reserve(spec, false) {
        Ok(made) => made,
        Err(problem) => return Ok(error(format_args!("cannot create reservation: {problem}"))),
    };
    let hosts = made.allocation.hosts();
    let nodes = count(hosts.len() as u64, "node");
    let tasks = count(hosts.len() as u64, "task");
    writeln!(out, "reservation created\n\n\nreservation '{}' created on {nodes} ({tasks})", reservation_id(&made))?;
    for host in hosts.iter() {
        writeln!(out, "{host}:1")?;
    }
    Ok(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_that_is_past_is_refused() {
        let now = units::instant(jiff::civil::datetime(2024, 6, 4, 10, 0, 30, 0)).unwrap();
        assert_eq!([start("10:00", now), start("10:01", now)], [Ok(now), Ok(now + Span::from_seconds(30))]);
        for text in ["08:00", "12:00_01/05", "_06/05/23"] {
            assert!(start(text, now).is_err_and(|why| why.contains("which is past")), "{text}");
        }
    }
}
