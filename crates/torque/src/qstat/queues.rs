//! `qstat -q`, `-Q` and `-B`: queues and the server, with their counts of jobs.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Result;
use model::Name;
use model::api::{Status, StatusQuery};
use model::config::{Config, WHOLE_CLUSTER};

use crate::arguments::Arguments;
use crate::attributes::Attributes;
use crate::fault::{Code, report};
use crate::jobs::State;
use crate::qmgr::{self, Values};
use crate::server::{Server, Site};

/// Execution and routing queues, sorted.
pub fn names(config: &Config) -> Vec<&Name> {
    let routing = config.intakes.values().filter(|intake| intake.routes).map(|intake| &intake.intake_name);
    config.queues.keys().chain(routing).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// Tasks by state, for each queue and for [`WHOLE_CLUSTER`].
pub struct Counts(BTreeMap<(Name, State), u64>);

impl Counts {
    pub fn survey(server: &mut Server) -> Result<(Site, Self)> {
        let (site, Status { jobs, .. }) =
            server.survey(StatusQuery { finished: true, kept: true, ..StatusQuery::default() })?;
        let mut counts = BTreeMap::new();
        for (queue, state, count) in jobs.iter().filter(|view| site.lists(&view.job)).flat_map(|view| site.tally(view))
        {
            let state = if state == State::Suspended { State::Running } else { state };
            [queue, WHOLE_CLUSTER.into()]
                .into_iter()
                .for_each(|place| *counts.entry((place, state)).or_default() += count);
        }
        Ok((site, Self(counts)))
    }

    /// Queued, running, held, waiting, in transit, exiting and complete.
    fn of(&self, queue: &str) -> [u64; 7] {
        let count = |state| self.0.get(&(queue.into(), state)).copied().unwrap_or(0);
        use State::*;
        [count(Queued), count(Running), count(Held), count(Waiting), 0, count(Exiting), count(Complete)]
    }

    /// The attributes of a queue or of the server, with those that say how it stands.
    pub fn attributes(&self, config: &Config, queue: &str, values: &Values) -> Attributes {
        let (mut all, counts @ [queued, running, held, waiting, transit, exiting, complete]) =
            (Attributes::default(), self.of(queue));
        let (first, rest): (Vec<_>, Vec<_>) =
            values.iter().partition(|(name, _)| ["queue_type", "scheduling"].contains(&name.as_str()));
        all.maybe("server_state", (queue == WHOLE_CLUSTER).then(|| server_state(config)));
        first.into_iter().for_each(|(name, value)| all.add(name, value));
        all.add("total_jobs", counts.iter().sum::<u64>());
        let states = format!("Transit:{transit} Queued:{queued} Held:{held} Waiting:{waiting} Running:{running}");
        all.add("state_count", format_args!("{states} Exiting:{exiting} Complete:{complete}"));
        rest.into_iter().for_each(|(name, value)| all.add(name, value));
        all
    }
}

fn server_state(config: &Config) -> &'static str {
    if config.intakes.get(WHOLE_CLUSTER).is_none_or(|intake| intake.started) { "Active" } else { "Idle" }
}

pub fn list(server: &mut Server, line: &Arguments, out: &mut dyn Write) -> Result<u8> {
    let (site, counts) = Counts::survey(server)?;
    let (config, wrap, operands) = (&site.config, !line.has('1'), line.names());
    if line.has('B') {
        operands.iter().try_for_each(|name| server.must_be(name))?;
        let values = qmgr::server_values(config, &site.server);
        if line.has('f') {
            writeln!(out, "Server: {}", site.server)?;
            counts.attributes(config, WHOLE_CLUSTER, &values).write_lines(out, "    ", wrap)?;
        } else {
            server_table(out, &site, &values, counts.of(WHOLE_CLUSTER))?;
        }
        return Ok(0);
    }
    let (known, mut status) = (names(config), 0);
    let mut wanted = if operands.is_empty() { known.clone() } else { Vec::new() };
    for operand in &operands {
        match server.queue_of(operand)?.map(|name| known.iter().find(|it| **it == name).ok_or(name)) {
            None => wanted.extend(&known),
            Some(Ok(queue)) => wanted.push(queue),
            Some(Err(name)) => status = report("qstat", Code::UNKNOWN_QUEUE.about(name)),
        }
    }
    wanted.retain(|queue| !line.has('e') || config.queues.contains_key(*queue));
    let queues: Vec<_> =
        wanted.into_iter().map(|queue| (queue, qmgr::queue_values(config, queue), counts.of(queue))).collect();
    match () {
        () if queues.is_empty() => {}
        () if line.has('q') => limits_table(out, &site, &queues)?,
        () if line.has('f') => queues.iter().try_for_each(|(queue, values, _)| {
            writeln!(out, "Queue: {queue}")?;
            counts.attributes(config, queue, values).write_lines(out, "    ", wrap)
        })?,
        () => states_table(out, &queues)?,
    }
    Ok(status)
}

