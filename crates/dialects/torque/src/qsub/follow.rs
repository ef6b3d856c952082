//! Staying with a job until it ends, for `-I` and `-W block=true`.

use std::io::Write;

use anyhow::{Result, ensure};
use client::Watcher;
use frontend::command::complain;
use frontend::follow::{self, Interrupt, Waited};
use frontend::reasons;
use model::accounting::Failure;
use model::api::Notice;
use stream::InteractiveSession;

use crate::Torque;
use crate::ids::Id;
use crate::jobs::exit_status;

/// What `-W block=true` exits with for a job that did not end by itself.
const CUT_SHORT: u8 = 3;

pub fn attach(session: InteractiveSession, watcher: Watcher, id: Id, server: &str, out: &mut dyn Write) -> Result<u8> {
    let name = id.at(server);
    let mut say = |text: String| out.write_all(text.as_bytes()).and_then(|()| out.flush());
    say(format!("qsub: waiting for job {name} to start\n"))?;
    let (status, failure) = follow::attach(session, watcher, id.job, || say(format!("qsub: job {name} ready\n\n")))?;
    if let Some(why) = failure.filter(|why| *why != Failure::Signalled) {
        complain(format_args!("qsub: job {name}: {}", reasons::failure(&Torque, &why)));
    }
    say(format!("\nqsub: job {name} completed\n"))?;
    Ok(status.map_or(1, |status| status.shell_code() as u8))
}

/// Exits as the job did, or as the first member that failed.
pub fn block(watcher: Watcher, id: Id, interrupt: &Interrupt) -> Result<u8> {
    let mut first_failure = 0;
    let waited = follow::wait(watcher, id.job, interrupt, |notice| {
        let Notice::Ended { status, failure, .. } = notice else { return Ok(()) };
        let code = match u8::try_from(exit_status(status, failure.as_ref())) {
            Ok(code) if failure.is_none() => code,
            _ => {
                complain(format_args!("qsub: job {id}: {}", reasons::ending(&Torque, status, failure.as_ref())));
                CUT_SHORT
            }
        };
        if first_failure == 0 {
            first_failure = code;
        }
        Ok(())
    })?;
    ensure!(waited == Waited::JobEnded, "interrupted; job {id} has been deleted");
    Ok(first_failure)
}
