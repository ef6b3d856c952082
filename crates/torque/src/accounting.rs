//! The daily accounting files: `MM/DD/YYYY HH:MM:SS;TYPE;JOBID;key=value ...`

use std::fmt::Write;

use client::clock;
use jiff::civil::DateTime;
use model::accounting::{Failure, Record};
use model::job::{EventKind, JobEvent, Milestone};
use model::{JobId, TaskId};

use crate::ids::{Id, digits};
use crate::jobs::{exec_host, exit_status};
use crate::request::resources;
use crate::units::{LOG_TIME, kilobytes, log_time, show_time};

/// The name of the day's file, and the line for it. Nothing for an event that is no milestone.
pub fn line(event: &JobEvent, server: &str) -> Option<(String, String)> {
    let EventKind::Milestone(milestone) = &event.kind else { return None };
    let member = event.tasks.first().filter(|_| event.tasks.len() == 1 && !matches!(milestone, Milestone::Queued(_)));
    let id = Id::new(event.job, !event.tasks.is_empty(), member).at(server);
    let (kind, text) = match milestone {
        Milestone::Queued(queue) => ('Q', queue.as_ref().map(|queue| format!("queue={queue}")).unwrap_or_default()),
        Milestone::Started(record) => ('S', started(record)),
        Milestone::Deleted => ('D', format!("requestor={}", event.by.as_deref().unwrap_or_default())),
        Milestone::Cancelled => ('A', String::new()),
        Milestone::Ended(record) => ended(record),
    };
    Some((
        clock::local(event.time).strftime("%Y%m%d").to_string(),
        format!("{};{kind};{id};{text}\n", log_time(event.time)),
    ))
}

/// A user's text cannot pass for another field or another line.
fn word(text: &str) -> String {
    text.replace(|c: char| c.is_whitespace() || c.is_control() || c == ';', "_")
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
    let (queued, start) = (record.submitted.seconds(), record.started.seconds());
    let host = record.submission.as_ref().map(|(host, _)| format!("@{host}")).unwrap_or_default();
    let _ = write!(text, "ctime={queued} qtime={queued} etime={queued} start={start} owner={}{host} ", word(user));
    let _ = write!(text, "exec_host={} ", exec_host(&record.allocation));
    for (name, value) in record.submission.iter().flat_map(|(_, demand)| resources::list(demand)) {
        let _ = write!(text, "Resource_List.{}={} ", word(&name), word(&value));
    }
    text
}

/// `E`, or `R` for an attempt after which the job is queued again.
pub(crate) fn ended(record: &Record) -> (char, String) {
    let Record { allocation, usage, .. } = record;
    let (slots, hosts, end) = (allocation.slots(), allocation.hosts().len(), record.ended.seconds());
    let status = exit_status(record.status, record.failure.as_ref().filter(|failure| **failure != Failure::Signalled));
    let (cpu, wall) = (show_time(usage.cpu_us / 1_000_000), record.ended - record.started);
    let text = format!(
        "{}session=0 total_execution_slots={slots} unique_node_count={hosts} end={end} Exit_status={status} \
        resources_used.cput={cpu} resources_used.mem={} resources_used.vmem={} resources_used.walltime={wall}",
        started(record),
        kilobytes(usage.max_rss_bytes),
        kilobytes(usage.max_vmem_bytes),
    );
    (if record.is_final { 'E' } else { 'R' }, text)
}

/// One line of any Torque's accounting.
#[derive(Clone, Debug, PartialEq)]
pub struct Line<'a> {
    /// In the server's own time zone.
    pub time: DateTime,
    pub kind: char,
    pub job: JobId,
    pub member: Option<TaskId>,
    pub fields: Vec<(&'a str, &'a str)>,
}

impl<'a> Line<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let [time, kind, id, rest] = text.trim_start_matches('\u{feff}').splitn(4, ';').collect::<Vec<_>>()[..] else {
            return Err("it is not TIME;TYPE;JOB;TEXT".into());
        };
        let time = DateTime::strptime(LOG_TIME, time).map_err(|_| format!("\"{time}\" is not MM/DD/YYYY HH:MM:SS"))?;
        let kind = kind.parse().map_err(|_| format!("the type \"{kind}\" is not one letter"))?;
        let id = Id::parse(id).ok_or_else(|| format!("\"{id}\" is not the id of a job"))?;
        let fields = rest.split_whitespace().filter_map(|field| field.split_once('=')).collect();
        Ok(Self { time, kind, job: id.job, member: id.member(), fields })
    }

    /// Servers differ in the case of their keys.
    pub fn field(&self, key: &str) -> Option<&'a str> {
        self.fields.iter().find(|(known, _)| known.eq_ignore_ascii_case(key)).map(|(_, value)| *value)
    }

    /// A time such as `resources_used.walltime`.
    pub fn seconds(&self, key: &str) -> Result<Option<u64>, String> {
        self.field(key).map(crate::units::time).transpose()
    }

    /// A size such as `resources_used.mem`.
    pub fn bytes(&self, key: &str) -> Result<Option<u64>, String> {
        self.field(key).map(crate::units::size).transpose()
    }

    /// Each host of `exec_host` with its count of processors, from `n/7+n/6`, `c1/0-3,5` or `c1/0*13`.
    pub fn processors(&self) -> Result<Vec<(&'a str, u64)>, String> {
        let mut hosts: Vec<(&str, u64)> = Vec::new();
        for entry in self.field("exec_host").into_iter().flat_map(|list| list.split('+')) {
            let (host, numbers) = entry.split_once('/').unwrap_or((entry, "0"));
            let count = match numbers.split_once('*') {
                Some((_, count)) => digits(count).ok_or_else(|| format!("\"{entry}\" has no count after its *"))?,
                None => crate::ids::members(numbers)?.len(),
            };
            match hosts.iter_mut().find(|(known, _)| *known == host) {
                Some((_, sum)) => *sum = sum.saturating_add(count),
                None => hosts.push((host, count)),
            }
        }
        Ok(hosts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_of_old_and_new_servers_are_read() {
        let text = "03/04/2024 10:30:00;E;7-2.h.org;Exit_status=271 exec_host=n/7+c1/0-3,5+n/6+c2/0*13 Resource_List.nodes=2:ppn=4 \
            resources_used.mem=2kb resources_used.walltime=01:00:01\r";
        let line = Line::parse(text).unwrap();
        assert_eq!((line.kind, line.job, line.member), ('E', JobId(7), Some(2)));
        assert_eq!((line.field("exit_status"), line.field("Resource_List.nodes")), (Some("271"), Some("2:ppn=4")));
        assert_eq!(line.processors().unwrap(), [("n", 2), ("c1", 5), ("c2", 13)]);
        assert_eq!(
            (line.bytes("resources_used.mem"), line.seconds("resources_used.walltime")),
            (Ok(Some(2048)), Ok(Some(3601)))
        );
        assert!(["", "a;E;1;", "03/04/2024 10:30:00;E;x;"].iter().all(|text| Line::parse(text).is_err()));
    }
}
