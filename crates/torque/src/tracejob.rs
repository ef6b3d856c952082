//! `tracejob`. It reads the store, which has all of a job's past, so no count of days narrows it.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use client::reasons;
use model::Timestamp;
use model::api::DetailQuery;
use model::job::EventKind;

use crate::accounting;
use crate::arguments::Syntax;
use crate::fault::report;
use crate::ids::Id;
use crate::jobs::{exec_host, exit_status};
use crate::server::{Server, read_id};
use crate::units::log_time;

const SYNTAX: Syntax =
    Syntax::plain("ac:f:lmn:p:qsvw:z", "tracejob [-a] [-s] [-l] [-m] [-q] [-n days] [-w columns] job...");
const INDENT: usize = 26;

/// With the letter of the log that it stands for.
type Row = (Timestamp, char, String);

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read_with_operands(arguments)?;
    line.refuse("cfp", &SYNTAX)?;
    let width = line.number::<usize>('w', &SYNTAX)?.map(|columns| columns.saturating_sub(INDENT).max(1));
    let (mut server, mut status) = (Server::connect()?, 0);
    for name in line.names() {
        let id = read_id(&name)?;
        let mut rows = match rows(&mut server, id) {
            Ok(rows) => rows,
            Err(error) => {
                status = report("tracejob", crate::fault::Fault::of(error));
                continue;
            }
        };
        rows.retain(|(_, source, _)| !line.has(source.to_ascii_lowercase()));
        writeln!(out, "\nJob: {}\n", id.at(&server.name))?;
        for (time, source, text) in rows {
            writeln!(
                out,
                "{:<20} {source:<5}{}",
                log_time(time),
                width.map_or_else(|| text.clone(), |width| folded(&text, width))
            )?;
        }
    }
    Ok(status)
}

fn rows(server: &mut Server, id: Id) -> Result<Vec<Row>> {
    let (site, detail) = (server.site()?, server.job(id, DetailQuery { reasons: true, ..DetailQuery::default() })?);
    let (job, queue) = (&detail.view.job, site.entry(&detail.view, &[]).queue);
    let is_meant = |task| id.member().is_none_or(|member| member == task);
    let mut rows = vec![
        (job.submitted, 'S', format!("enqueuing into {queue}, state 1 hop 1")),
        (job.submitted, 'A', format!("queue={queue}")),
    ];
    for event in server.client.events(id.job)? {
        let by = event.by.as_ref().map(|by| format!(" at request of {by}")).unwrap_or_default();
        if event.tasks.is_empty() || id.member().is_none_or(|member| event.tasks.contains(member)) {
            let requestor = event.by.clone().filter(|_| event.kind == EventKind::Deleted);
            let entry = client::timeline::logged(event);
            rows.push((entry.time, 'S', format!("Job {}{by}", entry.message)));
            rows.extend(requestor.map(|by| (entry.time, 'A', format!("requestor={by}"))));
        }
    }
    let ran = |allocation| format!("Job Run at request of root@{} on {}", site.server, exec_host(allocation));
    let records = server.client.records_of(id.job)?;
    for record in records.iter().filter(|record| record.step.is_main() && is_meant(record.step.attempt.task)) {
        let (status, failure) = (record.status, record.failure.as_ref());
        rows.extend([
            (record.started, 'S', ran(&record.allocation)),
            (record.started, 'A', accounting::started(record)),
            (record.ended, 'M', reasons::ending(status, failure)),
            (record.ended, 'S', format!("Exit_status={}", exit_status(status, failure))),
            (record.ended, 'A', accounting::ended(record).1),
        ]);
    }
    let running = detail.view.runs.iter().filter(|run| is_meant(run.attempt.task));
    rows.extend(running.map(|run| (run.started, 'S', ran(&run.allocation))));
    rows.extend(detail.waiting.iter().flat_map(|waiting| reasons::waiting(waiting)).map(|why| (site.now, 'L', why)));
    // A node's clock may be behind the server's.
    rows[2..].sort_by_key(|(time, ..)| *time);
    Ok(rows)
}

fn folded(text: &str, width: usize) -> String {
    let (mut folded, mut column) = (String::new(), 0);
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
