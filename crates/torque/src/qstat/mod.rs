//! `qstat`

mod full;
pub mod queues;
mod tables;

use std::ffi::OsString;
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use model::accounting::Record;
use model::api::{DetailQuery, JobDetail, JobView, Selection, StatusQuery};
use model::{Name, TaskRange};

use crate::arguments::{Arguments, Syntax};
use crate::fault::{Code, Fault, report};
use crate::ids::{Id, Index};
use crate::jobs::{Entry, State};
use crate::server::{Server, Site, read_id};

const SYNTAX: Syntax = Syntax::new(
    "1aBcefGilMnqQrRstu:x",
    "qstat [-f [-1] | -x] [-c] [-t] [-u users] [job | queue]...
       qstat [-a | -i | -r] [-c] [-G | -M] [-n [-1]] [-s] [-t] [-u users] [job | queue]...
       qstat -q [queue]... | -Q [-f [-1]] [-e] [queue]... | -B [-f [-1]]",
);

/// A job, and what an operand picks of it.
struct Listed {
    detail: JobDetail,
    records: Vec<Arc<Record>>,
    member: Option<Id>,
    queue: Option<Name>,
}

impl Listed {
    fn of(detail: JobDetail) -> Self {
        Self { detail, records: Vec::new(), member: None, queue: None }
    }

    fn entries(&self, site: &Site, line: &Arguments) -> Vec<Entry<'_>> {
        let (view, member) = (&self.detail.view, self.member.and_then(Id::member));
        let mut entries = match member.is_some() || line.has('t') {
            true => site.members(view, &self.records, member.map(TaskRange::single)),
            false => vec![site.entry(view, &self.records)],
        };
        let is_started = |entry: &Entry| entry.state <= State::Exiting;
        entries.retain(|entry| {
            self.queue.as_ref().is_none_or(|queue| *queue == entry.queue)
                && (entry.state != State::Complete || !line.has_any("cir"))
                && (is_started(entry) || !line.has('r'))
                && (!is_started(entry) || !line.has('i'))
        });
        entries
    }
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read(arguments)?;
    line.refuse("lR", &SYNTAX)?;
    let (is_full, is_wide) = (line.has_any("fx"), line.has_any("airunsGM"));
    let given = |flags: &str| flags.chars().filter(|&flag| line.has(flag)).count();
    if given("airq") > 1 || given("qQB") > 1 || is_full && line.has_any("airnsGMq") {
        return Err(SYNTAX.mistake("conflicting options").into());
    }
    let mut server = Server::connect()?;
    if line.has_any("qQB") {
        return queues::list(&mut server, &line, out);
    }
    let site = server.site()?;
    let (mut jobs, mut status) = (Vec::new(), 0);
    let names = line.names();
    for name in names.iter().map(String::as_str).chain(names.is_empty().then_some("")) {
        let found = match name.starts_with(|c: char| c.is_ascii_digit()) {
            true => one_job(&mut server, &site, name, &line).map(|job| vec![job]),
            false => jobs_in(&mut server, &site, name, &line),
        };
        found.map_or_else(|fault| status = report("qstat", fault), |found| jobs.extend(found));
    }
    let users = line.value('u');
    let is_wanted =
        |user: &str| users.as_ref().is_none_or(|list| list.split(',').any(|it| it.split('@').next() == Some(user)));
    jobs.retain(|job| is_wanted(&job.detail.view.job.owner.user));
    for listed in &mut jobs {
        let job = &listed.detail.view.job;
        let shows_attempts = if job.spec.array.is_some() { line.has('t') } else { is_full || line.has('n') };
        if job.ran.is_some() && shows_attempts && listed.member.is_none() {
            listed.records = server.client.records_of(job.id)?;
        }
    }

    let rows: Vec<_> =
        jobs.iter().flat_map(|job| job.entries(&site, &line).into_iter().map(|entry| (entry, &job.detail))).collect();
    match () {
        () if line.has('x') && (status == 0 || !rows.is_empty()) => full::xml(out, &site, &rows)?,
        () if is_full => full::text(out, &site, &rows, !line.has('1'))?,
        () if rows.is_empty() => {}
        () if is_wide => tables::wide(out, &site, &rows, &line)?,
        () => tables::plain(out, &site, &rows)?,
    }
    Ok(status)
}

fn query(line: &Arguments, is_named: bool) -> DetailQuery {
    let payload = line.has_any("fx");
    DetailQuery { finished: true, payload, reasons: line.has('s') || payload && is_named, ..DetailQuery::default() }
}

fn one_job(server: &mut Server, site: &Site, name: &str, line: &Arguments) -> Result<Listed, Fault> {
    let id = read_id(name)?;
    let mut listed = Listed::of(server.job(id, query(line, true))?);
    let view = &listed.detail.view;
    if let Index::Member(task) = id.index {
        let is_over = !view.job.waiting.contains(task) && view.runs.iter().all(|run| run.attempt.task != task);
        listed.records = if is_over { server.client.records_of(id.job)? } else { Vec::new() };
        listed.member = Some(id);
        if site.members(view, &listed.records, Some(TaskRange::single(task))).is_empty() {
            return Err(server.unknown(id));
        }
    }
    if site.lists(&view.job) { Ok(listed) } else { Err(server.unknown(id)) }
}

fn jobs_in(server: &mut Server, site: &Site, destination: &str, line: &Arguments) -> Result<Vec<Listed>, Fault> {
    let queue = server.queue_of(destination)?.map(Name::from);
    if let Some(queue) = queue.as_ref().filter(|queue| !queues::names(&site.config).contains(queue)) {
        return Err(Code::UNKNOWN_QUEUE.about(format_args!("destination {queue}")));
    }
    let finished = !line.has_any("cir");
    let all = StatusQuery { users: vec!["*".into()], finished, kept: finished, ..StatusQuery::default() };
    let mut views = server.client.status(all)?.jobs;
    views.retain(|view| site.lists(&view.job));
    let mut details = if line.has_any("fxs") && !views.is_empty() {
        let jobs = views.iter().flat_map(|view| Selection::job(view.job.id).jobs).collect();
        server
            .client
            .details(DetailQuery { selection: Selection { jobs, users: Vec::new() }, ..query(line, false) })?
            .jobs
    } else {
        views.into_iter().map(bare).collect()
    };
    details.sort_by_key(|detail| detail.view.job.id);
    Ok(details.into_iter().map(|detail| Listed { queue: queue.clone(), ..Listed::of(detail) }).collect())
}

fn bare(view: JobView) -> JobDetail {
    JobDetail {
        view,
        successors: Vec::new(),
        task_successors: Vec::new(),
        private: false,
        payload: None,
        waiting: None,
    }
}

type Row<'a> = (Entry<'a>, &'a JobDetail);

/// Why it waits, or why it did not simply run to its end.
fn comment((entry, detail): &Row) -> Option<String> {
    match entry.state {
        State::Complete => match entry.record {
            Some(record) => record.failure.as_ref().map(ToString::to_string),
            None => entry.job().dropped_by.as_ref().map(|by| format!("deleted by {by}")),
        },
        State::Running | State::Suspended | State::Exiting => None,
        _ => client::reasons::waiting(detail.waiting.as_ref()?)
            .into_iter()
            .next()
            .map(|why| format!("Not Running: {why}")),
    }
}
