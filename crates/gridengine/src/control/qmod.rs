//! `qmod`: suspending, requeueing and clearing jobs; those and disabling for queues.

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Context, Result, ensure};
use bstr::BStr;
use client::Client;
use model::Name;
use model::api::{JobAction, JobKey, JobOutcome, QueueAction, QueueOutcome, Refusal, Selection};

use super::{HELP, NamesMean, TASKS, Word, job_refs, scoped, select, subjects, user_name, words};
use crate::options::notation;
use crate::usage::{self, Flag};

/// A flag, and what it does to the jobs or queues that follow it.
struct Verb {
    flag: Flag,
    long: &'static str,
    jobs: Option<JobAction>,
    queues: Option<QueueAction>,
}

const fn verb([name, long, help]: [&'static str; 3], jobs: Option<JobAction>, queues: Option<QueueAction>) -> Verb {
    Verb { flag: Flag::new(name, "", help), long, jobs, queues }
}

const REQUEUE: Option<JobAction> = Some(JobAction::Requeue { force: false });
const REQUEUE_ALL: Option<QueueAction> = Some(QueueAction::RequeueJobs { force: false });

#[rustfmt::skip]
const VERBS: &[Verb] = &[
    verb(["-c", "--clear", "-cj or -cq"], Some(JobAction::ClearError), Some(QueueAction::ClearError)),
    verb(["-cj", "--clearjob", "clear the error state of jobs"], Some(JobAction::ClearError), None),
    verb(["-cq", "--clearqueue", "clear the error state of queues"], None, Some(QueueAction::ClearError)),
    verb(["-d", "--disable", "start no more jobs in these queues"], None, Some(QueueAction::Disable)),
    verb(["-e", "--enable", "enable queues"], None, Some(QueueAction::Enable)),
    verb(["-r", "--reschedule", "-rj or -rq"], REQUEUE, REQUEUE_ALL),
    verb(["-rj", "--reschedulejob", "send running jobs back to the queue"], REQUEUE, None),
    verb(["-rq", "--reschedulequeue", "send back all jobs that run in these queues"], None, REQUEUE_ALL),
    verb(["-s", "--suspend", "-sj or -sq"], Some(JobAction::Suspend), Some(QueueAction::Suspend)),
    verb(["-sj", "--suspendjob", "suspend jobs"], Some(JobAction::Suspend), None),
    verb(["-sq", "--suspendqueue", "suspend queues and their jobs"], None, Some(QueueAction::Suspend)),
    verb(["-us", "--unsuspend", "-usj or -usq"], Some(JobAction::Resume), Some(QueueAction::Resume)),
    verb(["-usj", "--unsuspendjob", "resume jobs"], Some(JobAction::Resume), None),
    verb(["-usq", "--unsuspendqueue", "resume queues"], None, Some(QueueAction::Resume)),
];

const FORCE: Flag = Flag::new("-f", "", "also send back jobs that are not rerunnable");

pub fn qmod(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let flags: Vec<Flag> = VERBS.iter().map(|verb| verb.flag).chain([FORCE, HELP, TASKS]).collect();
    let short = |word: &OsString| match VERBS.iter().find(|verb| word == verb.long) {
        Some(verb) => verb.flag.name.into(),
        None if word == "--force" => FORCE.name.into(),
        None => word.clone(),
    };
    let arguments: Vec<OsString> = arguments.iter().map(short).collect();
    let (mut orders, mut force) = (Vec::<(&Verb, Selection)>::new(), false);
    for word in words(&arguments, &flags)? {
        match word {
            Word::Flag("-help", _) => {
                return Ok(usage::help(out, "qmod [-f] option job[.tasks],...|queue,...", &flags).map(|()| 0)?);
            }
            Word::Flag("-f", _) => force = true,
            Word::Flag(name, _) if name != TASKS.name => {
                orders.extend(VERBS.iter().find(|verb| verb.flag.name == name).map(|verb| (verb, Selection::default())))
            }
            word => {
                let (verb, targets) = orders.last_mut().context("an option must say what to do; -help lists them")?;
                match word {
                    Word::Operand(list) if verb.jobs.is_none() => {
                        let queue = |name: &str| model::api::JobRef { key: JobKey::Name(name.into()), tasks: None };
                        targets.jobs.extend(notation::items(BStr::new(list))?.map(queue));
                    }
                    Word::Operand(list) => targets.jobs.extend(job_refs(list)?),
                    word => select(targets, &word)?,
                }
            }
        }
    }
    ensure!(!orders.is_empty(), "an option must say what to do; -help lists them");
    for (verb, targets) in &orders {
        ensure!(!targets.jobs.is_empty(), "option {} must be followed by what it acts on", verb.flag.name);
    }

    let mut session = Session { client: Client::connect()?, user: user_name(), force, status: 0, out };
    for (verb, targets) in orders {
        let mut jobs = Selection::default();
        for target in targets.jobs {
            let was_queue = match (&target.key, verb.queues) {
                (JobKey::Name(name), Some(action)) => session.queues(name, action, verb.jobs.is_some())?,
                _ => false,
            };
            jobs.jobs.extend((!was_queue).then_some(target));
        }
        if let Some(action) = verb.jobs.filter(|_| !jobs.jobs.is_empty()) {
            session.jobs(jobs, action)?;
        }
    }
    Ok(session.status)
}

struct Session<'a> {
    client: Client,
    user: Name,
    force: bool,
    status: u8,
    out: &'a mut dyn Write,
}

