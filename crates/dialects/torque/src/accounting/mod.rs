//! Writing the daily accounting files: `MM/DD/YYYY HH:MM:SS;TYPE;JOBID;key=value ...`

mod read;

use std::fmt::Write;

use frontend::accounting::{AccountingFormat, AccountingLine, AccountingSource};
use frontend::clock;
use model::accounting::{Failure, Record};
use model::job::{AccountingEvent, EventKind, JobEvent};

pub use self::read::AccountingEntry;
use crate::ids::Id;
use crate::jobs::{exec_host, exit_status};
use crate::request::resources;
use crate::units::{kilobytes, log_time, show_time};

pub(crate) const FORMAT: AccountingFormat = AccountingFormat {
    position_file: "daily-ledger",
    header: "",
    source: AccountingSource::Events(|event, cell, server| {
        let (day, text) = line(event, server)?;
        Some(AccountingLine { file: cell.root().join("server_priv/accounting").join(day), text })
    }),
};

/// The name of the day's file, and the line for it. Nothing for an event that is no milestone.
pub fn line(event: &JobEvent, server: &str) -> Option<(String, String)> {
    let EventKind::AccountingEvent(accounting_event) = &event.kind else { return None };
    let member = if event.tasks.len() == 1 && !matches!(accounting_event, AccountingEvent::Queued(_)) {
        event.tasks.first()
    } else {
        None
    };
    let id = Id::new(event.job, !event.tasks.is_empty(), member).at(server);
    let (kind, text) = match accounting_event {
        AccountingEvent::Queued(queue) => {
            ('Q', queue.as_ref().map(|queue| format!("queue={queue}")).unwrap_or_default())
        }
        AccountingEvent::Started(record) => ('S', started(record)),
        AccountingEvent::Deleted => ('D', format!("requestor={}", event.by.as_deref().unwrap_or_default())),
        AccountingEvent::Cancelled => ('A', String::new()),
        AccountingEvent::Ended(record) => ended(record),
    };
    Some((
        clock::local(event.time).strftime("%Y%m%d").to_string(),
        format!("{};{kind};{id};{text}\n", log_time(event.time)),
    ))
}

/// A user's text cannot pass for another field or another line.
fn word(text: &str) -> String {
    text.replace(|c: char| c.is_whitespace() || model::text::is_unprintable(c) || c == ';', "_")
}

pub(crate) fn started(record: &Record) -> String {
    let Record { user, group, instance, .. } = record;
    let account = record.account.as_ref().map(|account| format!("account={} ", word(account))).unwrap_or_default();
    let member = if record.is_array { format!("-{}", record.step.attempt.task) } else { String::new() };
    let mut text = format!(
        "user={} group={} {account}jobname={}{member} queue={} ",
        word(user),
        word(group),
        word(&record.name),
        instance.queue
    );
    let queued = record.submitted.seconds();
    let start = record.started.seconds();
    let host = record.submission.as_ref().map(|(host, _)| format!("@{host}")).unwrap_or_default();
    let _ = write!(text, "ctime={queued} qtime={queued} etime={queued} start={start} owner={}{host} ", word(user));
    let _ = write!(text, "exec_host={} ", exec_host(&record.allocation));
    for (name, value) in record.submission.iter().flat_map(|(_, resources)| resources::list(resources)) {
        let _ = write!(text, "Resource_List.{}={} ", word(&name), word(&value));
    }
    text
}

/// `E`, or `R` for an attempt after which the job is queued again.
pub(crate) fn ended(record: &Record) -> (char, String) {
    let Record { allocation, usage, .. } = record;
    let slots = allocation.slots();
    let hosts = allocation.hosts().len();
    let end = record.ended.seconds();
    let status = exit_status(record.status, record.failure.as_ref().filter(|failure| **failure != Failure::Signalled));
    let cpu = show_time(usage.cpu_us / 1_000_000);
    let wall = record.ended - record.started;
    let text = format!(
        "{}session=0 total_execution_slots={slots} unique_node_count={hosts} end={end} Exit_status={status} \
        resources_used.cput={cpu} resources_used.mem={} resources_used.vmem={} resources_used.walltime={wall}",
        started(record),
        kilobytes(usage.max_rss_bytes),
        kilobytes(usage.max_vmem_bytes),
    );
    (if record.is_final { 'E' } else { 'R' }, text)
}
