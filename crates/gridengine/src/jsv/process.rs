//! One verifier process, and the conversation about one job. Nothing here waits longer than the timeout.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use model::Bytes;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::parameters::{self, Origin};
use crate::options::{Draft, notation};

/// The most that a verifier may say about one job.
const MAX_ANSWER_BYTES: usize = 16 << 20;
/// How long a verifier has to end after `QUIT`.
const QUIT_PATIENCE: Duration = Duration::from_secs(1);

pub enum Verdict {
    Accepted,
    Corrected,
    Rejected(String),
}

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

    /// As in Grid Engine, whatever its manual says, an acceptance keeps the changes too.
    pub fn verify(
        &mut self,
        draft: &mut Draft,
        origin: &Origin,
        timeout: Duration,
        log: &mut dyn FnMut(&str),
    ) -> Result<Verdict> {
        let deadline = Instant::now() + timeout;
        let sent = parameters::of(draft, origin);
        let (mut corrected, mut variables) = (sent.clone(), draft.payload.environment.variables.clone());
        let (mut started, mut wants_environment) = (false, false);
        (self.at_rest, self.heard_bytes) = (false, 0);
        self.say(&[b"START"]);
        loop {
            let line = self.hear(deadline)?.with_context(|| format!("no answer within {} s", timeout.as_secs()))?;
            let (command, rest) = first_word(&line);
            let (key, value) = first_word(rest);
            match (command, started) {
                (b"", _) => {}
                (b"LOG", _) => log(&value.to_str_lossy()),
                (b"ERROR", _) => bail!("it reports an error: {}", rest.as_bstr()),
                (b"SEND", false) if key == b"ENV" => wants_environment = true,
                (b"STARTED", false) => {
                    sent.iter().for_each(|(name, value)| self.say(&[b"PARAM", name.as_bytes(), value]));
                    let shown = variables.iter().filter(|_| wants_environment);
                    shown.for_each(|variable| self.say(&[b"ENV", b"ADD", &variable.name, &variable.value]));
                    self.say(&[b"BEGIN"]);
                    started = true;
                }
                (b"PARAM", true) if value.is_empty() => drop(corrected.remove(&*key.to_str_lossy())),
                (b"PARAM", true) => drop(corrected.insert(key.to_str_lossy().into(), value.into())),
                (b"ENV", true) => match (key, first_word(value)) {
                    (b"ADD" | b"MOD", (name @ [_, ..], value)) => notation::set_variable(&mut variables, name, value),
                    (b"DEL", (name, _)) => variables.retain(|variable| variable.name != name),
                    _ => bail!("it said {line:?}, which is no change to the environment"),
                },
                (b"RESULT", true) => {
                    let verdict = match verdict(if key == b"STATE" { value } else { rest })? {
                        Verdict::Accepted if corrected != sent || variables != draft.payload.environment.variables => {
                            Verdict::Corrected
                        }
                        verdict => verdict,
                    };
                    self.at_rest = self.unsent.is_empty();
                    if let Verdict::Corrected = verdict {
                        draft.payload.environment.variables = variables;
                        parameters::apply(draft, &sent, &corrected)?;
                    }
                    return Ok(verdict);
                }
                _ => bail!("it said {line:?}, which the protocol does not allow there"),
            }
        }
    }

    /// A newline in a user's text is spelled out, or it could pass for a line of the protocol.
    fn say(&mut self, words: &[&[u8]]) {
        self.unsent.extend(bstr::join(" ", words).replace("\n", "\\n").replace("\r", "\\r"));
        self.unsent.push(b'\n');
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
            streams.extend((!self.unsent.is_empty()).then(|| PollFd::new(self.input.as_fd(), PollFlags::POLLOUT)));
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
            self.say(&[b"QUIT"]);
            let deadline = Instant::now() + QUIT_PATIENCE;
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

fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_once_str(" ").map_or((text, b""), |(word, rest)| (word, rest.trim_ascii_start()))
}

fn verdict(result: &[u8]) -> Result<Verdict> {
    let (state, message) = first_word(result);
    Ok(match state {
        b"ACCEPT" => Verdict::Accepted,
        b"CORRECT" => Verdict::Corrected,
        b"REJECT" | b"REJECT_WAIT" if message.is_empty() => Verdict::Rejected("rejected by a JSV".into()),
        b"REJECT" | b"REJECT_WAIT" => Verdict::Rejected(message.to_str_lossy().into()),
        _ => bail!("its result {:?} is none of ACCEPT, CORRECT, REJECT and REJECT_WAIT", state.as_bstr()),
    })
}
