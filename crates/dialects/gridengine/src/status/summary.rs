//! `qstat -g c`: the slots of each cluster queue.

use std::collections::BTreeMap;
use std::io::{self, Write};

use model::Name;
use model::api::QueueView;

use super::queues;
use super::rows::Rows;
use crate::report::xml::Xml;

/// The title and the XML element of each count that is always shown.
const COUNTS: [(&str, &str); 6] = [
    ("USED", "used"),
    ("RES", "resv"),
    ("AVAIL", "available"),
    ("TOTAL", "total"),
    ("aoACDS", "temp_disabled"),
    ("cdsuE", "manual_intervention"),
];

/// The states that `-ext` counts one by one.
const STATES: [(char, &str); 11] = [
    ('s', "suspend_manual"),
    ('A', "suspend_threshold"),
    ('S', "suspend_on_subordinate"),
    ('C', "suspend_calendar"),
    ('u', "unknown"),
    ('a', "load_alarm"),
    ('d', "disabled_manual"),
    ('D', "disabled_calendar"),
    ('c', "ambiguous"),
    ('o', "orphaned"),
    ('E', "error"),
];

#[derive(Default)]
struct Sums {
    counts: [u64; COUNTS.len()],
    states: [u64; STATES.len()],
    weighted_load: f64,
    slots_with_load: f64,
}

impl Sums {
    fn add(&mut self, queue: &QueueView) {
        let state = queues::state(queue);
        let manual = state.contains(['c', 'd', 's', 'u', 'E']);
        let slots_if = |condition: bool| if condition { queue.slots } else { 0 };
        let available = slots_if(state.is_empty()).saturating_sub(queue.used);
        let temporary = slots_if(!manual && !state.is_empty());
        let counts = [queue.used, queue.reserved, available, queue.slots, temporary, slots_if(manual)];
        let states = STATES.map(|(letter, _)| slots_if(state.contains(letter)));
        for (sum, count) in self.counts.iter_mut().zip(counts).chain(self.states.iter_mut().zip(states)) {
            *sum += u64::from(count);
        }
        if let Some(load) = queue.np_load_avg {
            self.weighted_load += load.to_f64() * f64::from(queue.slots);
            self.slots_with_load += f64::from(queue.slots);
        }
    }

    fn load(&self) -> Option<f64> {
        (self.slots_with_load > 0.0).then(|| self.weighted_load / self.slots_with_load)
    }
}

/// With the configuration, queues that have no host are there too.
fn by_name<'a>(rows: &Rows<'a>) -> BTreeMap<&'a Name, Sums> {
    let configured = rows.config.iter().flat_map(|config| config.queues.keys());
    let mut sums: BTreeMap<_, _> = configured.map(|name| (name, Sums::default())).collect();
    for queue in &rows.status.queues {
        sums.entry(&queue.instance.queue).or_default().add(queue);
    }
    sums
}

pub fn write_text(out: &mut dyn Write, rows: &Rows) -> io::Result<()> {
    let all = by_name(rows);
    let options = rows.options;
    let width = options.queue_width.of(all.keys().map(|name| name.len()));
    let states = if options.columns.tickets { STATES.len() } else { 0 };
    write!(out, "{:width$.width$}  CQLOAD ", "CLUSTER QUEUE")?;
    for (title, _) in COUNTS.iter() {
        write!(out, "{title:>6} ")?;
    }
    for (letter, _) in STATES.iter().take(states) {
        write!(out, " {letter:>5}")?;
    }
    writeln!(out, "\n{}", "-".repeat(80 + 6 * states + width.saturating_sub(36)))?;
    for (name, sums) in all {
        let load = sums.load().map_or("-NA-".into(), |load| format!("{load:.2}"));
        write!(out, "{name:width$.width$} {load:>7} ")?;
        for count in &sums.counts {
            write!(out, "{count:6} ")?;
        }
        for count in sums.states.iter().take(states) {
            write!(out, "{count:5} ")?;
        }
        writeln!(out)?;
    }
    Ok(())
}

pub fn write_xml(out: &mut dyn Write, rows: &Rows) -> io::Result<()> {
    Xml::document(out, "job_info", Some("qstat"), |xml| {
        for (name, sums) in by_name(rows) {
            xml.element("cluster_queue_summary", |xml| {
                xml.leaf("name", name)?;
                xml.leaves("load", sums.load().map(|load| format!("{load:.5}")))?;
                let shown = if rows.options.columns.tickets { STATES.len() } else { 0 };
                let states = STATES.map(|state| state.1).into_iter().zip(sums.states).take(shown);
                let all = COUNTS.map(|count| count.1).into_iter().zip(sums.counts).chain(states);
                for (element, count) in all {
                    xml.leaf(element, count)?;
                }
                Ok(())
            })?;
        }
        Ok(())
    })
}
