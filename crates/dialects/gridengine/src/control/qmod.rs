//! `qmod`: suspending, requeueing and clearing jobs; those and disabling for queues.

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use bstr::BStr;
use client::Client;
use frontend::flag::Help;
use frontend::reasons;
use model::Name;
use model::api::{JobAction, JobKey, JobOutcome, JobRef, QueueAction, QueueOutcome, Refusal, Selection};

use super::selection::{NamesMean, TASKS, scoped, select};
use super::subjects;
use crate::GridEngine;
use crate::options::notation;
use crate::usage::{self, Flag, HELP};
use crate::users::user_name;
use crate::words::{self, Word};

/// A flag, and what it does to the jobs or queues that follow it.
struct Verb {
    flag: Flag,
    long: &'static str,
    jobs: Option<JobAction>,
    queues: Option<QueueAction>,
}

const fn verb([name, long, help]: [&'static str; 3], jobs: Option<JobAction>, queues: Option<QueueAction>) -> Verb {
    Verb { flag: Flag::switch(name, help), long, jobs, queues }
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

const FORCE: Flag = Flag::switch("-f", "also send back jobs that are not rerunnable");

pub const USAGE: Help = Help { synopsis: "qmod [-f] option job[.tasks],...|queue,...", flags };

fn flags() -> Vec<Flag> {
    VERBS.iter().map(|verb| verb.flag).chain([FORCE, HELP, TASKS]).collect()
}

pub fn qmod(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let arguments: Vec<OsString> = arguments.iter().map(short_form).collect();
    let mut words = words::split(&arguments, &flags())?;
    if words::wants_help(&words) {
        return usage::help(out, &USAGE);
    }
    let force = words.extract_if(.., |word| *word == Word::Flag(FORCE.name, "")).count() > 0;
    let orders = orders(&words)?;
    let mut session = Session { client: Client::connect()?, user: user_name(), force, status: 0, out };
    for order in orders {
        session.carry_out(order)?;
    }
    Ok(session.status)
}

fn short_form(word: &OsString) -> OsString {
    match VERBS.iter().find(|verb| word == verb.long) {
        Some(verb) => verb.flag.name.into(),
        None if word == "--force" => FORCE.name.into(),
        None => word.clone(),
    }
}

/// A verb with what follows it. A target that has a name and no tasks may be a queue.
struct Order {
    verb: &'static Verb,
    targets: Vec<JobRef>,
}

fn orders(words: &[Word]) -> Result<Vec<Order>> {
    const NO_VERB: &str = "an option must say what to do; -help lists them";
    ensure!(!words.is_empty(), NO_VERB);
    let verb_of = |word: &Word| VERBS.iter().find(|verb| *word == Word::Flag(verb.flag.name, ""));
    let order = |words: &[Word]| {
        let verb = verb_of(&words[0]).context(NO_VERB)?;
        let rest = &words[1..];
        let targets = if verb.jobs.is_some() { select(rest)?.jobs } else { queue_names(verb, rest)? };
        ensure!(!targets.is_empty(), "option {} must be followed by what it acts on", verb.flag.name);
        Ok(Order { verb, targets })
    };
    words.chunk_by(|_, next| verb_of(next).is_none()).map(order).collect()
}

fn queue_names(verb: &Verb, words: &[Word]) -> Result<Vec<JobRef>> {
    let mut names = Vec::new();
    for &word in words {
        let Word::Operand(list) = word else { bail!("option {} acts on queues, which have no tasks", verb.flag.name) };
        names.extend(notation::items(BStr::new(list))?);
    }
    Ok(names.into_iter().map(|name| JobRef { key: JobKey::Name(name.into()), tasks: None }).collect())
}

struct Session<'a> {
    client: Client,
    user: Name,
    force: bool,
    status: u8,
    out: &'a mut dyn Write,
}

impl Session<'_> {
    fn carry_out(&mut self, Order { verb, targets }: Order) -> Result<()> {
        let mut jobs = Vec::new();
        for target in targets {
            let was_queue = match (&target.key, target.tasks, verb.queues) {
                (JobKey::Name(name), None, Some(action)) => self.queues(name, action, verb.jobs.is_some())?,
                _ => false,
            };
            if !was_queue {
                jobs.push(target);
            }
        }
        match verb.jobs {
            Some(action) if !jobs.is_empty() => self.jobs(Selection { jobs, users: Vec::new() }, action),
            _ => Ok(()),
        }
    }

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
        let user = &self.user;
        let host = cell::host_name()?;
        for outcome in self.client.control_queues(vec![pattern.clone()], action)? {
            match outcome {
                QueueOutcome::Unchanged(queue) if matches!(action, QueueAction::RequeueJobs { .. }) => {
                    usage::warn(format_args!("{queue} runs no job that is rerunnable"))
                }
                QueueOutcome::Done(queue) | QueueOutcome::Unchanged(queue) if self.force => {
                    writeln!(self.out, "{user}@{host} forced state change of \"{queue}\" ({state})")?
                }
                QueueOutcome::Done(queue) => {
                    writeln!(self.out, "{user}@{host} changed state of \"{queue}\" ({state})")?
                }
                QueueOutcome::Unchanged(queue) => {
                    writeln!(self.out, "Queue instance \"{queue}\" is already in the specified state: {state}")?
                }
                QueueOutcome::Refused(Refusal::Unknown { .. }) if may_be_job => return Ok(false),
                QueueOutcome::Refused(refusal) => {
                    writeln!(self.out, "{}", reasons::refusal(&GridEngine, &refusal))?;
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
        let user = &self.user;
        let host = cell::host_name()?;
        let out = &mut *self.out;
        for outcome in self.client.control_jobs(selection, action)? {
            match outcome {
                JobOutcome::Done { job, tasks } | JobOutcome::Stopping { job, tasks } => {
                    for it in subjects(job, &tasks) {
                        match action {
                            JobAction::Suspend => writeln!(out, "{user} - suspended {it}"),
                            JobAction::Resume => writeln!(out, "{user} - unsuspended {it}"),
                            JobAction::ClearError => writeln!(out, "{user}@{host} cleared error state of {it}"),
                            _ => writeln!(out, "Pushed rescheduling of {it}"),
                        }?;
                    }
                }
                JobOutcome::Unchanged { job, tasks } => {
                    for it in subjects(job, &tasks) {
                        match action {
                            JobAction::Suspend => writeln!(out, "{user} - {it} is already suspended, or does not run"),
                            JobAction::Resume => writeln!(out, "{user} - {it} is already unsuspended"),
                            JobAction::ClearError => writeln!(out, "J{} is not in error state", &it[1..]),
                            _ => writeln!(out, "{it} does not run, or is not rerunnable"),
                        }?;
                    }
                }
                JobOutcome::Refused(refusal) => {
                    match refusal {
                        Refusal::NoSuchJob(key) => writeln!(out, "invalid queue or job \"{key}\"")?,
                        refusal => writeln!(out, "{}", reasons::refusal(&GridEngine, &refusal))?,
                    }
                    self.status = 1;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_verb_takes_what_follows_it_and_only_jobs_have_tasks() {
        let disable = Word::Flag("-d", "");
        let suspend = Word::Flag("-sj", "");
        let tasks = Word::Flag("-t", "3");
        let read = orders(&[disable, Word::Operand("a.q,1"), suspend, Word::Operand("7"), tasks]).unwrap();
        let shape: Vec<_> = read.iter().map(|order| (order.verb.flag.name, order.targets.len())).collect();
        assert_eq!(shape, [("-d", 2), ("-sj", 1)]);
        assert!(read[1].targets[0].tasks.is_some());

        let refused = orders(&[disable, Word::Operand("a.q"), tasks]).err().expect("it was accepted");
        assert_eq!(refused.to_string(), "option -d acts on queues, which have no tasks");
    }
}
