//! `qstat -j` alone: every waiting job, under the reason that decides for it.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;

use anyhow::Result;
use client::Client;
use frontend::json;
use itertools::join;
use model::JobId;
use model::api::{DetailQuery, JobKey, JobRef, JobView, Selection, StatusQuery};

use super::describe_xml;
use super::options::Options;
use crate::report::arguments::Format;

pub fn explain_all(out: &mut dyn Write, client: &mut Client, options: &Options) -> Result<()> {
    let users = if options.users.is_empty() { vec!["*".into()] } else { options.users.clone() };
    let mut views = client.status(StatusQuery { users, ..StatusQuery::default() })?.jobs;
    views.retain(|view| !view.job.waiting.is_empty());
    let by_reason = by_reason(client, &views)?;
    let ids = |views: &[&JobView]| views.iter().map(|view| view.job.id).collect::<Vec<_>>();
    match options.format {
        Format::Json => {
            let mut jobs = Vec::new();
            for (reason, view) in
                by_reason.iter().flat_map(|(reason, views)| views.iter().map(move |view| (reason, view)))
            {
                let group = |(tasks, state)| json::Job {
                    reasons: vec![reason.clone()],
                    ..json::Job::waiting(view, &tasks, state)
                };
                jobs.extend(view.job.waiting_groups().into_iter().map(group));
            }
            json::write(out, json::Listing { jobs, ..json::Listing::default() })?;
        }
        Format::Xml => {
            let messages: Vec<_> = by_reason.iter().map(|(reason, views)| (reason.clone(), ids(views))).collect();
            describe_xml::write_messages(out, &messages)?;
        }
        Format::Text => {
            for (index, (reason, views)) in by_reason.iter().enumerate() {
                writeln!(out, "{}{reason}", if index == 0 { "" } else { "\n" })?;
                for jobs in ids(views).chunks(8) {
                    writeln!(out, "\t{}", join(jobs, ",\t"))?;
                }
            }
        }
    }
    Ok(())
}

/// Each reason costs the master a search, so of jobs that are alike only the first is asked about.
fn by_reason<'a>(client: &mut Client, views: &'a [JobView]) -> Result<BTreeMap<String, Vec<&'a JobView>>> {
    let mut first_alike = HashMap::new();
    let mut by_first = BTreeMap::<JobId, Vec<_>>::new();
    for view in views {
        let job = &*view.job;
        let is_special = job.spec.array.is_some() || !job.errors.is_empty() || !job.retries.is_empty();
        let holds = frontend::reasons::hold_names(job.holds.on(1));
        let after = job.predecessors.first();
        let after = after.map(|after| (after.job, after.condition as u8));
        let likeness =
            (is_special.then_some(job.id), &job.owner, &job.spec.resources, job.spec.start_after, holds, after);
        by_first.entry(*first_alike.entry(likeness).or_insert(job.id)).or_default().push(view);
    }
    let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
    if by_first.is_empty() {
        return Ok(by_reason);
    }
    let jobs = by_first.keys().map(|&job| JobRef { key: JobKey::Id(job), tasks: None }).collect();
    let query =
        DetailQuery { selection: Selection { jobs, users: Vec::new() }, reasons: true, ..DetailQuery::default() };
    for detail in client.details(query)?.jobs {
        if let (Some(reason), Some(alike)) =
            (frontend::reasons::of_job(&detail).into_iter().next(), by_first.get(&detail.view.job.id))
        {
            by_reason.entry(reason).or_default().extend(alike.iter().copied());
        }
    }
    for views in by_reason.values_mut() {
        views.sort_by_key(|view| view.job.id);
    }
    Ok(by_reason)
}
