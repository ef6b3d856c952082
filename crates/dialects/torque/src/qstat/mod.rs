//! `qstat`: finds the jobs that the operands stand for, and picks the layout.

mod full;
mod queues;
mod row;
mod tables;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use frontend::flag::{Flag, Operand};
use model::accounting::Record;
use model::api::{DetailQuery, JobDetail, JobView, StatusQuery};
use model::{JobId, Name, TaskRange};

use self::row::Row;
use crate::arguments::{Arguments, Operands, Syntax, is_blank};
use crate::fault::{Code, Fault, USAGE_STATUS, report};
use crate::ids::{Id, Index};
use crate::jobs::{Entry, State};
use crate::names::user_of;
use crate::server::{Server, Site};

pub const SYNTAX: Syntax = Syntax {
    usage: "qstat [-f [-1] | -x] [-c] [-t] [-u users] [job | queue]...
       qstat [-a | -i | -r] [-c] [-G | -M] [-n [-1]] [-s] [-t] [-u users] [job | queue]...
       qstat -q [queue]... | -Q [-f [-1]] [-e] [queue]... | -B [-f [-1]]",
    flags: &[
        Flag::switch("-1", "do not wrap lines"),
        Flag::switch("-a", "use the wide table"),
        Flag::switch("-B", "show the server"),
        Flag::switch("-c", "leave out completed jobs"),
        Flag::switch("-e", "with -q or -Q, leave out routing queues"),
        Flag::switch("-f", "show every attribute"),
        Flag::switch("-G", "show memory in gigabytes"),
        Flag::switch("-i", "only jobs that wait"),
        Flag::switch("-M", "show memory in megawords"),
        Flag::switch("-n", "show the nodes of each job"),
        Flag::switch("-q", "show the queues, with their limits"),
        Flag::switch("-Q", "show the queues, with their counts of jobs"),
        Flag::switch("-r", "only jobs that have started"),
        Flag::switch("-s", "show why each job waits or failed"),
        Flag::switch("-t", "list each member of an array"),
        Flag::new("-u", &[Operand::Name], "users", "only the jobs of these users"),
        Flag::switch("-x", "show every attribute, as XML"),
    ],
    refused: "lR",
    operands: Operands::Any,
    status: USAGE_STATUS,
};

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
        let view = &self.detail.view;
        let member = self.member.and_then(Id::member);
        let mut entries = if member.is_some() || line.has('t') {
            site.members(view, &self.records, member.map(TaskRange::single))
        } else {
            vec![site.entry(view, &self.records)]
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
    if line.operands.iter().any(|operand| is_blank(operand)) {
        return Err(SYNTAX.mistake("an operand is empty").into());
    }
    let is_full = line.has_any("fx");
    let is_wide = line.has_any("airunsGM");
    line.choice("airq")?;
    if let Some(form) = line.choice("qQB")? {
        let others = match form {
            'q' => "1e",
            'Q' => "1ef",
            _ => "1f",
        };
        if let Some((stray, _)) = line.options.iter().find(|(flag, _)| *flag != form && !others.contains(*flag)) {
            return Err(SYNTAX.mistake(format_args!("conflicting options -{form} and -{stray}")).into());
        }
    }
    if is_full && line.has_any("airnsGM") {
        return Err(SYNTAX.mistake("conflicting options").into());
    }
    let mut server = Server::connect()?;
    server.client = server.client.with_exact_text(line.has('x'));
    if line.has_any("qQB") {
        return queues::list(&mut server, &line, out);
    }
    let site = server.site()?;
    let mut jobs = Vec::new();
    let mut status = 0;
    let names = line.names();
    for name in names.iter().map(String::as_str).chain(names.is_empty().then_some("")) {
        let found = if name.starts_with(|c: char| c.is_ascii_digit()) {
            one_job(&mut server, &site, name, &line).map(|job| vec![job])
        } else {
            jobs_in(&mut server, &site, name, &line)
        };
        found.map_or_else(|fault| status = report("qstat", fault), |found| jobs.extend(found));
    }
    if let Some(list) = line.value('u') {
        // The account of a job's owner may be gone, and then the name service cannot vouch for a name with an `@`.
        let users: Vec<&str> = list.split(',').flat_map(|entry| [entry, user_of(entry)]).collect();
        jobs.retain(|job| users.contains(&job.detail.view.job.owner.user.as_str()));
    }
    for listed in &mut jobs {
        let job = &listed.detail.view.job;
        let shows_attempts = if job.spec.array.is_some() { line.has('t') } else { is_full || line.has('n') };
        if job.ran.is_some() && shows_attempts && listed.member.is_none() {
            listed.records = server.client.records_of(job.id)?;
        }
    }

    let rows: Vec<_> = jobs
        .iter()
        .flat_map(|job| job.entries(&site, &line).into_iter().map(|entry| Row { entry, detail: &job.detail }))
        .collect();
    let arrays = if is_full { awaited_arrays(&mut server, &jobs)? } else { BTreeSet::new() };
    if line.has('x') && (status == 0 || !rows.is_empty()) {
        full::xml(out, &site, &rows, &arrays)?;
    } else if is_full {
        full::text(out, &site, &rows, &arrays, !line.has('1'))?;
    } else if is_wide && !rows.is_empty() {
        tables::wide(out, &site, &rows, &line)?;
    } else if !rows.is_empty() {
        tables::plain(out, &site, &rows)?;
    }
    Ok(status)
}

/// Those of the jobs that these wait for which are arrays.
fn awaited_arrays(server: &mut Server, jobs: &[Listed]) -> Result<BTreeSet<JobId>> {
    let awaited: BTreeSet<JobId> =
        jobs.iter().flat_map(|it| &it.detail.view.job.predecessors).map(|it| it.job).collect();
    let found = server.details(awaited.into_iter(), DetailQuery::default())?.into_iter().map(|detail| detail.view.job);
    Ok(found.filter(|job| job.spec.array.is_some()).map(|job| job.id).collect())
}

fn query(line: &Arguments, is_named: bool) -> DetailQuery {
    let payload = line.has_any("fx");
    DetailQuery { finished: true, payload, reasons: line.has('s') || payload && is_named, ..DetailQuery::default() }
}

fn one_job(server: &mut Server, site: &Site, name: &str, line: &Arguments) -> Result<Listed, Fault> {
    let id = server.read_id(name)?;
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
    if let Some(queue) = queue.as_ref().filter(|queue| !crate::qmgr::is_queue(&site.config, queue)) {
        return Err(Code::UNKNOWN_QUEUE.about(format_args!("destination {queue}")));
    }
    let finished = !line.has_any("cir");
    let all = StatusQuery { users: vec!["*".into()], finished, kept: finished, ..StatusQuery::default() };
    let mut views = server.client.status(all)?.jobs;
    views.retain(|view| site.lists(&view.job));
    let mut details = if line.has_any("fxs") {
        server.details(views.iter().map(|view| view.job.id), query(line, false))?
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
        silent_hosts: Vec::new(),
        private: false,
        payload: None,
        waiting: None,
        delays: Vec::new(),
    }
}
