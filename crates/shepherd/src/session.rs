//! Jobs whose streams are no files: interactive ones, and batch jobs on a terminal.
//!
//! A relay process carries the bytes. It runs as the job's owner, and is no descendant of the shepherd, so that it can
//! hand over the last output after everything of the job has been killed.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::fchown;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use model::accounting::{ExitStatus, Failure};
use model::job::{HostPath, Rendezvous};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::prctl;
use nix::unistd::{self, Pid};
use stream::{JobSide, ParentMessage, Relay};
use wire::frame;

use crate::context::Context;
use crate::files::{IfMissing, Opener};
use crate::spawn::switch_user;
use crate::streams::StreamsOf;
use crate::sys;

/// Longer than a relay waits for its user.
const READY_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a batch job's end waits for the last of its terminal's output to be written.
const COPY_TIMEOUT: Duration = Duration::from_secs(5);

/// What takes the place of a job's files.
pub struct Attachment {
    /// Nothing where the job keeps its input file.
    input: Option<OwnedFd>,
    output: OwnedFd,
    errors: OwnedFd,
    is_terminal: bool,
}

impl Attachment {
    /// For the job's first process, once it leads a session.
    pub fn install(&self) -> io::Result<()> {
        if self.is_terminal {
            rustix::process::ioctl_tiocsctty(&self.output)?;
        }
        if let Some(input) = &self.input {
            unistd::dup2_stdin(input)?;
        }
        unistd::dup2_stdout(&self.output)?;
        Ok(unistd::dup2_stderr(&self.errors)?)
    }
}

/// The shepherd's socket to the relay.
pub struct Session {
    relay: UnixStream,
    is_interactive: bool,
}

impl Session {
    /// Returns once the relay is ready, or nothing for a job that needs none.
    pub fn open(context: &Context) -> Result<Option<(Self, Attachment)>, Failure> {
        let command = &context.payload.command;
        if !command.is_attached() {
            return Ok(None);
        }
        let host = |error: io::Error| Failure::Host(format!("cannot set up the job's streams: {error}"));
        let (attachment, far_ends) = channels(context).map_err(host)?;
        let (mut relay, parent) = UnixStream::pair().map_err(host)?;
        detached(|| serve(context, far_ends, parent)).map_err(host)?;
        relay.set_read_timeout(Some(READY_TIMEOUT)).map_err(host)?;
        // The owner can stop or kill their relay, so its silence must not put the queue in error.
        let silent = |error| Failure::File(format!("the relay of the job's streams did not get ready: {error}"));
        frame::read::<Result<(), Failure>>(&mut relay, 64 << 10).map_err(silent)??;
        Ok(Some((Self { relay, is_interactive: command.rendezvous.is_some() }, attachment)))
    }

    /// A relay that has gone need not be told.
    pub fn started(&self, leader: Pid) {
        let _ = ParentMessage::Started(leader.as_raw()).send(&self.relay);
    }

    pub fn ended(mut self, status: Option<ExitStatus>) {
        if let Some(status) = status {
            let _ = ParentMessage::Ended(status).send(&self.relay);
        }
        if !self.is_interactive && self.relay.set_read_timeout(Some(COPY_TIMEOUT)).is_ok() {
            let _ = self.relay.read(&mut [0]);
        }
    }
}

/// The job's ends and the relay's. The job's belong to its owner, who could otherwise not open `/dev/stdout`.
fn channels(context: &Context) -> io::Result<(Attachment, JobSide)> {
    let command = &context.payload.command;
    let owned = |end: OwnedFd| fchown(&end, Some(context.account.uid.as_raw()), None).map(|()| end);
    if command.terminal {
        let terminal = nix::pty::openpty(None, None)?;
        fcntl(&terminal.slave, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        let output = owned(terminal.slave)?;
        let has_input_file = HostPath::for_host(&command.stdin, context.host).is_some();
        let input = if has_input_file { None } else { Some(output.try_clone()?) };
        let attachment = Attachment { input, errors: output.try_clone()?, output, is_terminal: true };
        return Ok((attachment, JobSide::Terminal(terminal.master)));
    }
    let (stdin, input) = io::pipe()?;
    let (output, stdout) = io::pipe()?;
    let (errors, stderr) = io::pipe()?;

    let attachment = Attachment {
        input: Some(owned(stdin.into())?),
        output: owned(stdout.into())?,
        errors: owned(stderr.into())?,
        is_terminal: false,
    };
    Ok((attachment, JobSide::Pipes { input: input.into(), output: output.into(), errors: errors.into() }))
}

/// Runs `work` in a grandchild that the shepherd does not adopt.
fn detached(work: impl FnOnce()) -> io::Result<()> {
    prctl::set_child_subreaper(false)?;
    let forked = sys::fork().and_then(|child| match child {
        Some(child) => {
            nix::sys::wait::waitpid(child, None)?;
            Ok(())
        }
        None => {
            if let Ok(None) = sys::fork() {
                work();
            }
            sys::exit(0)
        }
    });
    prctl::set_child_subreaper(true)?;
    forked
}

fn serve(context: &Context, ends: JobSide, mut parent: UnixStream) {
    let mut kept = match &ends {
        JobSide::Pipes { input, output, errors } => [input, output, errors].map(AsRawFd::as_raw_fd).to_vec(),
        JobSide::Terminal(master) => vec![master.as_raw_fd()],
    };
    kept.push(parent.as_raw_fd());
    sys::close_descriptors_but(&kept);
    let _ = (prctl::set_name(c"relay"), unistd::setsid());
    // Its memory is a copy of the shepherd's, which has run other users' jobs.
    let switched = switch_user(context.account, false).and_then(|()| prctl::set_dumpable(false));
    let switched = switched.map_err(|error| Failure::Host(format!("cannot become {}: {error}", context.account.name)));
    match (&context.payload.command.rendezvous, ends) {
        (Some(rendezvous), ends) => {
            if let Some(relay) = report(&mut parent, switched.and_then(|()| call(rendezvous, ends))) {
                let _ = relay.run(parent);
            }
        }
        (None, JobSide::Terminal(master)) => {
            let file = report(
                &mut parent,
                switched.and_then(|()| Opener::new(IfMissing::Wait).output(&context.streams(StreamsOf::Job).stdout)),
            );
            if let Some((_, mut file)) = file {
                // It ends with an error, once no process has the terminal open.
                let _ = io::copy(&mut File::from(master), &mut file);
            }
        }
        (None, JobSide::Pipes { .. }) => {}
    }
}

fn call(rendezvous: &Rendezvous, ends: JobSide) -> Result<Relay, Failure> {
    Relay::call(rendezvous, ends)
        .map_err(|error| Failure::File(format!("cannot reach the command that waits for the job: {error}")))
}

/// Tells the shepherd whether the job may start.
fn report<T>(parent: &mut UnixStream, result: Result<T, Failure>) -> Option<T> {
    let message = match &result {
        Ok(_) => Ok(()),
        Err(failure) => Err(failure),
    };
    parent.write_all(&frame::to_vec(&message).ok()?).ok()?;
    result.ok()
}
