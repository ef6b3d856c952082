//! `tracejob`. It reads the store, which has all of a job's past, so no count of days narrows it.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use frontend::flag::Flag;
use frontend::reasons;
use model::Timestamp;
use model::api::DetailQuery;
use model::job::EventKind;

use crate::accounting;
use crate::arguments::{Operands, Syntax};
use crate::attributes::printed_value;
use crate::fault::{Code, FAILURE_STATUS, Fault, report};
use crate::ids::Id;
use crate::jobs::{exec_host, exit_status};
use crate::server::Server;
use crate::units::log_time;

pub const SYNTAX: Syntax = Syntax {
    usage: "tracejob [-a] [-s] [-l] [-m] [-q] [-n days] [-w columns] job...",
    flags: &[
        Flag::switch("-a", "leave out the accounting lines"),
        Flag::switch("-l", "leave out the lines of the scheduler"),
        Flag::switch("-m", "leave out the lines of the nodes"),
        Flag::value("-n", "days", "no effect, since all of the past is read"),
        Flag::switch("-q", "no effect, since no log file can be missing"),
        Flag::switch("-s", "leave out the lines of the server"),
        Flag::switch("-v", "no effect, since nothing is left out"),
        Flag::value("-w", "columns", "wrap lines at this width"),
        Flag::switch("-z", "no effect, since no repeated line is filtered"),
    ],
    refused: "cfp",
    operands: Operands::OneOrMore,
    status: FAILURE_STATUS,
};
const INDENT: usize = 26;

/// With the letter of the log that it stands for.
type Row = (Timestamp, char, String);

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read(arguments)?;
    let width = line.number::<usize>('w')?.map(|columns| columns.saturating_sub(INDENT).max(1));
    let mut server = Server::connect()?;
    let mut status = 0;
    for name in line.names() {
        let traced = server.read_id(&name).and_then(|id| Ok((id, rows(&mut server, id).map_err(Fault::of)?)));
        let (id, rows) = match traced {
            Ok(traced) => traced,
            Err(fault) => {
                status = report("tracejob", fault);
                continue;
            }
        };
        writeln!(out, "\nJob: {}\n", id.at(&server.name))?;
        for (time, log, text) in rows.into_iter().filter(|(_, log, _)| !line.has(log.to_ascii_lowercase())) {
            let text = width.map_or_else(|| printed_value(&text), |width| folded(&text, width));
            writeln!(out, "{:<20} {log:<5}{text}", log_time(time))?;
        }
    }
    Ok(status)
}

fn rows(server: &mut Server, id: Id) -> Result<Vec<Row>> {
    let site = server.site()?;
    let records = server.client.records_of(id.job)?;
    let is_meant = |task| id.member().is_none_or(|member| member == task);
    let records: Vec<_> = records.iter().filter(|it| it.step.is_main() && is_meant(it.step.attempt.task)).collect();
    // Of a job that was imported there are only records.
    let (detail, submitted, queue) =
        match (server.job(id, DetailQuery { reasons: true, ..DetailQuery::default() }), &records[..]) {
            (Ok(detail), _) => {
                let submitted = detail.view.job.submitted;
                let queue = site.entry(&detail.view, &[]).queue;
                (Some(detail), submitted, queue)
            }
            (Err(fault), [first, ..]) if fault.is(Code::UNKNOWN_JOB) => {
                (None, first.submitted, first.instance.queue.clone())
            }
            (Err(fault), _) => return Err(fault.into()),
        };
    let mut rows = vec![
        (submitted, 'S', format!("enqueuing into {queue}, state 1 hop 1")),
        (submitted, 'A', format!("queue={queue}")),
    ];
    for event in server.client.events(id.job)? {
        let by = event.by.as_ref().map(|by| format!(" at request of {by}")).unwrap_or_default();
        if event.tasks.is_empty() || id.member().is_none_or(|member| event.tasks.contains(member)) {
            let requestor = if event.kind == EventKind::Deleted { event.by.clone() } else { None };
            let entry = frontend::timeline::logged(event);
            rows.push((entry.time, 'S', format!("Job {}{by}", entry.message)));
            rows.extend(requestor.map(|by| (entry.time, 'A', format!("requestor={by}"))));
        }
    }
    let ran = |allocation| format!("Job Run at request of root@{} on {}", site.server, exec_host(allocation));
    for record in records {
        let status = record.status;
        let failure = record.failure.as_ref();
        rows.extend([
            (record.started, 'S', ran(&record.allocation)),
            (record.started, 'A', accounting::started(record)),
            (record.ended, 'M', reasons::ending_of(record)),
            (record.ended, 'S', format!("Exit_status={}", exit_status(status, failure))),
            (record.ended, 'A', accounting::ended(record).1),
        ]);
    }
    let running = detail.iter().flat_map(|detail| &detail.view.runs).filter(|run| is_meant(run.attempt.task));
    rows.extend(running.map(|run| (run.started, 'S', ran(&run.allocation))));
    rows.extend(detail.iter().flat_map(reasons::of_job).map(|why| (site.now, 'L', why)));
    // A node's clock may be behind the server's.
    rows[2..].sort_by_key(|(time, ..)| *time);
    Ok(rows)
}

fn folded(text: &str, width: usize) -> String {
    let mut folded = String::new();
    let mut column = 0;
    for word in text.split_whitespace() {
        if column > 0 && column + word.len() >= width {
            (folded, column) = (folded + "\n" + &" ".repeat(INDENT), 0);
        }
        folded += if column > 0 { " " } else { "" };
        folded += word;
        column += word.len() + 1;
    }
    folded
}
