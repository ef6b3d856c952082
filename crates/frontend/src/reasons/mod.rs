//! The scheduler's reasons, in words. Every front end takes them from here.
//!
//! A reason names the resource, the amounts and the object that set them. Each is one line with the job as its
//! unspoken subject, so that it reads after "job 7" as well as under "scheduling info:".

mod host_reason;
#[cfg(test)]
mod tests;

use model::accounting::{ExitStatus, Failure};
use model::job::{Allocation, Condition, HoldKinds};
use model::reason::{Fit, HoldReason, JobReason, PassedOverReason, Remedy, Stage, Stuck, Waiting};
use model::{QueueInstance, TaskSet, Timestamp};
use nix::sys::signal::Signal;

pub use host_reason::condition;

use self::host_reason::Evidence;
use crate::clock;
pub use crate::text::count;
use crate::text::{first_of, some_of};

/// The deciding constraint, on one line.
pub fn deciding(fit: &Fit) -> String {
    if let Some(allocation) = &fit.allocation {
        return format!("there is room for it in {}", placement(allocation));
    }
    let last = fit.funnel.last().map(|last| stage(fit, last));
    match (&fit.job_reason, last) {
        (
            Some(short @ (JobReason::TooFewSlots { .. } | JobReason::TooFewPlaces { .. } | JobReason::NoMasterQueue)),
            Some(last),
        ) => {
            format!("{}: {last}", job_reason(short))
        }
        (Some(other), _) => job_reason(other),
        (None, Some(last)) => last,
        (None, None) => job_reason(&JobReason::NoQueues),
    }
}

/// Everything that keeps a job waiting, a line each, the deciding reason first.
pub fn waiting(waiting: &Waiting) -> Vec<String> {
    let fit = &waiting.fit;
    let mut lines: Vec<String> = waiting.hold_reasons.iter().map(hold_reason).collect();
    if fit.allocation.is_none() || lines.is_empty() {
        lines.push(deciding(fit));
    }
    if fit.allocation.is_none() {
        let others = fit.funnel.iter().rev().skip(1);
        lines.extend(others.map(|other| format!("on {}: {}", count(other.hosts, "other host"), stage(fit, other))));
        lines.extend((!fit.possible).then(|| NEVER.to_owned()));
        lines.extend(fit.remedy.as_ref().map(remedy));
    }
    lines.extend(ahead(waiting));
    lines.extend(forecast(waiting));
    lines
}

/// For a host on which the job runs.
pub fn silent_host(host: &str, last_heard: Option<Timestamp>) -> String {
    let since = last_heard.map_or("the master started".into(), clock::show);
    format!("{host} has been silent since {since}, so what has become of the job there is unknown")
}

pub const NEVER: &str = "it can never run on this cluster as it is configured, however long it waits";

/// What stopped the hosts of one stage of `fit`'s funnel.
pub fn stage(fit: &Fit, stage: &Stage) -> String {
    // A superlative holds only among the hosts that reached this check.
    let among = if stage.hosts >= fit.considered { "any host" } else { "any of these hosts" };
    let spreads = matches!(fit.job_reason, Some(JobReason::TooFewSlots { .. }));
    Evidence { closest: &stage.closest, among, spreads }.words(&stage.host_reason)
}

/// Why jobs pass over the free slots of `instance`.
pub fn refused(why: &PassedOverReason, instance: &QueueInstance) -> String {
    match why {
        PassedOverReason::Here(here) => {
            Evidence { closest: std::slice::from_ref(instance), among: "this host", spreads: false }.words(here)
        }
        PassedOverReason::Everywhere(everywhere) => job_reason(everywhere),
    }
}

fn job_reason(job_reason: &JobReason) -> String {
    match job_reason {
        JobReason::NoQueues => "no host has a queue".into(),
        JobReason::NoSuchPe { pe } => format!("no parallel environment matches \"{pe}\""),
        JobReason::TooFewSlots { pe, wanted, offered } => {
            format!("needs {} in parallel environment \"{pe}\" and can get {offered}", count(*wanted, "slot"))
        }
        JobReason::TooFewPlaces { wanted, slots, found, distinct_hosts } => match (distinct_hosts, slots) {
            (true, _) => {
                format!("needs {} with {} each and can get {found}", count(*wanted, "host"), count(*slots, "slot"))
            }
            (false, 1) => format!("needs {} and can get {found}", count(*wanted, "slot")),
            (false, _) => format!("needs {} of {slots} slots and can get {found}", count(*wanted, "chunk")),
        },
        JobReason::NotAMultiple { pe, per_host } => {
            format!("asks for no multiple of {per_host} slots (allocation_rule of parallel environment \"{pe}\")")
        }
        JobReason::NoMasterQueue => "no queue of its -masterq list has room for its script".into(),
        JobReason::UserJobLimit { limit } => {
            format!("its owner already has {} running (maxujobs of the scheduler configuration)", count(*limit, "job"))
        }
        JobReason::ReservationNotOpen { reservation, start } => {
            format!("advance reservation {reservation} does not begin until {}", clock::show(*start))
        }
        JobReason::ReservationEndsFirst { reservation, end, run_time } => {
            format!("wants to run for {run_time}, and advance reservation {reservation} ends at {}", clock::show(*end))
        }
    }
}