type Queue<'a> = (&'a Name, Values, [u64; 7]);

fn limits_table(out: &mut dyn Write, site: &Site, queues: &[Queue]) -> io::Result<()> {
    writeln!(out, "\nserver: {}\n", site.server)?;
    writeln!(out, "Queue            Memory CPU Time Walltime Node  Run Que Lm  State")?;
    writeln!(out, "---------------- ------ -------- -------- ----  --- --- --  -----")?;
    let (mut all_running, mut all_queued) = (0, 0);
    for (name, values, [queued, running, held, waiting, ..]) in queues {
        let most = |resource: &str, unset| values.get(&format!("resources_max.{resource}")).unwrap_or(unset);
        let (memory, cpu, wall) = (most("mem", "--  "), most("cput", "--   "), most("walltime", "--   "));
        let (nodes, limit, queued) =
            (most("nodect", "-- "), values.get("max_running").unwrap_or("--"), queued + held + waiting);
        let (enabled, started) =
            (if values.is("enabled") { 'E' } else { 'D' }, if values.is("started") { 'R' } else { 'S' });
        write!(out, "{:<16.16} {memory:>6.6} {cpu:>8.8} {wall:>8.8} {nodes:>5.5} ", name.as_str())?;
        writeln!(out, "{running:>3} {queued:>3} {limit:>2.2}   {enabled} {started}")?;
        (all_running, all_queued) = (all_running + running, all_queued + queued);
    }
    writeln!(out, "{0:47}----- -----\n{0:47}{all_running:>5} {all_queued:>5}", "")
}

fn columns(counts: &[u64]) -> String {
    counts.iter().map(|count| format!(" {count:>5}")).collect()
}

fn states_table(out: &mut dyn Write, queues: &[Queue]) -> io::Result<()> {
    writeln!(out, "Queue              Max    Tot   Ena   Str   Que   Run   Hld   Wat   Trn   Ext T   Cpt")?;
    writeln!(out, "----------------   ---   ----    --    --   ---   ---   ---   ---   ---   --- -   ---")?;
    queues.iter().try_for_each(|(name, values, counts @ [unfinished @ .., complete])| {
        let [enabled, started] = ["enabled", "started"].map(|switch| if values.is(switch) { "yes" } else { "no" });
        let (most, total) = (values.get("max_running").unwrap_or("0"), counts.iter().sum::<u64>());
        let kind = values.get("queue_type").unwrap_or("E");
        writeln!(
            out,
            "{:<16} {most:>5} {total:>6} {enabled:>5} {started:>5}{} {kind:.1} {complete:>5}",
            name.as_str(),
            columns(unfinished)
        )
    })
}

fn server_table(out: &mut dyn Write, site: &Site, values: &Values, counts: [u64; 7]) -> io::Result<()> {
    writeln!(out, "Server             Max   Tot   Que   Run   Hld   Wat   Trn   Ext   Com Status    ")?;
    writeln!(out, "----------------   ---   ---   ---   ---   ---   ---   ---   ---   --- ----------")?;
    let (most, total) = (values.get("max_running").unwrap_or("0"), counts.iter().sum::<u64>());
    writeln!(
        out,
        "{:<16.16} {most:>5} {total:>5}{} {:<10}",
        &*site.server,
        columns(&counts),
        server_state(&site.config)
    )
}
