//! A line of Grid Engine's own accounting file as a record, which reads back as the same entry.

use model::accounting::{ExitStatus, Original, Record, Rusage, Usage};
use model::config::short_host_name;
use model::job::{Allocation, Part};
use model::{AttemptId, JobId, QueueInstance, ReservationId, StepId, Timestamp};

use super::entry::{Entry, NONE, RUSAGE, unless};
use super::failed;
use super::line::holds_no_entry;
use crate::report::{DEFAULT_ACCOUNT, GIGABYTE};

/// Nothing for a comment or a blank line.
pub fn read_line(line: &str) -> Result<Option<Record>, String> {
    if holds_no_entry(line) {
        return Ok(None);
    }
    Ok(Some(record(line.parse::<Entry>().map_err(|error| error.to_string())?)))
}

/// Casts saturate, so a figure that is negative or no number is 0.
fn record(entry: Entry) -> Record {
    let whole = |figure: f64| figure.round() as u64;
    let count = |name| RUSAGE.iter().position(|field| *field == name).map_or(0, |at| whole(entry.rusage[at]));
    let instance = QueueInstance { queue: entry.queue.clone(), host: short_host_name(&entry.host) };
    let attempt = AttemptId { job: JobId(entry.job), task: entry.task.max(1), number: 0 };
    let step = entry.step.split('.').next().and_then(|number| number.parse().ok());
    let resources = entry.resources().unwrap_or_default();
    let has_run = entry.started != 0;
    // One that never ran is as old as its submission, for the history's retention.
    let time = |seconds| Timestamp::from_seconds(if has_run { seconds } else { entry.submitted });
    let status = entry.signal().map_or(ExitStatus::Code(entry.exit_status), ExitStatus::Signal);
    Record {
        step: StepId { attempt, step: if entry.step == NONE { 0 } else { step.unwrap_or(1).max(1) } },
        is_array: entry.task != 0,
        is_final: has_run && !matches!(entry.failed, 24 | 25 | 30),
        name: entry.name.clone(),
        user: entry.owner.clone(),
        group: entry.group.clone(),
        account: unless(&entry.account, DEFAULT_ACCOUNT),
        project: unless(&entry.project, NONE),
        department: entry.department.clone(),
        priority: entry.priority,
        requests: resources.hard,
        requested_queues: resources.hard_queues,
        shape: resources.shape,
        reservation: (entry.reservation != 0)
            .then(|| (ReservationId(entry.reservation), Timestamp::from_seconds(entry.reservation_submitted))),
        allocation: Allocation {
            pe: unless(&entry.pe, NONE),
            parts: vec![Part { instance: instance.clone(), slots: entry.slots }],
            ..Allocation::default()
        },
        instance,
        submitted: Timestamp::from_seconds(entry.submitted),
        started: time(entry.started),
        ended: time(entry.ended),
        status: has_run.then_some(status),
        failure: failed::failure(&entry),
        usage: Usage {
            cpu_us: whole(entry.cpu * 1e6),
            mem_kib_seconds: whole(entry.mem * GIGABYTE / 1024.0),
            io_bytes: whole(entry.io * GIGABYTE),
            io_wait_us: whole(entry.io_wait * 1e6),
            max_vmem_bytes: whole(entry.max_vmem),
            max_rss_bytes: count("ru_maxrss").saturating_mul(1024),
            ..Usage::default()
        },
        rusage: Rusage {
            user_us: whole(entry.user_time * 1e6),
            system_us: whole(entry.system_time * 1e6),
            max_rss_kib: count("ru_maxrss"),
            minor_faults: count("ru_minflt"),
            major_faults: count("ru_majflt"),
            blocks_in: count("ru_inblock"),
            blocks_out: count("ru_oublock"),
            voluntary_switches: count("ru_nvcsw"),
            involuntary_switches: count("ru_nivcsw"),
        },
        original: Some(Box::new(Original {
            failed: entry.failed,
            exit_status: entry.exit_status,
            wallclock_ms: whole(entry.wallclock * 1e3),
            mem: entry.mem,
            category: entry.category,
            step: entry.step,
        })),
        ..Record::default()
    }
}
