//! The orders that a step is under, and the hooks that run for it.

use std::time::{Duration, Instant};

use model::exec::StepCommand;
use model::{Name, Span, Timestamp};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

/// What a hook has left once its job is deleted under it.
pub(super) const AFTER_DELETION: Duration = Duration::from_secs(20);
/// What one has that starts for a job that has been deleted.
const FOR_DELETED_JOB: Duration = Duration::from_secs(300);

/// A hook that has been started and not yet reaped.
#[derive(Debug)]
pub struct RunningHook {
    pub pid: Pid,
    /// The attribute that configures it.
    pub name: &'static str,
    pub command: Name,
    pub started: Instant,
    pub since: Timestamp,
    /// Nothing for no limit.
    pub timeout: Option<Span>,
}

impl RunningHook {
    pub fn times_out_at(&self) -> Option<Instant> {
        self.started.checked_add(self.timeout?.duration())
    }

    /// When a clean-up procedure has to give way to a deletion.
    pub fn cut_short_at(&self, kill_ordered: Instant) -> Instant {
        if kill_ordered > self.started { kill_ordered + AFTER_DELETION } else { self.started + FOR_DELETED_JOB }
    }

    pub fn kill(&self) {
        // It may not lead a process group yet.
        let _ = killpg(self.pid, Signal::SIGKILL);
        let _ = kill(self.pid, Signal::SIGKILL);
    }
}

/// What a step has been ordered to do, and how far that has got.
#[derive(Debug, Default)]
pub struct Control {
    /// The job's first process, while it runs.
    pub leader: Option<Pid>,
    /// Hooks that run beside the job.
    pub helpers: Vec<RunningHook>,
    /// When the master last ordered the step to be killed.
    pub kill_ordered: Option<Instant>,
    pub suspended: bool,
    pub ending: Option<StepCommand>,
    /// In place of the one that it was started with.
    pub kill_delay: Option<u32>,
    /// A new hard limit in seconds, until the clock has been set by it.
    pub run_time: Option<u64>,
    /// What happens when a notice runs out.
    pub pending: Option<(Instant, Action)>,
}

/// What is done to the processes of a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Suspend,
    Terminate,
    Kill,
}

impl Control {
    pub fn is_ending(&self) -> bool {
        self.ending.is_some()
    }

    pub fn is_helper(&self, pid: Pid) -> bool {
        self.helpers.iter().any(|helper| helper.pid == pid)
    }

    pub fn is_migrating(&self) -> bool {
        self.ending == Some(StepCommand::Migrate)
    }

    /// For an order that comes while the job itself does not run.
    pub fn note(&mut self, order: StepCommand) {
        match order {
            StepCommand::Suspend | StepCommand::Resume => self.suspended = order == StepCommand::Suspend,
            StepCommand::Kill | StepCommand::Migrate => self.ending = Some(order),
            StepCommand::KillDelay(seconds) => self.kill_delay = Some(seconds),
            StepCommand::RunTime(seconds) => self.run_time = Some(seconds),
            StepCommand::Raise(_) => {}
        }
    }
}

/// The time after a delay, which may be one that means never.
pub fn after(delay: Duration) -> Instant {
    Instant::now() + delay.min(Duration::from_secs(100 * 365 * 86_400))
}
