//! The user's end, once the host has called: standing in for the job on the user's own streams.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use model::accounting::ExitStatus;
use nix::sys::signal::Signal;
use nix::sys::signalfd::SignalFd;
use rustix::termios::{self, OptionalActions, Termios};

use crate::link::{CHUNK_BYTES, Link, Message};
use crate::nonblocking::{Chunk, read_chunk, readable, wait, write_all};

/// How much input may be on its way to the job.
const INPUT_WINDOW_BYTES: usize = 16 * CHUNK_BYTES;

/// The user's own streams.
pub struct UserSide<'a> {
    pub input: Option<BorrowedFd<'a>>,
    pub output: BorrowedFd<'a>,
    pub errors: BorrowedFd<'a>,
    /// The job has a terminal, so the user's own passes on every key.
    pub terminal: bool,
    /// `SIGWINCH` sends the window's size; the others go to the job.
    pub signals: Option<&'a SignalFd>,
}

/// The connection to a job's relay, which has proved itself.
pub struct Session {
    pub(crate) link: Link,
}

impl Session {
    /// Lets the job start, and returns once all its output has been written: with its status, if its host gave one.
    pub fn run(mut self, user: UserSide) -> io::Result<Option<ExitStatus>> {
        let _raw = if user.terminal { user.input.and_then(RawMode::enter) } else { None };
        let window = || {
            let size = user.input.into_iter().chain([user.output]).find_map(|it| termios::tcgetwinsize(it).ok());
            let (rows, columns) = size.map_or((0, 0), |size| (size.ws_row, size.ws_col));
            Message::Window { rows, columns }
        };
        self.link.send(&window())?;
        let mut input = user.input;
        let mut in_flight = 0;
        let mut buffer = vec![0; CHUNK_BYTES];
        if input.is_none() {
            self.link.send(&Message::EndOfInput)?;
        }
        loop {
            self.link.pump()?;
            while let Some(message) = self.link.receive()? {
                match message {
                    Message::Output(bytes) => write_all(user.output, &bytes)?,
                    Message::ErrorOutput(bytes) => write_all(user.errors, &bytes)?,
                    Message::Taken(bytes) => in_flight -= bytes.min(in_flight),
                    Message::End(status) => return Ok(status),
                    _ => return Err(io::Error::other("the job's host broke the protocol")),
                }
            }
            let source = if in_flight < INPUT_WINDOW_BYTES { input } else { None };
            let signals = user.signals.map(|signals| readable(signals.as_fd()));
            let ready = wait([source.map(readable), signals, Some(self.link.interest())], None)?;
            let has_input = ready[0];
            let has_signal = ready[1];
            if has_input && let Some(source) = source {
                match read_chunk(source, &mut buffer) {
                    Chunk::NotYet => {}
                    Chunk::End => {
                        input = None;
                        self.link.send(&Message::EndOfInput)?;
                    }
                    Chunk::Bytes(bytes) => {
                        in_flight += bytes.len();
                        self.link.send(&Message::Input(bytes.into()))?;
                    }
                }
            }
            if has_signal
                && let Some(signals) = user.signals
                && let Ok(Some(signal)) = signals.read_signal()
            {
                let number = signal.ssi_signo as i32;
                self.link.send(&if number == Signal::SIGWINCH as i32 { window() } else { Message::Signal(number) })?;
            }
        }
    }
}

/// Puts the terminal back as it was when dropped.
struct RawMode<'a> {
    terminal: BorrowedFd<'a>,
    before: Termios,
}

impl<'a> RawMode<'a> {
    fn enter(terminal: BorrowedFd<'a>) -> Option<Self> {
        let before = termios::tcgetattr(terminal).ok()?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(terminal, OptionalActions::Drain, &raw).ok()?;
        Some(Self { terminal, before })
    }
}

impl Drop for RawMode<'_> {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(self.terminal, OptionalActions::Drain, &self.before);
    }
}
