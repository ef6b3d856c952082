//! `qsub -sync y`: waiting for a job, and exiting as it did.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use client::Watcher;
use frontend::follow::{self, Interrupt, Waited};
use model::accounting::{ExitStatus, Failure};
use model::api::Notice;
use model::job::JobSpec;
use model::{JobId, TaskSet};
use nix::sys::signal::Signal;

use crate::usage;

/// Returns the first exit code that is not 0, or 1 if any task did not end by itself.
pub fn wait(
    watcher: Watcher,
    job: JobId,
    spec: &JobSpec,
    terse: bool,
    interrupt: &Interrupt,
    out: &mut dyn Write,
) -> Result<u8> {
    let mut report = Report { job, is_array: spec.array.is_some(), terse, out };
    let mut first_code = 0;
    let mut any_failed = false;
    report.out.flush()?;
    let waited = follow::wait(watcher, job, interrupt, |notice| {
        match notice {
            Notice::Ended { tasks, status, failure, .. } => {
                report.ending(&tasks, status, failure.as_ref())?;
                match (status, failure) {
                    (Some(ExitStatus::Code(code)), None) if first_code == 0 => first_code = code as u8,
                    (Some(ExitStatus::Code(_)), None) => {}
                    _ => any_failed = true,
                }
            }
            Notice::Error { task, message, .. } => {
                let label = report.label(task);
                usage::warn(format_args!(
                    "job {label} is in the error state, and waits for qmod -cj or qdel: {message}"
                ));
            }
            _ => {}
        }
        Ok(report.out.flush()?)
    })?;
    if waited == Waited::Interrupted {
        usage::complain(format_args!("Interrupted! Job {job} has been deleted."));
        return Ok(1);
    }
    Ok(if any_failed { 1 } else { first_code })
}

/// Successes go to standard output, unless it is to be `terse`; all else goes to standard error.
struct Report<'a> {
    job: JobId,
    is_array: bool,
    terse: bool,
    out: &'a mut dyn Write,
}

impl Report<'_> {
    fn label(&self, tasks: impl Display) -> String {
        if self.is_array { format!("{}.{tasks}", self.job) } else { self.job.to_string() }
    }

    fn ending(&mut self, tasks: &TaskSet, status: Option<ExitStatus>, failure: Option<&Failure>) -> io::Result<()> {
        if let Some(status) = status {
            for task in tasks.iter() {
                self.exit(&self.label(task), status)?;
            }
        }
        let label = self.label(tasks);
        match (status, failure) {
            (Some(_), None | Some(Failure::Signalled)) => {}
            (Some(_), Some(why)) => usage::complain(format_args!("Job {label}: {why}")),
            (None, Some(why)) => usage::complain(format_args!("Unable to run job {label}: {why}")),
            (None, None) => usage::complain(format_args!("Unable to run job {label}")),
        }
        Ok(())
    }

    fn exit(&mut self, label: &str, status: ExitStatus) -> io::Result<()> {
        match status {
            ExitStatus::Code(0) if self.terse => {}
            ExitStatus::Code(0) => writeln!(self.out, "Job {label} exited with exit code 0.")?,
            ExitStatus::Code(code) => usage::complain(format_args!("Job {label} exited with exit code {code}.")),
            ExitStatus::Signal(signal) => {
                let name = Signal::try_from(signal).map_or(signal.to_string(), |known| known.to_string());
                usage::complain(format_args!("Job {label} exited because of signal {name}"));
            }
        }
        Ok(())
    }
}
