//! One verifier process, and the conversation about one job. Nothing here waits longer than the timeout.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use model::Bytes;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::conversation::{Conversation, Verdict, say};
use super::parameters::Origin;
use crate::options::ParsedJob;

/// The most that a verifier may say about one job.
const MAX_ANSWER_BYTES: usize = 16 << 20;
/// How long a verifier has to end after `QUIT`.
const QUIT_TIMEOUT: Duration = Duration::from_secs(1);

/// A running verifier, with its pipes.
pub struct Verifier {
    child: Child,
    input: ChildStdin,
    output: ChildStdout,
    unsent: Vec<u8>,
    unread: Vec<u8>,
    heard_bytes: usize,
    /// It is between jobs, and can be expected to heed `QUIT`.
    at_rest: bool,
}

impl Verifier {
    pub fn start(mut command: Command) -> Result<Self> {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn().context("cannot start it")?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context("it has no streams")?;
        let verifier = Self { child, input, output, unsent: vec![], unread: vec![], heard_bytes: 0, at_rest: false };
        for stream in [verifier.input.as_fd(), verifier.output.as_fd()] {
            fcntl(stream, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        }
        Ok(verifier)
    }

    /// Whether it can take another job. It has not ended, and has said nothing out of turn.
    pub fn is_ready(&mut self) -> bool {
        let silent = self.output.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        self.at_rest && self.unread.is_empty() && silent
    }

    pub fn verify(
        &mut self,
        parsed: &mut ParsedJob,
        origin: &Origin,
        timeout: Duration,
        log: &mut dyn FnMut(&str),
    ) -> Result<Verdict> {
        let deadline = Instant::now() + timeout;
        let mut conversation = Conversation::open(parsed, origin, &mut self.unsent);
        (self.at_rest, self.heard_bytes) = (false, 0);
        loop {
            let line = self.hear(deadline)?.with_context(|| format!("no answer within {} s", timeout.as_secs()))?;
            if let Some(verdict) = conversation.hear(&line, &mut self.unsent, log)? {
                self.at_rest = self.unsent.is_empty();
                return conversation.conclude(verdict, parsed);
            }
        }
    }

    /// The next line, or nothing at the deadline. It goes on sending meanwhile, so that neither side can block.
    fn hear(&mut self, deadline: Instant) -> Result<Option<Bytes>> {
        loop {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return Ok(None) };
            if let Some(end) = self.unread.find_byte(b'\n') {
                return Ok(Some(self.unread.drain(..=end).as_slice().trim_ascii().into()));
            }
            ensure!(self.heard_bytes < MAX_ANSWER_BYTES, "it said more than the limit of {MAX_ANSWER_BYTES} bytes");
            let mut streams = vec![PollFd::new(self.output.as_fd(), PollFlags::POLLIN)];
            if !self.unsent.is_empty() {
                streams.push(PollFd::new(self.input.as_fd(), PollFlags::POLLOUT));
            }
            patient(poll(&mut streams, left.try_into().unwrap_or(PollTimeout::MAX)).map_err(Into::into))?;
            match patient(self.input.write(&self.unsent)) {
                Ok(written) => drop(self.unsent.drain(..written.unwrap_or(0))),
                // Its last words may still say why it stopped listening.
                Err(_) => self.unsent.clear(),
            }
            let mut buffer = [0; 8192];
            let read = patient(self.output.read(&mut buffer))?;
            ensure!(read != Some(0), "it ended without a result");
            self.unread.extend(&buffer[..read.unwrap_or(0)]);
            self.heard_bytes += read.unwrap_or(0);
        }
    }
}

impl Drop for Verifier {
    fn drop(&mut self) {
        if self.at_rest {
            say(&mut self.unsent, &[b"QUIT"]);
            let deadline = Instant::now() + QUIT_TIMEOUT;
            while let Ok(Some(_)) = self.hear(deadline) {}
        }
        // It has not been reaped, so the group's id is still its own.
        let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Nothing where it is worth trying again.
fn patient<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
        result => result.map(Some),
    }
}
