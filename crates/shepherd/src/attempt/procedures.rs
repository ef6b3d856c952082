//! The site's commands around a job: prolog, epilog and those of a parallel environment.

use model::Timestamp;
use model::accounting::{ExitStatus, Failure, Procedure};
use model::config::Hook;
use nix::unistd::Pid;

use super::{Attempt, KILLED, USAGE_FILE};
use crate::environment::Streams;
use crate::spawn::{NOT_STARTED, Process, Work};
use crate::user::Account;

/// Of a procedure.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Succeeded,
    Failed,
    NotStarted,
}

impl Attempt<'_> {
    /// Epilogs learn how the job ended from a variable, or from a file in the spool.
    pub(super) fn tell_epilog(&mut self, status: Option<ExitStatus>, started: Timestamp) {
        self.job_status = status.filter(|_| self.hooks.epilog.is_some());
        let Some(status) = self.job_status else { return };
        let signal = if let ExitStatus::Signal(signal) = status { signal } else { 0 };
        let (code, started, ended) = (status.shell_code(), started.seconds(), wire::now().seconds());
        let text = format!("exit_status={code}\nsignal={signal}\nstart_time={started}\nend_time={ended}\n");
        let _ = wire::manifest::replace(&self.context.spool.join(USAGE_FILE), text.as_bytes(), 0o644);
    }

    /// It runs outside the job's cgroup, so the job is not charged for it.
    pub(super) fn procedure(&mut self, which: Procedure, hook: &Option<Hook>) -> Outcome {
        let Some(hook) = hook else { return Outcome::Succeeded };
        let is_parallel = matches!(which, Procedure::PeStart | Procedure::PeStop);
        let is_before_job = matches!(which, Procedure::Prolog | Procedure::PeStart);
        let mut timed_out = false;
        let streams = self.context.streams(if is_parallel { "p" } else { "" });
        let streams = streams.replacing(which == Procedure::Prolog && self.starts_afresh());
        let ended = self.start_hook(hook, streams).and_then(|pid| {
            let status = self.wait_for_hook(pid, is_before_job).or_else(|allowed| {
                if !is_before_job {
                    return Ok(KILLED);
                }
                timed_out = true;
                Err(Failure::Host(format!("{}: killed after {} s (SCRIPT_TIMEOUT)", which.name(), allowed.seconds())))
            })?;
            self.excuse(pid, status).map_or(Ok(status), Err)
        });
        let outcome = if ended.is_ok() || timed_out { Outcome::Failed } else { Outcome::NotStarted };
        let failure = match ended {
            Ok(ExitStatus::Code(0)) => return Outcome::Succeeded,
            Ok(_) if is_before_job && self.control.is_ending() => return outcome,
            Ok(status) => Failure::Procedure { which, status },
            Err(Failure::Program(why) | Failure::User(why)) if is_before_job => {
                Failure::Host(format!("{}: {why}", which.name()))
            }
            Err(Failure::File(_) | Failure::Directory(_)) if !is_before_job => return outcome,
            Err(_) if !is_before_job => Failure::Procedure { which, status: ExitStatus::Code(NOT_STARTED) },
            Err(failure) => failure,
        };
        self.failure.get_or_insert(failure);
        outcome
    }

    pub(super) fn start_hook(&mut self, hook: &Hook, streams: Streams) -> Result<Pid, Failure> {
        let context = &self.context;
        let runner = hook
            .user
            .as_ref()
            .filter(|user| **user != context.account.name)
            .map(|user| Account::named(user))
            .transpose()
            .map_err(Failure::User)?;
        let mut variables = context.variables(runner.is_none());
        // The owner's home holds start-up files that they wrote.
        variables.extend(runner.iter().map(|runner| ("HOME".into(), crate::environment::bytes(&runner.home))));
        variables
            .extend(self.job_status.map(|status| ("SGE_JOBEXIT_STAT".into(), status.shell_code().to_string().into())));
        let work = Work::Run(context.hook_line(hook, self.control.leader), variables);
        self.start(Process { runner, ..self.process(work, Streams { stdin: "/dev/null".into(), ..streams }) })
    }
}
