//! `qstat -q`, `-Q` and `-B`: queues and the server, with their counts of jobs.

use std::io::{self, Write};

use anyhow::Result;
use model::Name;
use model::config::WHOLE_CLUSTER;

use crate::arguments::Arguments;
use crate::counts::{Counts, Tasks, server_state};
use crate::fault::{Code, report};
use crate::qmgr::{self, Values};
use crate::server::{Server, Site};

struct Queue<'a> {
    name: &'a Name,
    values: Values,
    tasks: Tasks,
}

pub fn list(server: &mut Server, line: &Arguments, out: &mut dyn Write) -> Result<u8> {
    let (site, counts) = Counts::survey(server)?;
    let config = &site.config;
    let wrap = !line.has('1');
    let operands = line.names();
    if line.has('B') {
        for name in operands.iter() {
            server.must_be(name)?;
        }
        let values = qmgr::server_values(config, &site.server);
        if line.has('f') {
            writeln!(out, "Server: {}", site.server)?;
            counts.attributes(config, WHOLE_CLUSTER, &values).write_lines(out, "    ", wrap)?;
        } else {
            server_table(out, &site, &values, counts.of(WHOLE_CLUSTER))?;
        }
        return Ok(0);
    }
    let known = Vec::from_iter(qmgr::queue_names(config));
    let mut status = 0;
    let mut wanted = if operands.is_empty() { known.clone() } else { Vec::new() };
    for operand in &operands {
        match server.queue_of(operand)?.map(|name| known.iter().find(|it| **it == name).ok_or(name)) {
            None => wanted.extend(&known),
            Some(Ok(queue)) => wanted.push(queue),
            Some(Err(name)) => status = report("qstat", Code::UNKNOWN_QUEUE.about(name)),
        }
    }
    wanted.retain(|queue| !line.has('e') || config.queues.contains_key(*queue));
    let queues: Vec<_> = wanted
        .into_iter()
        .map(|name| Queue { name, values: qmgr::queue_values(config, name), tasks: counts.of(name) })
        .collect();
    if !queues.is_empty() {
        if line.has('q') {
            limits_table(out, &site, &queues)?;
        } else if line.has('f') {
            for Queue { name, values, .. } in &queues {
                writeln!(out, "Queue: {name}")?;
                counts.attributes(config, name, values).write_lines(out, "    ", wrap)?;
            }
        } else {
            states_table(out, &queues)?;
        }
    }
    Ok(status)
}

fn limits_table(out: &mut dyn Write, site: &Site, queues: &[Queue]) -> io::Result<()> {
    writeln!(out, "\nserver: {}\n", site.server)?;
    writeln!(out, "Queue            Memory CPU Time Walltime Node  Run Que Lm  State")?;
    writeln!(out, "---------------- ------ -------- -------- ----  --- --- --  -----")?;
    let mut all_running = 0;
    let mut all_queued = 0;
    for Queue { name, values, tasks: Tasks { queued, running, held, waiting, .. } } in queues {
        let most = |resource: &str, unset| values.get(&format!("resources_max.{resource}")).unwrap_or(unset);
        let memory = most("mem", "--  ");
        let cpu = most("cput", "--   ");
        let wall = most("walltime", "--   ");
        let nodes = most("nodect", "-- ");
        let limit = values.get("max_running").unwrap_or("--");
        let queued = queued + held + waiting;
        let enabled = if values.is("enabled") { 'E' } else { 'D' };
        let started = if values.is("started") { 'R' } else { 'S' };
        write!(out, "{:<16.16} {memory:>6.6} {cpu:>8.8} {wall:>8.8} {nodes:>5.5} ", name.as_str())?;
        writeln!(out, "{running:>3} {queued:>3} {limit:>2.2}   {enabled} {started}")?;
        (all_running, all_queued) = (all_running + running, all_queued + queued);
    }
    writeln!(out, "{0:47}----- -----\n{0:47}{all_running:>5} {all_queued:>5}", "")
}

/// `Que`, `Run`, `Hld`, `Wat`, `Trn` and `Ext`.
fn unfinished(tasks: Tasks) -> String {
    [tasks.queued, tasks.running, tasks.held, tasks.waiting, 0, tasks.exiting]
        .iter()
        .map(|count| format!(" {count:>5}"))
        .collect()
}

fn states_table(out: &mut dyn Write, queues: &[Queue]) -> io::Result<()> {
    writeln!(out, "Queue              Max    Tot   Ena   Str   Que   Run   Hld   Wat   Trn   Ext T   Cpt")?;
    writeln!(out, "----------------   ---   ----    --    --   ---   ---   ---   ---   ---   --- -   ---")?;
    for Queue { name, values, tasks } in queues.iter() {
        let [enabled, started] = ["enabled", "started"].map(|switch| if values.is(switch) { "yes" } else { "no" });
        let most = values.get("max_running").unwrap_or("0");
        let total = tasks.total();
        let kind = values.get("queue_type").unwrap_or("E");
        writeln!(
            out,
            "{:<16} {most:>5} {total:>6} {enabled:>5} {started:>5}{} {kind:.1} {:>5}",
            name.as_str(),
            unfinished(*tasks),
            tasks.complete
        )?;
    }
    Ok(())
}

fn server_table(out: &mut dyn Write, site: &Site, values: &Values, tasks: Tasks) -> io::Result<()> {
    writeln!(out, "Server             Max   Tot   Que   Run   Hld   Wat   Trn   Ext   Com Status    ")?;
    writeln!(out, "----------------   ---   ---   ---   ---   ---   ---   ---   ---   --- ----------")?;
    let most = values.get("max_running").unwrap_or("0");
    let total = tasks.total();
    writeln!(
        out,
        "{:<16.16} {most:>5} {total:>5}{} {:>5} {:<10}",
        &*site.server,
        unfinished(tasks),
        tasks.complete,
        server_state(&site.config)
    )
}
