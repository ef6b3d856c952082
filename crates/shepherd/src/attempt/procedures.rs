//! The site's commands around a job: prolog, epilog and those of a parallel environment.

use std::time::{Duration, Instant};

use model::accounting::{ExitStatus, Failure, HookKind};
use model::config::Hook;
use model::config::parameters::SCRIPT_TIMEOUT;
use model::exec::Delay;
use model::{Span, Timestamp};

use super::orders::{RunningHook, after};
use super::{Attempt, USAGE_FILE};
use crate::files::IfMissing;
use crate::spawn::{Process, Work};
use crate::streams::{Streams, StreamsOf};
use crate::user::Account;

/// Where `SCRIPT_TIMEOUT` is not set. It is long enough to stage data in or out.
const DEFAULT_TIMEOUT: Span = Span::from_seconds(3600);
/// A hook that takes longer is reported to the master, for `gridmill why`.
const NOTICEABLE: Duration = Duration::from_secs(1);
/// How the wait for a hook ended.
enum HookEnd {
    Exited(ExitStatus),
    NotStarted(Failure),
    TimedOut(Span),
    /// It was killed because its job is being ended.
    CutShort,
}

/// Of a procedure.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Succeeded,
    Failed,
    /// The job's own files kept it from starting, so there is nothing to clean up after.
    NotStarted,
}

