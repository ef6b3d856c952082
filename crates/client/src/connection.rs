//! One connection to the local agent.
//!
//! Answers hold other users' text, and most are only shown. So control codes and newlines are spelled out as an answer
//! is decoded, and no listing has to remember to. [`Client::with_exact_text`] turns that off.

use std::collections::VecDeque;
use std::io::{self, BufReader};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use cell::Cell;
use model::api::{HistoryQuery, Notice, Refusal, Reply, Request, Response};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, send};
use wire::{frame, last_release};

use crate::Result;
use crate::error::Error;
use crate::socket::{self, Leader};

pub(crate) const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

/// Tries until there is no outage. The timeout runs from the first failure, since noticing one can take longer than that.
pub(crate) fn retrying<T>(timeout: Duration, mut attempt: impl FnMut(bool) -> Result<T>) -> Result<T> {
    let mut result = attempt(false);
    let since = Instant::now();
    while result.as_ref().is_err_and(Error::is_outage) && since.elapsed() < timeout {
        std::thread::sleep(RECONNECT_PAUSE);
        result = attempt(true);
    }
    result
}

/// A connection to the cluster, with a method for each request. It reconnects after an outage.
pub struct Client<L = BufReader<UnixStream>> {
    cell: Cell,
    pub(crate) stream: L,
    /// Notices that arrived while a reply was awaited.
    notices: VecDeque<Notice>,
    generation: u64,
    /// Set if the other end is a master, which may stop and be succeeded without ever closing the connection.
    leader: Option<Leader>,
    has_exact_text: bool,
}

impl<L> Client<L> {
    pub(crate) fn over(cell: Cell, stream: L) -> Self {
        Self { cell, stream, notices: VecDeque::new(), generation: 0, leader: None, has_exact_text: false }
    }
}

impl Client {
    /// Connects to the cell that the environment names.
    pub fn connect() -> Result<Self> {
        Self::connect_to(Cell::locate().map_err(Error::outage)?)
    }

    pub fn connect_to(cell: Cell) -> Result<Self> {
        let (stream, leader) = socket::open(&cell)?;
        Ok(Self { leader, ..Self::over(cell, BufReader::new(stream)) })
    }

    /// If `exact`, answers hold users' text as it is. That is for JSON and XML, which have escapes of their own.
    pub fn with_exact_text(self, exact: bool) -> Self {
        Self { has_exact_text: exact, ..self }
    }

    pub fn cell(&self) -> &Cell {
        &self.cell
    }

    /// Replaces the connection. What was watched is watched no longer.
    pub(crate) fn reconnect(&mut self) -> Result<()> {
        let (stream, leader) = socket::open(&self.cell)?;
        (self.stream, self.leader) = (BufReader::new(stream), leader);
        self.generation += 1;
        Ok(())
    }

    /// How often the connection has been replaced.
    pub(crate) fn generation(&self) -> u64 {
        self.generation
    }

    pub(crate) fn exchange(&mut self, request: &Request) -> Result<Reply> {
        Ok(self.send_and_receive(request)??)
    }

    /// The inner result is the daemon's answer.
    fn send_and_receive(&mut self, request: &Request) -> Result<Result<Reply, Refusal>> {
        // Only what goes through a relay can be lost on the way.
        if self.leader.is_none()
            && let Some(name) = last_release::unknown_in_request(request)
            && let Reply::Ping(info) = self.exchange(&Request::Ping)?
            && !info.is_complete
        {
            return Ok(Err(last_release::cannot_pass_on(&name)));
        }
        self.send(&frame::of_request(request)?)?;
        loop {
            while self.leader.is_some() && !self.await_input(None)? {}
            match self.receive(needs_exact_reply(request))? {
                Response::Reply(reply) => return Ok(Ok(*reply)),
                Response::Refusal(refusal) => return Ok(Err(refusal)),
                Response::Notice(notice) => self.notices.push_back(notice),
            }
        }
    }

