//! `showbf`: what could start now, and for how long.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use model::job::{Demand, Measure};
use model::reason::Opening;
use model::{Span, Timestamp};

use super::notation::{date, duration, megabytes, plural};
use crate::arguments::Syntax;
use crate::server::Server;
use crate::{nodes, units};

const SYNTAX: Syntax = Syntax::plain(
    "Aa:c:d:f:g:m:M:n:p:q:r:Su:",
    "showbf [-S] [-u user] [-g group] [-c class] [-f feature] [-d duration] [-n nodes] [-r procs] [-m MB] [-M MB]",
);

fn slots_until(opening: &Opening, time: Option<Timestamp>) -> u32 {
    if opening.until.is_none_or(|until| time.is_some_and(|time| time <= until)) {
        opening.slots
    } else {
        opening.lasting
    }
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read(arguments)?;
    line.refuse("aq", &SYNTAX)?;
    super::setres::check_partition(&line, &SYNTAX)?;
    let mut server = Server::connect()?;
    let mut owner = server.client.ping()?.caller.owner;
    owner.user = line.value('u').map_or(owner.user, Into::into);
    owner.group = line.value('g').map_or(owner.group, Into::into);
    let mut demand = Demand { hard_queues: Vec::from_iter(line.value('c').map(Into::into)), ..Demand::default() };
    demand.properties.extend(line.value('f').iter().flat_map(|list| list.split([':', ','])).map(Into::into));
    line.number::<u32>('M', &SYNTAX)?
        .into_iter()
        .for_each(|mb| demand.set_measure(Measure::SlotMemory, u64::from(mb) << 20));
    line.number::<u32>('m', &SYNTAX)?.into_iter().for_each(|mb| demand.request("mem_total", format_args!("{mb}M")));
    let seconds =
        line.value('d').map(|text| units::time(&text)).transpose().map_err(|problem| SYNTAX.mistake(problem))?;
    let (least_hosts, least_slots) = (line.number('n', &SYNTAX)?.unwrap_or(1), line.number('r', &SYNTAX)?.unwrap_or(1));

    let openings = server.client.openings(owner.clone(), demand)?;
    let (site, status) = server.survey(nodes::query())?;
    let soonest = site.now + Span::from_seconds(seconds.unwrap_or(0) as i64);
    if line.has('S') {
        writeln!(out, "            HostName Procs Memory    Disk    Swap   Time Available")?;
        writeln!(out, "          ---------- ----- ------ ------- -------   --------------\n")?;
        for (node, opening) in site
            .nodes(&status)
            .iter()
            .filter_map(|node| Some((node, openings.iter().find(|it| it.host == node.name())?)))
        {
            let [memory, swap] = ["mem_free", "virtual_free"].map(|name| megabytes(node.figure(name).to_u64()));
            let time = duration(opening.until.map(|until| until - site.now));
            writeln!(out, "{:>20} {:>5} {memory:>6} {:>7} {swap:>7}   {time:>14}", node.name(), opening.slots, 1)?;
        }
        return Ok(0);
    }
    writeln!(
        out,
        "backfill window (user: '{}' group: '{}' partition: ALL) {}\n",
        owner.user,
        owner.group,
        date(site.now)
    )?;
    let ends: BTreeSet<Timestamp> =
        openings.iter().filter_map(|opening| opening.until).filter(|&until| until >= soonest).collect();
    let mut is_empty = true;
    for end in ends.into_iter().map(Some).chain([None]) {
        let counts: Vec<u32> =
            openings.iter().map(|opening| slots_until(opening, end)).filter(|&slots| slots > 0).collect();
        let slots: u32 = counts.iter().sum();
        if counts.len() >= least_hosts.max(1) && slots >= least_slots {
            let time = end.map_or("with no timelimit".into(), |end| format!("for   {:>11}", duration(end - site.now)));
            writeln!(out, "{slots:>3} proc{} available {time}", plural(slots as usize).to_string().trim())?;
            is_empty = false;
        }
    }
    Ok(writeln!(out, "{}", if is_empty { "no procs available\n" } else { "" }).map(|()| 0)?)
}
