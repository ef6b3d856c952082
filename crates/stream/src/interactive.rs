//! The user's side of an interactive job from start to end: waiting for its host to call, then for the master's report of its end.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use cell::Cell;
use model::accounting::Ending;
use model::job::{Payload, Variable};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use crate::listener::Listener;
use crate::session::UserSide;

/// How long the master is given to confirm an end that the job's host has reported. By then the slot is free again.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(10);

/// What must be in place before a job is sent, for its host to call back.
pub struct InteractiveSession {
    listener: Listener,
    signals: SignalFd,
    mask: SigSet,
    terminal: bool,
    passes_input: bool,
}

impl InteractiveSession {
    pub fn prepare(payload: &mut Payload, cell: &Cell, passes_input: bool) -> Result<Self> {
        let Payload { command, environment, .. } = payload;
        if Variable::find(&environment.variables, "TERM").is_none() {
            environment.variables.extend(std::env::var_os("TERM").map(|kind| Variable::new("TERM", kind.into_vec())));
        }
        let listener = Listener::for_cell(cell).context("cannot listen for the job's host")?;
        command.rendezvous = Some(Box::new(listener.rendezvous().clone()));

        use Signal::*;
        let mask = SigSet::from_iter([SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH]);
        mask.thread_block()?;
        let signals = SignalFd::with_flags(&mask, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Self { listener, signals, mask, terminal: command.terminal, passes_input })
    }

    /// `on_call` runs once the host has called. `ending` waits for the master's report, on a thread of its own.
    pub fn run<T>(
        mut self,
        on_call: impl FnOnce() -> T,
        ending: impl FnOnce() -> Result<Ending> + Send + 'static,
    ) -> Result<Ending> {
        let (sender, report) = mpsc::channel();
        // A channel cannot be polled, so the thread also closes a pipe.
        let (report_has_come, done) = io::pipe()?;
        std::thread::spawn(move || {
            let _ = sender.send(ending());
            drop(done);
        });

        let session = loop {
            if let Some(session) = self.listener.accept(&[self.signals.as_fd(), report_has_come.as_fd()])? {
                break session;
            }
            if let Ok(ending) = report.try_recv() {
                let (_, failure) = ending?;
                let why = failure.map_or("it ended before its host called".to_owned(), |why| why.to_string());
                bail!("the job did not start: {why}");
            }
            if self.signals.read_signal()?.is_some_and(|signal| signal.ssi_signo != Signal::SIGWINCH as u32) {
                bail!("interrupted before the job started");
            }
        };
        drop(self.listener);
        on_call();
        let input = io::stdin();
        let output = io::stdout();
        let errors = io::stderr();
        let carried = session.run(UserSide {
            input: if self.passes_input { Some(input.as_fd()) } else { None },
            output: output.as_fd(),
            errors: errors.as_fd(),
            terminal: self.terminal,
            signals: Some(&self.signals),
        });
        self.mask.thread_unblock()?;
        let seen = match carried {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Err(error.into()),
            carried => carried.context("the connection to the job was lost")?,
        };

        let (status, failure) = report.recv_timeout(CONFIRMATION_TIMEOUT).ok().and_then(Result::ok).unwrap_or_default();
        Ok((seen.or(status), failure))
    }
}
