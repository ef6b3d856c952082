//! `qstat -xml`.

use std::io::{self, Write};

use model::api::QueueView;
use model::job::Shape;

use super::facts::{Consumed, Waits};
use super::listing::shown_queues;
use super::options::{Columns, Options};
use super::queues;
use super::rows::{Row, Rows, Stage};
use crate::report::show::{self, Integers};
use crate::report::xml::Xml;

pub fn write(out: &mut dyn Write, rows: &Rows) -> io::Result<()> {
    let options = rows.options;
    Xml::document(out, "job_info", Some("qstat"), |xml| {
        xml.element("queue_info", |xml| {
            if !options.full {
                for row in &rows.running() {
                    job(xml, row, options)?;
                }
                return Ok(());
            }
            let running = rows.running_by_instance();
            for view in shown_queues(rows) {
                xml.element("Queue-List", |xml| {
                    queue(xml, rows, view)?;
                    for row in running.get(&view.instance).into_iter().flatten() {
                        job(xml, row, options)?;
                    }
                    Ok(())
                })?;
            }
            Ok(())
        })?;
        xml.element("job_info", |xml| {
            for row in rows.waiting().chain(rows.finished()) {
                job(xml, &row, options)?;
            }
            Ok(())
        })
    })
}

fn queue(xml: &mut Xml, rows: &Rows, queue: &QueueView) -> io::Result<()> {
    xml.leaf("name", &queue.instance)?;
    xml.leaf("qtype", queues::kind(queue))?;
    xml.leaf("slots_used", queue.used)?;
    xml.leaf("slots_resv", queue.reserved)?;
    xml.leaf("slots_total", queue.slots)?;
    let load = queues::load(rows.status, queue, rows.options.load_value.as_ref());
    xml.leaves("load_avg", load.map(|load| format!("{load:.5}")))?;
    xml.leaves("arch", &queue.arch)?;
    xml.leaves("state", Some(queues::state(queue)).filter(|state| !state.is_empty()))?;
    for (letter, element) in
        [('a', "load-alarm-reason"), ('A', "suspend-alarm-reason"), ('c', "message"), ('E', "message")]
    {
        let lines = queues::explanations(queue, letter);
        if rows.options.explain.contains(letter) && !lines.is_empty() {
            xml.leaf(element, lines.join("\n\t"))?;
        }
    }
    for resource in &queue.resources {
        let value = show::value(resource.kind, &resource.value, Integers::Bare);
        xml.leaf_with("resource", &[("name", &resource.name), ("type", &show::dominance(resource))], value)?;
    }
    Ok(())
}

fn job(xml: &mut Xml, row: &Row, options: &Options) -> io::Result<()> {
    let (state, time) = match row.stage {
        Stage::Running(_) => ("running", "JAT_start_time"),
        Stage::Waiting(..) => ("pending", "JB_submission_time"),
        Stage::Finished => ("zombie", "JB_submission_time"),
    };
    let job = &row.view.job;
    let columns = options.columns;
    let slot = row.slot();
    xml.element_with("job_list", &[("state", &state)], |xml| {
        xml.leaf("JB_job_number", job.id)?;
        priority(xml, row, columns)?;
        xml.leaf("JB_name", &job.spec.name)?;
        xml.leaf("JB_owner", &job.owner.user)?;
        if columns.tickets {
            xml.leaf("JB_project", job.spec.resources.project.as_deref().unwrap_or_default())?;
            xml.leaf("JB_department", &row.ranking().department)?;
        }
        xml.leaf("state", row.state())?;
        xml.leaves(time, columns.time().then(|| show::xml_time(row.time())))?;
        if columns.urgency {
            xml.leaves("JB_deadline", job.spec.resources.deadline.map(show::xml_time))?;
        }
        if columns.tickets {
            tickets(xml, row, columns)?;
        }
        match slot {
            _ if options.full => {}
            Some(slot) => xml.leaf("queue_name", slot.instance)?,
            None => xml.leaf("queue_name", "")?,
        }
        xml.leaves("master", columns.roles.then(|| slot.map_or("", |slot| slot.role())))?;
        xml.leaf("slots", row.slots)?;
        xml.leaves("tasks", row.tasks())?;
        if options.requests { requests(xml, row, !options.hide_binding) } else { Ok(()) }
    })
}

