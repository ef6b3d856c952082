//! `qsub`: sends a job to the server, and words its refusal as Torque would.

mod compose;
mod follow;

use std::ffi::OsString;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::Result;
use bstr::ByteSlice;
use client::Watcher;
use frontend::command::warn;
use frontend::follow::Interrupt;
use frontend::reasons;
use model::NameValue;
use model::api::{Refusal, Submission, Submitted};
use model::reason::{Fit, HostReason, InsufficientResource};
use stream::InteractiveSession;

use self::compose::{complete, compose};
use crate::Torque;
use crate::fault::{Code, Fault};
use crate::ids::Id;
use crate::request::options::SYNTAX;
use crate::server::Server;

const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let mut parsed = compose(&SYNTAX.read(arguments)?)?;
    let submit_args = bstr::join(" ", crate::arguments::words(arguments));
    // A value of -v may be a secret, and anyone may read this.
    if !arguments.is_empty() && parsed.job.payload.environment.variables.is_empty() {
        parsed.job.payload.command.written.push(NameValue::new("submit_args", submit_args.to_str_lossy()));
    }
    let only_tasks = parsed.take_array()?;
    let mut server = connect(Duration::from_secs(parsed.client_options.connect_seconds))?;
    parsed.address(&mut server)?;
    server.limit_priority(&mut parsed.job.spec, 0)?;
    parsed.check_group(nix::unistd::getuid().as_raw())?;
    complete(&mut parsed)?;
    for warning in parsed.warnings.drain(..) {
        warn(warning);
    }

    let is_array = parsed.job.spec.array.is_some();
    let client_options = parsed.client_options;
    let session = parsed
        .job
        .spec
        .interactive
        .then(|| InteractiveSession::prepare(&mut parsed.job.payload, server.client.cell(), true));
    let session = session.transpose()?;
    let interrupt = (client_options.block && session.is_none()).then(Interrupt::catch).transpose()?;
    let submission = Submission { only_tasks, successors: parsed.depend.before, ..parsed.job.build() };
    let mut watcher = Watcher::new(server.client);
    let submitted = submit(&mut watcher, submission, session.is_some() || client_options.block)
        .map_err(|fault| Fault::new(fault.status, format_args!("submit error ({fault})")))?;
    let id = Id::new(submitted.job, is_array, None);
    for warning in &submitted.warnings {
        warn(warning);
    }
    if let Some(fit) = &submitted.never_runs {
        warn(format_args!(
            "no queue can run job {id}; it waits until that changes: {}",
            reasons::deciding(&Torque, fit)
        ));
    }
    if let Some(session) = session {
        return follow::attach(session, watcher, id, &server.name, out);
    } else if !client_options.silent {
        writeln!(out, "{}", id.at(&server.name))?;
    }
    let Some(interrupt) = interrupt else { return Ok(0) };
    out.flush()?;
    follow::block(watcher, id, &interrupt)
}

fn connect(timeout: Duration) -> Result<Server> {
    let started = Instant::now();
    loop {
        match Server::connect() {
            Err(_) if started.elapsed() < timeout => std::thread::sleep(RECONNECT_PAUSE),
            result => return result,
        }
    }
}

/// Torque refuses nodes that it does not have, and leaves other wants to the scheduler.
fn is_for_the_server_to_refuse(fit: &Fit, submission: &Submission) -> bool {
    let names_nodes = NameValue::find(&submission.spec.resources.written, "nodes").is_some();
    match fit.funnel.last().map(|stage| &stage.host_reason) {
        Some(HostReason::Admission(_) | HostReason::UserBarred { .. }) => true,
        Some(HostReason::Mismatch { complex, .. }) => complex == "h_rt",
        Some(HostReason::Consumable(InsufficientResource { complex, .. }) | HostReason::NotOffered { complex, .. }) => {
            names_nodes && ["slots", model::units::GPU].contains(&complex.as_str())
        }
        _ => names_nodes && fit.considered > 0,
    }
}

fn submit(watcher: &mut Watcher, submission: Submission, watch: bool) -> Result<Submitted, Fault> {
    let mut send = |must_fit| {
        let submission = Submission { must_fit, ..submission.clone() };
        if watch { watcher.submit(submission) } else { watcher.client().submit(submission) }
    };
    let refusal = match send(true) {
        Err(client::Error::Refused(refusal)) => refusal,
        other => return Ok(other?),
    };
    match &refusal {
        Refusal::NoSuitableQueue(fit) if !is_for_the_server_to_refuse(fit, &submission) => Ok(send(false)?),
        Refusal::NoSuitableQueue(fit) => match fit.funnel.last().map(|stage| &stage.host_reason) {
            Some(HostReason::Admission(error)) => {
                let queue = fit.funnel.iter().rev().flat_map(|stage| &stage.closest).map(|it| it.queue.clone()).next();
                Err(Refusal::Admission { queue: queue.unwrap_or_default(), error: error.clone() }.into())
            }
            Some(HostReason::UserBarred { .. }) => Err(Code::UNAUTHORIZED.because(reasons::deciding(&Torque, fit))),
            _ => Err(refusal.into()),
        },
        Refusal::NoSuchJob(_) | Refusal::NoSuchTasks { .. } => Err(Code::BAD_DEPENDENCY.because(refusal)),
        _ => Err(refusal.into()),
    }
}
