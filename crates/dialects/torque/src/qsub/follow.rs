//! Staying with a job until it ends, for `-I` and `-W block=true`.

use std::io::Write;

use anyhow::{Result, ensure};
use client::{Client, Watcher};
use frontend::command::{Interrupt, SIGNAL_LATENCY, complain};
use frontend::reasons;
use model::accounting::Failure;
use model::api::{JobAction, Notice, Selection};
use stream::InteractiveSession;

use crate::Torque;
use crate::ids::Id;
use crate::jobs::exit_status;

/// What `-W block=true` exits with for a job that did not end by itself.
const CUT_SHORT: u8 = 3;

pub fn attend(
    attendance: InteractiveSession,
    mut watcher: Watcher,
    id: Id,
    server: &str,
    out: &mut dyn Write,
) -> Result<u8> {
    let name = id.at(server);
    let cell = watcher.client().cell().clone();
    let mut say = |text: String| out.write_all(text.as_bytes()).and_then(|()| out.flush());
    say(format!("qsub: waiting for job {name} to start\n"))?;
    let ending = attendance.run(|| say(format!("qsub: job {name} ready\n\n")), move || watcher.first_ending());
    if ending.is_err() {
        // Nobody would be there when it started.
        let _ = Client::connect_to(cell)?.control_jobs(Selection::job(id.job), JobAction::Delete { force: false });
    }
    let (status, failure) = ending?;
    if let Some(why) = failure.filter(|why| *why != Failure::Signalled) {
        complain(format_args!("qsub: job {name}: {}", reasons::failure(&Torque, &why)));
    }
    say(format!("\nqsub: job {name} completed\n"))?;
    Ok(status.map_or(1, |status| status.shell_code() as u8))
}

/// Exits as the job did, or as the first member that failed.
pub fn block(mut watcher: Watcher, id: Id, interrupt: &Interrupt) -> Result<u8> {
    let mut first_failure = None;
    while !watcher.is_idle() {
        ensure!(!interrupt.deletes(id.job, watcher.client())?, "interrupted; job {id} has been deleted");
        if let Some(Notice::Ended { status, failure, .. }) = watcher.next(Some(SIGNAL_LATENCY))? {
            let code = exit_status(status, failure.as_ref()).try_into().ok().filter(|_| failure.is_none());
            if code.is_none() {
                complain(format_args!("qsub: job {id}: {}", reasons::ending(&Torque, status, failure.as_ref())));
            }
            first_failure = first_failure.or(Some(code.unwrap_or(CUT_SHORT)).filter(|&code| code != 0));
        }
    }
    Ok(first_failure.unwrap_or(0))
}
