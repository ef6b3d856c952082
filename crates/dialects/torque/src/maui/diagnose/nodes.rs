//! `diagnose -t` and `-n`: the totals of the one partition, and the table of nodes.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::maui::no_such;
use crate::maui::notation::{NONE, bracketed, megabytes, percent};
use crate::maui::snapshot::Snapshot;
use crate::nodes::Node;

/// Configured, dedicated and active.
type Figures = fn(&Node) -> [u64; 3];

fn memory(node: &Node, name: &str) -> u64 {
    megabytes(node.figure(name).to_u64())
}

pub fn partitions(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let nodes = snapshot.nodes();
    writeln!(out, "Displaying Partition Status\n\nSystem Partition Settings:  PList: DEFAULT PDef: DEFAULT\n")?;
    writeln!(out, "Name                    Procs\n\nDEFAULT {:>21}\n", nodes.iter().map(|node| node.np).sum::<u32>())?;
    writeln!(out, "Partition    Configured         Up     U/C  Dedicated     D/U     Active     A/U\n")?;
    let blocks: [(&str, Figures); 4] = [
        ("NODE", |node| [1, (node.used() > 0).into(), (node.used() > 0).into()]),
        ("PROC", |node| {
            [node.np, node.used(), node.node_tasks.iter().map(|node_task| node_task.slots).sum()].map(u64::from)
        }),
        ("MEM", |node| [memory(node, "mem_total"), megabytes(node.dedicated_memory()), memory(node, "mem_used")]),
        ("SWAP", |node| [memory(node, "virtual_total"), 0, memory(node, "virtual_used")]),
    ];
    for (name, figures) in blocks {
        let sum = |at: usize, only_up: bool| {
            nodes.iter().filter(|node| !only_up || node.is_up()).map(|node| figures(node)[at]).sum::<u64>()
        };
        let configured = sum(0, false);
        let up = sum(0, true);
        let share = |part: u64, whole: u64| format!("{part:>10} {:>6.2}%", percent(part as f64, whole as f64));
        if configured > 0 {
            writeln!(
                out,
                "{name:-<80}\nDEFAULT      {configured:>10} {} {} {}",
                share(up, configured),
                share(sum(1, true), up),
                share(sum(2, true), up)
            )?;
        }
    }
    let mut classes: BTreeMap<&str, (u32, u32)> = BTreeMap::new();
    for (class, free, all) in nodes.iter().filter(|node| node.is_up()).flat_map(Node::classes) {
        let sums = classes.entry(class).or_default();
        *sums = (sums.0 + free, sums.1 + all);
    }
    let classes = bracketed(classes.into_iter().map(|(class, (free, all))| format!("{class} {free}:{all}")));
    writeln!(out, "\nClass/Queue State\n\n             [<CLASS> <AVAIL>:<UP>]...\n\n     DEFAULT {classes}")
}

pub fn table(out: &mut dyn Write, snapshot: &Snapshot, only: Option<&str>, whole: bool) -> io::Result<u8> {
    let mut nodes = snapshot.nodes();
    let total = nodes.len();
    nodes.retain(|node| only.is_none_or(|name| name == "ALL" || node.is_named(name)));
    if nodes.is_empty()
        && let Some(name) = only
    {
        return Ok(no_such("node", name));
    }
    let cut = |text: &str, width: usize| format!("{text:<width$.0$}", if whole { text.len() } else { width });
    let amounts = |[free, np, memory_free, memory, swap_free, swap, disks]: [u64; 7]| {
        format!("{free:>3}:{np:<3} {memory_free:>6}:{memory:<6} {disks:>6}:{disks:<6} {swap_free:>6}:{swap:<6}")
    };
    writeln!(out, "diagnosing node table ({total} slots)")?;
    write!(
        out,
        "Name                    State  Procs     Memory         Disk          Swap      Speed  Opsys   Arch Par   Load Res "
    )?;
    writeln!(out, "{:<30} {:<30} {:<22}\n", "Classes", "Network", "Features")?;
    let mut sums = [0; 7];
    for node in &nodes {
        let free = node.idle();
        let [memory_all, swap_free, swap] =
            ["mem_total", "virtual_free", "virtual_total"].map(|name| memory(node, name));
        let memory_free = memory_all.saturating_sub(megabytes(node.dedicated_memory()));
        let figures = [free.into(), node.np.into(), memory_free, memory_all, swap_free, swap, 1];
        sums = std::array::from_fn(|at| sums[at] + figures[at]);
        let load = node.figure("load_short").to_f64();
        let classes = bracketed(node.classes().map(|(it, free, all)| format!("{it}_{free}:{all}")));
        write!(
            out,
            "{} {:>8} {}  1.00  linux {NONE} DEF {load:>6.2} {:03} ",
            cut(node.name(), 20),
            node.maui_state(),
            amounts(figures),
            node.node_tasks.len()
        )?;
        writeln!(
            out,
            "{} {} {}",
            cut(&classes, 30),
            cut("[DEFAULT]", 30),
            cut(&bracketed(&node.labels.properties), 20)
        )?;
        if node.used() > node.np {
            writeln!(
                out,
                "WARNING:  node '{}' has more processors dedicated than configured ({} > {})",
                node.name(),
                node.used(),
                node.np
            )?;
        }
    }
    let count = |states: &[&str]| nodes.iter().filter(|node| states.contains(&node.maui_state())).count();
    writeln!(out, "{:<20} {:>8} {}\n", "-----", "---", amounts(sums))?;
    let active = count(&["Running", "Busy"]);
    let idle = count(&["Idle"]);
    let down = count(&["Down", "Drained"]);
    writeln!(out, "Total Nodes: {}  (Active: {active}  Idle: {idle}  Down: {down})", nodes.len())?;
    Ok(0)
}