fn priority(xml: &mut Xml, row: &Row, Columns { tickets, urgency, priority, .. }: Columns) -> io::Result<()> {
    let ranking = row.ranking();
    let figures = [
        (true, "JAT_prio", row.view.priority, 5),
        (tickets || priority, "JAT_ntix", ranking.normalised_tickets, 5),
        (priority, "JB_nppri", ranking.normalised_priority, 5),
        (urgency || priority, "JB_nurg", ranking.normalised_urgency, 5),
        (urgency, "JB_rrcontr", ranking.resource_urgency, 0),
        (urgency, "JB_wtcontr", ranking.waiting_urgency, 0),
        (urgency, "JB_dlcontr", ranking.deadline_urgency, 0),
        (priority, "JB_priority", row.view.job.spec.resources.priority.into(), 0),
    ];
    let shown = figures.into_iter().filter(|figure| figure.0);
    for (_, name, value, decimals) in shown {
        xml.leaf(name, format_args!("{value:.decimals$}"))?;
    }
    Ok(())
}

fn tickets(xml: &mut Xml, row: &Row, columns: Columns) -> io::Result<()> {
    if let Some(Consumed { cpu, mem, io }) = row.usage(columns.steps) {
        for (name, value) in [("cpu_usage", cpu as f64), ("mem_usage", mem), ("io_usage", io)] {
            xml.leaf(name, format_args!("{value:.5}"))?;
        }
    }
    let ranking = row.ranking();
    let resources = &row.view.job.spec.resources;
    let counts = [
        ("tickets", row.total_tickets()),
        ("JB_override_tickets", resources.override_tickets.into()),
        ("JB_jobshare", resources.job_share.into()),
        ("otickets", ranking.override_tickets),
        ("ftickets", ranking.functional_tickets),
        ("stickets", ranking.share_tickets),
    ];
    for (name, count) in counts {
        xml.leaf(name, count as u64)?;
    }
    xml.leaf("JAT_share", format_args!("{:.5}", ranking.share))
}

fn requests(xml: &mut Xml, row: &Row, binding: bool) -> io::Result<()> {
    let job = &row.view.job;
    let resources = row.resources();
    xml.leaf("full_job_name", &job.spec.name)?;
    if let Shape::Parallel { pe, slots } = &resources.shape {
        xml.leaf_with("requested_pe", &[("name", pe)], show::slot_ranges(slots))?;
    }
    if let Some(granted) = row.slot().map(|slot| &slot.run.allocation)
        && let Some(pe) = &granted.pe
    {
        xml.leaf_with("granted_pe", &[("name", pe)], granted.slots())?;
    }
    for (index, asked) in resources.hard.iter().enumerate() {
        let urgency = format!("{:.6}", row.contribution(index));
        xml.leaf_with("hard_request", &[("name", &asked.name), ("resource_contribution", &urgency)], &asked.value)?;
    }
    for asked in resources.soft.iter() {
        xml.leaf_with("soft_request", &[("name", &asked.name)], &asked.value)?;
    }
    xml.leaves("hard_req_queue", &resources.hard_queues)?;
    xml.leaves("soft_req_queue", &resources.soft_queues)?;
    xml.leaves("master_hard_req_queue", &resources.master_queues)?;
    xml.leaves("predecessor_jobs_req", Waits::ForJobs.requested(job))?;
    xml.leaves("predecessor_jobs", Waits::ForJobs.remaining(job))?;
    xml.leaves("ad_predecessor_jobs_req", Waits::TaskByTask.requested(job))?;
    xml.leaves("ad_predecessor_jobs", Waits::TaskByTask.remaining(job))?;
    xml.leaves("binding", binding.then(|| crate::options::binding::requested(resources)))
}