    /// The next notice, or nothing if the time runs out or a signal handler runs.
    pub fn notice(&mut self, timeout: Option<Duration>) -> Result<Option<Notice>> {
        if let Some(notice) = self.notices.pop_front() {
            return Ok(Some(notice));
        }
        if !self.await_input(timeout)? {
            return Ok(None);
        }
        match self.receive(false)? {
            Response::Notice(notice) => Ok(Some(notice)),
            Response::Refusal(refusal) => Err(refusal.into()),
            Response::Reply(_) => Err(Error::Protocol("a reply to no request".into())),
        }
    }

    /// Repeats a request that is safe to repeat, across an outage of up to `timeout`.
    pub fn call_retrying(&mut self, request: &Request, timeout: Duration) -> Result<Reply> {
        let mut is_in_doubt = false;
        let result = retrying(timeout, |is_retry| {
            if is_retry {
                self.reconnect()?;
            }
            let answer = self.send_and_receive(request);
            is_in_doubt |= answer.is_err();
            Ok(answer??)
        });
        result.map_err(|error| match error {
            Error::Refused(Refusal::Unavailable(why)) if is_in_doubt => {
                Error::outage(format!("{why}; the request had been sent, and may have been carried out"))
            }
            other => other,
        })
    }

    /// False if the time runs out or a signal handler runs.
    fn await_input(&mut self, left: Option<Duration>) -> Result<bool> {
        if self.stream.buffer().is_empty() { self.await_socket(PollFlags::POLLIN, left) } else { Ok(true) }
    }

    fn await_socket(&mut self, readiness: PollFlags, mut left: Option<Duration>) -> Result<bool> {
        loop {
            let step = [left, self.leader.as_ref().map(|_| Leader::CHECK)].into_iter().flatten().min();
            let timeout = step.map_or(PollTimeout::NONE, |step| step.try_into().unwrap_or(PollTimeout::MAX));
            match poll(&mut [PollFd::new(self.as_fd(), readiness)], timeout) {
                Err(Errno::EINTR) => return Ok(false),
                Ok(0) => self.leader = self.leader.take().map_or(Ok(None), |leader| leader.check(&self.cell))?,
                other => return other.map(|_| true).map_err(Error::outage),
            }
            if left == step {
                return Ok(false);
            }
            left = left.map(|left| left - step.unwrap_or_default());
        }
    }

    /// Never raises SIGPIPE, which would end a program that has loaded this as a library.
    fn send(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            match send(self.as_fd().as_raw_fd(), bytes, MsgFlags::MSG_NOSIGNAL | MsgFlags::MSG_DONTWAIT) {
                Ok(sent) => bytes = &bytes[sent..],
                Err(Errno::EAGAIN | Errno::EINTR) => drop(self.await_socket(PollFlags::POLLOUT, None)?),
                // An agent that turns a connection away says why before it closes it, so the caller still reads on.
                Err(_) => break,
            }
        }
        Ok(())
    }

    fn receive(&mut self, exact: bool) -> Result<Response> {
        let exact = exact || self.has_exact_text;
        let decoder = if exact { wire::decoders::response } else { wire::decoders::printable_response };
        frame::read_with(&mut self.stream, frame::MAX_FRAME_BYTES, decoder).map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => Error::Protocol(error.to_string()),
            _ => Error::outage("the connection was lost"),
        })
    }
}

/// Whether the reply is data, or is changed and sent back. Whoever asks for a job's script means to alter or copy it.
fn needs_exact_reply(request: &Request) -> bool {
    match request {
        Request::Detail(query) => query.script,
        Request::Config
        | Request::ConfigExcerpt(_)
        | Request::Series(_)
        | Request::History(HistoryQuery::Series(_)) => true,
        _ => false,
    }
}

impl AsFd for Client {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.get_ref().as_fd()
    }
}