impl Attempt<'_> {
    /// Epilogs learn how the job ended from a variable, or from a file in the spool.
    pub(super) fn record_status_for_epilog(&mut self, status: Option<ExitStatus>, started: Timestamp) {
        self.job_status = if self.hooks.epilog.is_some() { status } else { None };
        let Some(status) = self.job_status else { return };
        let signal = if let ExitStatus::Signal(signal) = status { signal } else { 0 };
        let code = status.shell_code();
        let started = started.seconds();
        let ended = wire::now().seconds();
        let text = format!("exit_status={code}\nsignal={signal}\nstart_time={started}\nend_time={ended}\n");
        let _ = cell::files::replace(&self.context.spool.join(USAGE_FILE), text.as_bytes(), 0o644);
    }

    /// It runs outside the job's cgroup, so the job is not charged for it.
    pub(super) fn procedure(&mut self, which: HookKind, hook: &Option<Hook>) -> Outcome {
        let Some(hook) = hook else { return Outcome::Succeeded };
        let is_parallel = matches!(which, HookKind::PeStart | HookKind::PeStop);
        let is_before_job = matches!(which, HookKind::Prolog | HookKind::PeStart);
        let streams = self.context.streams(if is_parallel { StreamsOf::PeProcedure } else { StreamsOf::Job });
        let streams = streams.replacing(which == HookKind::Prolog && self.replaces_output());
        let failure = match self.run_hook(which.name(), hook, streams, is_before_job) {
            HookEnd::Exited(ExitStatus::Code(0)) => return Outcome::Succeeded,
            HookEnd::Exited(_) if is_before_job && self.control.is_ending() => return Outcome::Failed,
            HookEnd::CutShort => return Outcome::Failed,
            HookEnd::Exited(status) => Failure::Hook { which, status },
            HookEnd::TimedOut(allowed) => Failure::HookError { which, why: timed_out(allowed) },
            HookEnd::NotStarted(failure @ (Failure::File(_) | Failure::Directory(_))) if is_before_job => {
                self.failure.get_or_insert(failure);
                return Outcome::NotStarted;
            }
            HookEnd::NotStarted(failure) => Failure::HookError { which, why: failure.to_string() },
        };
        if is_before_job {
            self.failure.get_or_insert(failure);
        } else {
            self.note_cleanup_failure(failure);
        }
        Outcome::Failed
    }

    /// One failure is reported, and the other logged. The epilog's comes later, and is the one that blames the queue.
    fn note_cleanup_failure(&mut self, mut failure: Failure) {
        if let Some(mut earlier) = self.cleanup_failure.take() {
            if has_special_status(&earlier) && !has_special_status(&failure) {
                std::mem::swap(&mut earlier, &mut failure);
            }
            crate::log(format_args!("the clean-up of {}: {:?}", self.context.launch.step, earlier.to_string()));
        }
        self.cleanup_failure = Some(failure);
    }

    /// Removes the checkpoints of a job that will not need them again.
    pub(super) fn clean_checkpoints(&mut self) {
        const NAME: &str = "clean_command";
        let Some((checkpoint, _)) = self.context.launch.checkpoint.as_deref() else { return };
        let Some(command) = &checkpoint.clean_command else { return };
        if self.control.is_migrating() {
            return;
        }
        match self.run_hook(NAME, command, Streams::null(), false) {
            HookEnd::NotStarted(failure) => self.log_hook(NAME, &failure),
            HookEnd::TimedOut(allowed) => self.log_hook(NAME, &timed_out(allowed)),
            HookEnd::Exited(_) | HookEnd::CutShort => {}
        }
    }

    fn run_hook(&mut self, name: &'static str, hook: &Hook, streams: Streams, is_before_job: bool) -> HookEnd {
        let running = match self.start_hook(name, hook, streams, is_before_job) {
            Ok(running) => running,
            Err(failure) => return HookEnd::NotStarted(failure),
        };
        let end = self.wait_for_hook(&running, is_before_job);
        self.execd.report_delay(None);
        end
    }

    fn wait_for_hook(&mut self, hook: &RunningHook, is_before_job: bool) -> HookEnd {
        loop {
            if let (Some(status), _) = self.reap(Some(hook.pid), false) {
                return self.exec_error(hook.pid, status).map_or(HookEnd::Exited(status), HookEnd::NotStarted);
            }
            let now = Instant::now();
            let cut_short_at = if is_before_job {
                if self.control.is_ending() { Some(now) } else { None }
            } else {
                self.control.kill_ordered.map(|ordered| hook.cut_short_at(ordered))
            };
            let deadline = [hook.times_out_at(), cut_short_at].into_iter().flatten().min();
            if deadline.is_some_and(|deadline| deadline <= now) {
                hook.kill();
                self.wait_briefly(hook.pid);
                if let Some(allowed) = hook.timeout
                    && deadline == hook.times_out_at()
                {
                    return HookEnd::TimedOut(allowed);
                }
                if !is_before_job {
                    self.log_hook(hook.name, &"killed, since it outlasted the deletion of its job");
                }
                return HookEnd::CutShort;
            }
            let delay = self.delay(hook, deadline);
            let wake_at = if delay.is_some() { deadline } else { Some(after(NOTICEABLE)) };
            self.execd.report_delay(delay);
            if let Some(order) = self.wait(wake_at) {
                self.control.note(order);
            }
        }
    }

    /// Reports the oldest of the hooks that run beside the job, and kills those whose time is up.
    pub(super) fn watch_helpers(&mut self) {
        let now = Instant::now();
        for helper in &self.control.helpers {
            if let Some(allowed) = helper.timeout
                && helper.times_out_at().is_some_and(|deadline| deadline <= now)
            {
                helper.kill();
                self.log_hook(helper.name, &timed_out(allowed));
            }
        }
        let delay = self.control.helpers.first().and_then(|helper| self.delay(helper, helper.times_out_at()));
        self.execd.report_delay(delay);
    }

    fn delay(&self, hook: &RunningHook, deadline: Option<Instant>) -> Option<Delay> {
        if hook.started.elapsed() < NOTICEABLE {
            return None;
        }
        Some(Delay {
            step: self.context.launch.step,
            hook: hook.name.into(),
            command: hook.command.clone(),
            since: hook.since,
            deadline: deadline.map(|deadline| hook.since + Span::from(deadline - hook.started)),
        })
    }

    pub(super) fn log_hook(&self, name: &str, problem: &dyn std::fmt::Display) {
        crate::log(format_args!("the {name} of {}: {:?}", self.context.launch.step, problem.to_string()));
    }

    /// Only a hook that comes before the job depends on the job's directory and files.
    pub(super) fn start_hook(
        &mut self,
        name: &'static str,
        hook: &Hook,
        streams: Streams,
        is_before_job: bool,
    ) -> Result<RunningHook, Failure> {
        let context = &self.context;
        let runner = match &hook.user {
            Some(user) if *user != context.account.name => Some(Account::named(user).map_err(Failure::User)?),
            _ => None,
        };
        let mut variables = context.variables(runner.is_none());
        let mut directory = context.directory();
        // The owner writes what is in their home and in the job's directory, and programs load files from both.
        if let Some(runner) = &runner {
            variables.insert("HOME".into(), crate::text::bytes(&runner.home));
            directory = "/".into();
        }
        if let Some(status) = self.job_status {
            context.hook_environment.add_exit_variables(status, &mut variables);
        }
        let work = Work::Run(context.hook_line(hook, self.control.leader), variables);
        let if_missing = if is_before_job { IfMissing::Wait } else { IfMissing::RunIn(context.tmpdir) };
        let process = self.process(work, Streams { stdin: "/dev/null".into(), ..streams });
        let pid = self.start(Process { runner, directory, if_missing, ..process })?;
        let timeout = SCRIPT_TIMEOUT.get(&context.launch.host_parameters).unwrap_or(DEFAULT_TIMEOUT);
        Ok(RunningHook {
            pid,
            name,
            command: hook.command.as_str().into(),
            started: Instant::now(),
            since: wire::now(),
            timeout: if timeout > Span::ZERO && timeout != Span::FOREVER { Some(timeout) } else { None },
        })
    }
}

fn timed_out(allowed: Span) -> String {
    format!("killed after {} s (SCRIPT_TIMEOUT)", allowed.seconds())
}

/// 99 asks for the job to be run again, and 100 for its error state.
fn has_special_status(failure: &Failure) -> bool {
    matches!(failure, Failure::Hook { status: ExitStatus::Code(99 | 100), .. })
}
