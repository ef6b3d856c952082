//! `diagnose -p`: the terms of the scheduler's priority, under the names of Maui's that they answer to.

use std::io::{self, Write};

use model::api::Ranking;
use model::config::SchedulerConfig;

use crate::maui::notation::percent;
use crate::maui::snapshot::Snapshot;
use crate::maui::terms::PRIORITY_SCALE;

struct Component {
    name: &'static str,
    part: &'static str,
    weight: fn(&SchedulerConfig) -> f64,
    /// From 0 to 1.
    value: fn(&Ranking) -> f64,
}

/// The part of the urgency that comes of waiting.
fn by_time(ranking: &Ranking) -> f64 {
    let timed = ranking.waiting_urgency + ranking.deadline_urgency;
    percent(timed, timed + ranking.resource_urgency) / 100.0
}

const COMPONENTS: [Component; 4] = [
    Component {
        name: "Cred",
        part: "User",
        weight: |config| config.weight_priority,
        value: |it| it.normalised_priority,
    },
    Component { name: "FS", part: "User", weight: |config| config.weight_ticket, value: |it| it.normalised_tickets },
    Component {
        name: "Serv",
        part: "QTime",
        weight: |config| config.weight_urgency,
        value: |it| it.normalised_urgency * by_time(it),
    },
    Component {
        name: "Res",
        part: "Proc",
        weight: |config| config.weight_urgency,
        value: |it| it.normalised_urgency * (1.0 - by_time(it)),
    },
];

pub fn show(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let idle = snapshot.jobs().idle;
    let config = &snapshot.site.config.scheduler;
    writeln!(out, "diagnosing job priority information (partition: ALL)\n")?;
    if idle.is_empty() {
        return writeln!(out, "no idle jobs in queue");
    }
    let components: Vec<_> = COMPONENTS.iter().filter(|component| (component.weight)(config) != 0.0).collect();
    let groups = |cells: Vec<(String, String)>| {
        cells.iter().map(|(all, own)| format!(" {all:>5.5}({own:>5.5})")).collect::<String>()
    };
    let weight = |component: &Component| (component.weight)(config) * PRIORITY_SCALE / 100.0;
    writeln!(
        out,
        "{:<20} {:>10}* {}",
        "Job",
        "PRIORITY",
        groups(components.iter().map(|it| (it.name.into(), it.part.into())).collect())
    )?;
    writeln!(
        out,
        "{:>20} {:>10}  {}\n",
        "Weights",
        "--------",
        groups(components.iter().map(|it| (weight(it).to_string(), "1".into())).collect())
    )?;
    let mut totals = vec![0.0; components.len()];
    for (entry, ranking) in idle.iter().filter_map(|entry| Some((entry, entry.view.ranking.as_ref()?))) {
        let values: Vec<f64> = components.iter().map(|component| 100.0 * (component.value)(ranking)).collect();
        let terms: Vec<f64> =
            components.iter().zip(&values).map(|(component, value)| weight(component) * value).collect();
        for (total, term) in totals.iter_mut().zip(&terms) {
            *total += term;
        }
        let cells = terms
            .iter()
            .zip(&values)
            .map(|(term, value)| (format!("{:.1}", percent(*term, terms.iter().sum::<f64>())), format!("{value:.1}")));
        writeln!(out, "{:<20} {:>10}  {}", entry.id, entry.priority(), groups(cells.collect()))?;
    }
    let shares = totals.iter().map(|total| format!("{:.1}", percent(*total, totals.iter().sum::<f64>())));
    writeln!(
        out,
        "\nPercent Contribution {:>10}  {}",
        "--------",
        groups(shares.map(|share| (share.clone(), share)).collect())
    )?;
    writeln!(out, "\n* indicates system prio set on job")
}
