//! `setres`: keeping jobs off whole nodes for a time, except those of some users, groups or classes.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use client::clock;
use client::reasons::count;
use jiff::civil::DateTime;
use model::reservation::{Fence, ReservationSpec};
use model::{Name, Span, Timestamp};
use regex_lite::Regex;

use super::{error, reservation_id};
use crate::arguments::{Arguments, Syntax};
use crate::fault::Fault;
use crate::ids::digits;
use crate::nodes::{self, Node};
use crate::server::Server;
use crate::units;

const SYNTAX: Syntax = Syntax::plain(
    "a:A:c:d:e:f:g:n:p:q:r:s:u:x:",
    "setres [-s start] [-e end | -d duration] [-u users] [-g groups] [-c classes] [-n name] [-f features]
       ALL | node-expression | TASKS==count",
);
/// How long one with no end lasts.
const ENDLESS: Span = Span::from_seconds(100 * 365 * 86_400);

pub fn check_partition(line: &Arguments, syntax: &Syntax) -> Result<(), Fault> {
    let other = line.value('p').filter(|name| !["ALL", "DEFAULT"].contains(&name.as_str()));
    other.map_or(Ok(()), |name| Err(syntax.mistake(format_args!("there is no partition {name}, only DEFAULT"))))
}

/// `ALL`, or a regular expression that matches any part of a name.
pub fn matching<'a, 'b>(nodes: &'a [Node<'b>], expression: &str) -> Result<Vec<&'a Node<'b>>, String> {
    // An empty alternative would match every node.
    let parts: Vec<_> = expression.split([',', ' ']).filter(|part| !part.is_empty()).collect();
    if parts.is_empty() {
        return Err(format!("'{expression}' names no node"));
    }
    let pattern = if expression == "ALL" { String::new() } else { parts.join("|") };
    let pattern = Regex::new(&pattern).map_err(|error| format!("'{expression}' is no regular expression: {error}"))?;
    let found: Vec<_> = nodes.iter().filter(|node| pattern.is_match(node.name())).collect();
    if found.is_empty() { Err(format!("no node matches '{expression}'")) } else { Ok(found) }
}

/// `[HH[:MM[:SS]]][_MO[/DD[/YY]]]`, or `+[[[DD:]HH:]MM:]SS` from now.
fn time(text: &str, now: Timestamp) -> Result<Timestamp, String> {
    if let Some(length) = text.strip_prefix('+') {
        return units::time(length).map(|seconds| now + Span::from_seconds(seconds as i64));
    }
    let read = || {
        let (today, (clock, day)) = (clock::local(now), text.split_once('_').unwrap_or((text, "")));
        let fields = |text: &str, separator| -> Option<Vec<i16>> {
            text.split(separator)
                .filter(|_| !text.is_empty())
                .map(digits)
                .collect::<Option<Vec<_>>>()
                .filter(|it| it.len() <= 3)
        };
        let (clock, day) = (fields(clock, ':')?, fields(day, '/')?);
        let small =
            |fields: &[i16], at: usize, usual: i8| fields.get(at).map_or(Some(usual), |&value| value.try_into().ok());
        let year = day.get(2).map_or(today.year(), |&year| if year < 100 { 2000 + year } else { year });
        let (hour, minute, second) = (small(&clock, 0, 0)?, small(&clock, 1, 0)?, small(&clock, 2, 0)?);
        units::instant(
            DateTime::new(year, small(&day, 0, today.month())?, small(&day, 1, today.day())?, hour, minute, second, 0)
                .ok()?,
        )
    };
    read().ok_or_else(|| format!("'{text}' is not [HH[:MM[:SS]]][_MO[/DD[/YY]]] or +[[[DD:]HH:]MM:]SS"))
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read_with_operands(arguments)?;
    line.refuse("aAqrx", &SYNTAX)?;
    check_partition(&line, &SYNTAX)?;
    let mut server = Server::connect()?;
    let (site, status) = server.survey(nodes::query())?;
    let list =
        |flag| line.value(flag).iter().flat_map(|list| list.split([':', ','])).map(Name::from).collect::<Vec<_>>();
    let given = |flag| {
        line.value(flag).map(|text| time(&text, site.now)).transpose().map_err(|problem| SYNTAX.mistake(problem))
    };
    let start = given('s')?.unwrap_or(site.now).max(site.now);
    let length = line
        .value('d')
        .filter(|text| text != "INFINITY")
        .map(|text| units::time(&text))
        .transpose()
        .map_err(|it| SYNTAX.mistake(it))?;
    let end = given('e')?.unwrap_or(start + length.map_or(ENDLESS, |seconds| Span::from_seconds(seconds as i64)));

    let (mut all, expression, existing) = (site.nodes(&status), line.names().join(","), server.client.reservations()?);
    all.retain(|node| list('f').iter().all(|feature| node.labels.properties.contains(feature)));
    let chosen = match ["TASKS==", "TASKS>="].iter().find_map(|form| expression.strip_prefix(form)) {
        None => matching(&all, &expression),
        Some(wanted) => {
            let is_booked = |node: &Node| {
                existing
                    .iter()
                    .any(|it| it.spec.start < end && start < it.spec.end && it.allocation.slots_on(node.name()) > 0)
            };
            let is_free = |node: &&Node| {
                node.is_up()
                    && !is_booked(node)
                    && node.tenants.iter().all(|it| it.run.started + it.run.expected <= start)
            };
            let (free, wanted) = (
                all.iter().filter(is_free),
                digits::<usize>(wanted).ok_or_else(|| SYNTAX.mistake("TASKS needs a count"))?,
            );
            let free: Vec<_> = free.take(if expression.contains('>') { usize::MAX } else { wanted }).collect();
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
    let base = line
        .value('n')
        .or_else(|| [&fence.users, &fence.groups, &fence.queues].into_iter().flatten().next().map(Name::to_string));
    let mut names = (0..).map(|number| format!("{}.{number}", base.as_deref().unwrap_or("SYSTEM")));
    let name = names.find(|name| existing.iter().all(|other| reservation_id(other) != *name)).map(Name::from);
    let spec = ReservationSpec { name, start, end, fence: Some(fence), ..ReservationSpec::default() };
    let made = match server.client.reserve(spec, false) {
        Ok(made) => made,
        Err(problem) => return Ok(error(format_args!("cannot create reservation: {problem}"))),
    };
    let hosts = made.allocation.hosts();
    let (nodes, tasks) = (count(hosts.len() as u64, "node"), count(hosts.len() as u64, "task"));
    writeln!(out, "reservation created\n\n\nreservation '{}' created on {nodes} ({tasks})", reservation_id(&made))?;
    Ok(hosts.iter().try_for_each(|host| writeln!(out, "{host}:1")).map(|()| 0)?)
}
