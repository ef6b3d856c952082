//! `qsub -sync y`: waiting for a job, and exiting as it did.

use std::io::Write;

use anyhow::Result;
use client::Watcher;
use client::command::{Interrupt, SIGNAL_LATENCY};
use model::JobId;
use model::accounting::{ExitStatus, Failure};
use model::api::Notice;
use model::job::JobSpec;
use nix::sys::signal::Signal;

use crate::usage;

/// Successes go to standard output, unless it is to be `terse`; all else goes to standard error.
pub fn wait(
    mut watcher: Watcher,
    job: JobId,
    spec: &JobSpec,
    terse: bool,
    interrupt: &Interrupt,
    out: &mut dyn Write,
) -> Result<u8> {
    let label =
        |tasks: &dyn std::fmt::Display| if spec.array.is_some() { format!("{job}.{tasks}") } else { job.to_string() };
    let (mut first_code, mut any_failed) = (0, false);
    while !watcher.is_idle() {
        out.flush()?;
        if interrupt.deletes(job, watcher.client())? {
            usage::complain(format_args!("Interrupted! Job {job} has been deleted."));
            return Ok(1);
        }
        match watcher.next(Some(SIGNAL_LATENCY))? {
            Some(Notice::Ended { tasks, status, failure, .. }) => {
                for label in status.iter().flat_map(|_| tasks.iter()).map(|task| label(&task)) {
                    match status {
                        Some(ExitStatus::Code(0)) if !terse => writeln!(out, "Job {label} exited with exit code 0.")?,
                        Some(ExitStatus::Code(0)) | None => {}
                        Some(ExitStatus::Code(code)) => {
                            usage::complain(format_args!("Job {label} exited with exit code {code}."))
                        }
                        Some(ExitStatus::Signal(signal)) => {
                            let name = Signal::try_from(signal).map_or(signal.to_string(), |known| known.to_string());
                            usage::complain(format_args!("Job {label} exited because of signal {name}"));
                        }
                    }
                }
                match (status, &failure) {
                    (Some(_), None | Some(Failure::Signalled)) => {}
                    (Some(_), Some(why)) => usage::complain(format_args!("Job {}: {why}", label(&tasks))),
                    (None, Some(why)) => usage::complain(format_args!("Unable to run job {}: {why}", label(&tasks))),
                    (None, None) => usage::complain(format_args!("Unable to run job {}", label(&tasks))),
                }
                match (status, failure) {
                    (Some(ExitStatus::Code(code)), None) if first_code == 0 => first_code = code as u8,
                    (Some(ExitStatus::Code(_)), None) => {}
                    _ => any_failed = true,
                }
            }
            Some(Notice::Error { task, message, .. }) => {
                let label = label(&task);
                usage::warn(format_args!(
                    "job {label} is in the error state, and waits for qmod -cj or qdel: {message}"
                ));
            }
            _ => {}
        }
    }
    Ok(if any_failed { 1 } else { first_code })
}
