//! Suspending, resuming, warning and killing. An order that has already been carried out does nothing.

use std::collections::BTreeSet;
use std::time::Duration;

use model::config::Hook;
use model::config::parameters::{NOTIFY_KILL, NOTIFY_SUSPEND, Parameter};
use model::exec::{Launch, StepCommand};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use super::Attempt;
use super::orders::{Action, after};
use crate::hooks::signal_named;
use crate::processes::descendants;
use crate::streams::Streams;

/// A job that its `terminate_method` or `migr_command` has not ended within its notice and this long is killed.
const FORCED_KILL_DELAY: Duration = Duration::from_secs(60);

/// The warning for `-notify`, which `execd_params` may change or turn off.
fn warning(launch: &Launch, parameter: Parameter<model::Name>, usual: Signal) -> Option<Signal> {
    parameter.get(&launch.host_parameters).map_or(Some(usual), |name| signal_named(&name))
}

impl Attempt<'_> {
    pub(super) fn handle_order(&mut self, order: StepCommand) {
        if let StepCommand::Raise(number) = order {
            if let Ok(signal) = Signal::try_from(number) {
                self.signal_job(signal);
            }
            return;
        }
        let launch = self.context.launch;
        let was_suspended = self.control.suspended;
        let was_ending = self.control.ending;
        if was_ending == Some(StepCommand::Kill) || (was_ending.is_some() && order != StepCommand::Kill) {
            return;
        }
        self.control.note(order);
        if was_suspended == self.control.suspended && was_ending == self.control.ending {
            return;
        }
        let was_stopped =
            was_suspended && self.control.pending.take_if(|(_, action)| *action == Action::Suspend).is_none();
        if was_stopped {
            self.method("resume_method", &self.hooks.resume, Signal::SIGCONT);
        }
        let (warning, action) = match order {
            StepCommand::Resume | StepCommand::Raise(_) | StepCommand::KillDelay(_) | StepCommand::RunTime(_) => return,
            StepCommand::Suspend => (warning(launch, NOTIFY_SUSPEND, Signal::SIGUSR1), Action::Suspend),
            StepCommand::Kill => (warning(launch, NOTIFY_KILL, Signal::SIGUSR2), Action::Terminate),
            StepCommand::Migrate => return self.migrate(),
        };
        if launch.notify {
            if let Some(warning) = warning {
                self.warn(warning);
            }
            self.control.pending = Some((after(launch.notice.duration()), action));
        } else {
            self.act(action);
        }
    }

    /// As a deletion does, but for a job that has had its warning.
    pub(super) fn terminate(&mut self) {
        self.control.note(StepCommand::Kill);
        self.act(Action::Terminate);
    }

    pub(super) fn act(&mut self, action: Action) {
        match action {
            Action::Suspend => self.method("suspend_method", &self.hooks.suspend, Signal::SIGSTOP),
            Action::Terminate if self.hooks.terminate.is_some() => {
                self.method("terminate_method", &self.hooks.terminate, Signal::SIGKILL);
                self.schedule_forced_kill();
            }
            Action::Terminate => match self.kill_delay() {
                Some(delay) => {
                    self.signal_job(Signal::SIGTERM);
                    self.control.pending = Some((after(delay), Action::Kill));
                }
                None => self.kill_job(),
            },
            Action::Kill => self.kill_job(),
        }
    }

    /// A job's own may not be longer than [`FORCED_KILL_DELAY`] or its queue's, or it could outstay its limits.
    fn kill_delay(&self) -> Option<Duration> {
        let seconds = |count: u32| Duration::from_secs(count.into());
        let usual = self.context.launch.kill_delay.map(seconds);
        let own = self.control.kill_delay.or(self.context.payload.command.kill_delay).map(seconds);
        own.map(|own| own.min(FORCED_KILL_DELAY.max(usual.unwrap_or_default()))).or(usual)
    }

    fn schedule_forced_kill(&mut self) {
        self.control.pending =
            Some((after(self.context.launch.notice.duration().saturating_add(FORCED_KILL_DELAY)), Action::Kill));
    }

    fn migrate(&mut self) {
        let Some((checkpoint, _)) = self.context.launch.checkpoint.as_deref() else { return self.kill_job() };
        match (&checkpoint.migr_command, checkpoint.signal.as_deref().and_then(signal_named)) {
            (Some(command), _) => {
                self.start_helper("migr_command", command);
                self.schedule_forced_kill();
            }
            (None, Some(signal)) if self.context.launch.notify => {
                self.warn(signal);
                self.control.pending = Some((after(self.context.launch.notice.duration()), Action::Kill));
            }
            (None, _) => self.kill_job(),
        }
    }

    pub(super) fn checkpoint(&mut self) {
        let Some((checkpoint, _)) = self.context.launch.checkpoint.as_deref() else { return };
        match &checkpoint.ckpt_command {
            Some(command) if self.control.helpers.is_empty() => self.start_helper("ckpt_command", command),
            Some(_) => {}
            None => {
                if let Some(signal) = checkpoint.signal.as_deref().and_then(signal_named) {
                    self.warn(signal);
                }
            }
        }
    }

    /// A queue's method is a command or a signal. Without one, `usual` is sent.
    fn method(&mut self, name: &'static str, method: &Option<Hook>, usual: Signal) {
        match method.as_ref().map(|method| (method, signal_named(&method.command))) {
            Some((command, None)) => self.start_helper(name, command),
            Some((_, Some(signal))) => self.signal_job(signal),
            None => self.signal_job(usual),
        }
    }

    fn start_helper(&mut self, name: &'static str, hook: &Hook) {
        match self.start_hook(name, hook, Streams::null(), false) {
            Ok(helper) => self.control.helpers.push(helper),
            Err(failure) => self.log_hook(name, &failure),
        }
    }

    /// Once, to the process group of the job's script.
    pub(super) fn warn(&self, signal: Signal) {
        if let Some(leader) = self.control.leader {
            let _ = killpg(leader, signal);
        }
    }

    pub(super) fn job_processes(&self) -> Vec<Pid> {
        let is_helper =
            |pid: &Pid| nix::unistd::getsid(Some(*pid)).is_ok_and(|session| self.control.is_helper(session));
        self.cgroup.processes().unwrap_or_else(|| descendants().into_iter().filter(|pid| !is_helper(pid)).collect())
    }

    /// Each process once, and those that they fork meanwhile. The script is first, so it ends by the signal itself.
    fn signal_job(&self, signal: Signal) {
        const ROUNDS: usize = 16;
        let mut reached = BTreeSet::new();
        for _ in 0..if signal == Signal::SIGSTOP { ROUNDS } else { 1 } {
            let mut has_reached_more = false;
            for pid in self.control.leader.into_iter().chain(self.job_processes()) {
                if reached.insert(pid) && kill(pid, signal).is_ok() {
                    has_reached_more = true;
                }
            }
            if !has_reached_more {
                break;
            }
        }
    }

    pub(super) fn kill_job(&self) {
        if self.cgroup.tracks_processes() {
            // The script is first, since it must not start its next command while the cgroup's lock is waited for. It
            // may also not have entered a v1 cgroup yet.
            if let Some(leader) = self.control.leader {
                let _ = killpg(leader, Signal::SIGKILL);
                let _ = kill(leader, Signal::SIGKILL);
            }
            self.cgroup.kill();
        } else {
            self.signal_job(Signal::SIGKILL);
        }
    }
}