pub fn hold_reason(hold_reason: &HoldReason) -> String {
    match hold_reason {
        HoldReason::Held { tasks, kinds, by_restore } => {
            let names = hold_names(*kinds);
            let letters: String = names.iter().map(|name| &name[..1]).collect();
            let cause = if *by_restore { ", set when a backup was restored, as it may have run since" } else { "" };
            format!("{} hold{}{cause}; \"qrls -h {letters}\" releases it", names.join(" and "), on_tasks(tasks))
        }
        HoldReason::Predecessor { job, name, condition, stuck_on } => {
            let until = match condition {
                Condition::Ended => "to end",
                Condition::Succeeded => "to succeed",
                Condition::TaskEnded => "to end, task by task",
                Condition::Failed => "to fail",
                Condition::Started => "to start",
            };
            let stuck = stuck_on.map(|(culprit, how)| {
                let subject = if culprit == *job { "which".into() } else { format!("and job {culprit} before it") };
                match how {
                    Stuck::InError => format!(", {subject} is in the error state until \"qmod -cj {culprit}\" or qdel"),
                    Stuck::Held => format!(", {subject} is held until \"qrls {culprit}\""),
                }
            });
            format!("waits for job {job} (\"{name}\") {until}{}", stuck.unwrap_or_default())
        }
        HoldReason::UnnamedPredecessors(jobs) => format!("waits for {} yet to be submitted", count(*jobs, "more job")),
        HoldReason::Error { task, message } => {
            format!("task {task} is in the error state until \"qmod -cj\": {message}")
        }
        HoldReason::StartTime(time) => format!("may not start before {} (-a)", clock::show(*time)),
        HoldReason::RunningTasks { setting, limit } => {
            format!("already has {} running, the most that {setting} allows", count(*limit, "task"))
        }
    }
}

pub fn remedy(remedy: &Remedy) -> String {
    match remedy {
        Remedy::Request { complex, value } => format!("it would start now with -l {complex}={value}"),
        Remedy::DropRequest { complex } => format!("it would start now without its request for {complex}"),
        Remedy::DropQueueList => "it would start now without its -q list".into(),
        Remedy::Slots(slots) => format!("it would start now with {}", count(*slots, "slot")),
    }
}

/// The jobs that go first, if any do.
pub fn ahead(waiting: &Waiting) -> Option<String> {
    let first = first_of(&waiting.first_ahead, waiting.ahead);
    (waiting.ahead > 0).then(|| format!("behind {} of higher priority: {first}", count(waiting.ahead, "job")))
}

pub fn forecast(waiting: &Waiting) -> Option<String> {
    let kept = if waiting.reserved { "room is being kept for it" } else { "there should be room for it" };
    match waiting.forecast.filter(|_| waiting.fit.allocation.is_none()) {
        Some(time) => Some(format!("{kept} by {}, if running jobs use all their time", clock::show(time))),
        None => waiting.reserved.then(|| kept.into()),
    }
}

/// `all.q@node1`, or `all.q@node1 (2 slots), all.q@node2 (1 slot)`.
pub fn placement(allocation: &Allocation) -> String {
    if allocation.slots() == 1 {
        return allocation.master().to_string();
    }
    some_of(allocation.parts.iter().map(|part| format!("{} ({})", part.instance, count(part.slots, "slot"))))
}

pub fn hold_names(kinds: HoldKinds) -> Vec<&'static str> {
    let all = [(kinds.user, "user"), (kinds.operator, "operator"), (kinds.system, "system")];
    all.into_iter().filter_map(|(held, name)| held.then_some(name)).collect()
}

/// How an attempt ended.
pub fn ending(status: Option<ExitStatus>, failure: Option<&Failure>) -> String {
    match (failure, status) {
        (None | Some(Failure::Signalled), Some(ExitStatus::Signal(number))) => {
            let name =
                Signal::try_from(number).map_or_else(|_| format!("signal {number}"), |signal| signal.to_string());
            format!("ended by {name}, which the scheduler did not send")
        }
        (Some(failure), _) => failure.to_string(),
        (None, Some(ExitStatus::Code(0))) => "succeeded".into(),
        (None, Some(ExitStatus::Code(code))) => format!("exited with status {code}"),
        (None, None) => "never ran".into(),
    }
}

/// The one task of a job that is no array goes without saying.
fn on_tasks(tasks: &TaskSet) -> String {
    match (tasks.len(), tasks.first()) {
        (0, _) | (1, Some(1)) => String::new(),
        (1, _) => format!(" on task {tasks}"),
        _ => format!(" on tasks {tasks}"),
    }
}