impl Session<'_> {
    /// Returns false, having done nothing, if no queue has that name and it `may_be_job`.
    fn queues(&mut self, pattern: &Name, mut action: QueueAction, may_be_job: bool) -> Result<bool> {
        let state = match &mut action {
            QueueAction::Disable => "disabled",
            QueueAction::Enable => "enabled",
            QueueAction::Suspend => "suspended",
            QueueAction::Resume => "unsuspended",
            QueueAction::ClearError => "no error",
            QueueAction::Clean => "cleaned",
            QueueAction::RequeueJobs { force } => {
                *force = self.force;
                "rescheduled"
            }
        };
        let (user, host) = (&self.user, wire::cell::host_name()?);
        for outcome in self.client.control_queues(vec![pattern.clone()], action)? {
            match outcome {
                QueueOutcome::Done(queue) => {
                    writeln!(self.out, "{user}@{host} changed state of \"{queue}\" ({state})")?
                }
                QueueOutcome::Unchanged(queue) => {
                    writeln!(self.out, "Queue instance \"{queue}\" is already in the specified state: {state}")?
                }
                QueueOutcome::Refused(Refusal::Unknown { .. }) if may_be_job => return Ok(false),
                QueueOutcome::Refused(refusal) => {
                    writeln!(self.out, "{refusal}")?;
                    self.status = 1;
                }
            }
        }
        Ok(true)
    }

    fn jobs(&mut self, selection: Selection, mut action: JobAction) -> Result<()> {
        if let JobAction::Requeue { force } = &mut action {
            *force = self.force;
        }
        let selection = scoped(&mut self.client, selection, NamesMean::AllThatTheCallerControls)?;
        let (user, out) = (&self.user, &mut *self.out);
        for outcome in self.client.control_jobs(selection, action)? {
            match outcome {
                JobOutcome::Done { job, tasks } | JobOutcome::Stopping { job, tasks } => subjects(job, &tasks)
                    .try_for_each(|it| match action {
                        JobAction::Suspend => writeln!(out, "{user} - suspended {it}"),
                        JobAction::Resume => writeln!(out, "{user} - unsuspended {it}"),
                        JobAction::ClearError => writeln!(out, "{user} cleared error state of {it}"),
                        _ => writeln!(out, "Pushed rescheduling of {it}"),
                    })?,
                JobOutcome::Unchanged { job, tasks } => subjects(job, &tasks).try_for_each(|it| match action {
                    JobAction::Suspend => writeln!(out, "{user} - {it} is already suspended, or does not run"),
                    JobAction::Resume => writeln!(out, "{user} - {it} is already unsuspended"),
                    JobAction::ClearError => writeln!(out, "{it} is not in error state"),
                    _ => writeln!(out, "{it} does not run, or is not rerunnable"),
                })?,
                JobOutcome::Refused(refusal) => {
                    match refusal {
                        Refusal::NoSuchJob(key) => writeln!(out, "invalid queue or job \"{key}\"")?,
                        refusal => writeln!(out, "{refusal}")?,
                    }
                    self.status = 1;
                }
            }
        }
        Ok(())
    }
}
