//! How a task ended, in DRMAA's terms.

use std::ffi::c_int;

use gridengine::accounting::{Entry, RUSAGE};
use model::accounting::{ExitStatus, Failure, HookKind, Record};
use nix::sys::signal::Signal;

/// How a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Exited(c_int),
    Signalled(c_int),
    /// It never ran, was deleted, or failed in a way that would put a job of `qsub` in the error state.
    Aborted,
}

/// The low bits of `stat` say which outcome it is, and those above them hold its number.
const EXITED: c_int = 1;
const SIGNALLED: c_int = 2;
const ABORTED: c_int = 8;
const KIND_BITS: u32 = 4;

impl Outcome {
    /// A task that ended while it waited has no record.
    pub fn of(record: Option<&Record>) -> Self {
        let ran_its_course = |record: &&Record| match &record.failure {
            None | Some(Failure::Signalled | Failure::Limit(_) | Failure::OutOfMemory) => true,
            Some(Failure::Hook { which, .. } | Failure::HookError { which, .. }) => {
                matches!(which, HookKind::PeStop | HookKind::Epilog)
            }
            Some(_) => false,
        };
        match record.filter(ran_its_course).and_then(|record| record.status) {
            Some(ExitStatus::Code(code)) => Self::Exited(code),
            Some(ExitStatus::Signal(signal)) => Self::Signalled(signal),
            None => Self::Aborted,
        }
    }

    pub fn to_stat(self) -> c_int {
        match self {
            Self::Exited(code) => code << KIND_BITS | EXITED,
            Self::Signalled(signal) => signal << KIND_BITS | SIGNALLED,
            Self::Aborted => ABORTED,
        }
    }

    pub fn from_stat(stat: c_int) -> Self {
        match stat & (EXITED | SIGNALLED) {
            EXITED => Self::Exited(stat >> KIND_BITS),
            SIGNALLED => Self::Signalled(stat >> KIND_BITS),
            _ => Self::Aborted,
        }
    }

    pub fn exit_status(self) -> c_int {
        if let Self::Exited(code) = self { code } else { 0 }
    }

    /// Empty unless a signal ended it.
    pub fn signal_name(self) -> String {
        let Self::Signalled(signal) = self else { return String::new() };
        Signal::try_from(signal).map_or_else(|_| format!("SIG{signal}"), |known| known.to_string())
    }
}

/// `name=value`, in the units of accounting(5).
pub fn usage(record: &Record) -> Vec<String> {
    let entry = Entry::from(record);
    let signal = if let Some(ExitStatus::Signal(signal)) = record.status { signal } else { 0 };
    let charged =
        [("cpu", entry.cpu), ("mem", entry.mem), ("io", entry.io), ("iow", entry.io_wait), ("maxvmem", entry.max_vmem)];
    let others = [
        ("vmem", 0.0),
        ("maxrss", record.usage.max_rss_bytes as f64),
        ("submission_time", entry.submitted as f64),
        ("start_time", entry.started as f64),
        ("end_time", entry.ended as f64),
        ("priority", entry.priority.into()),
        ("exit_status", entry.exit_status.into()),
        ("signal", signal.into()),
        ("slots", entry.slots.into()),
        ("wallclock", record.status.map_or(entry.wallclock, |_| (record.ended - record.started).seconds_f64())),
        ("ru_wallclock", entry.wallclock),
        ("ru_utime", entry.user_time),
        ("ru_stime", entry.system_time),
    ];
    let figures = charged.into_iter().chain(others).chain(RUSAGE.into_iter().zip(entry.rusage));
    let accounted = charged.map(|(name, value)| format!("acct_{name}={value:.4}"));
    figures.map(|(name, value)| format!("{name}={value:.4}")).chain(accounted).collect()
}
