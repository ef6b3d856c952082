//! One connection to the local agent.

use std::collections::VecDeque;
use std::io::{self, BufReader};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use model::api::{Notice, Refusal, Reply, Request, Response};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, send};
use wire::{Cell, frame};

use crate::Result;
use crate::socket::{self, Leader};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("unreadable answer from qmaster: {0}")]
    Protocol(String),
}

impl Error {
    pub(crate) fn outage(cause: impl ToString) -> Self {
        Self::Refused(Refusal::Unavailable(cause.to_string()))
    }

    /// Whether the master was out of reach, so that trying again may help.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Refused(Refusal::Unavailable(_)))
    }
}

pub struct Client<L = BufReader<UnixStream>> {
    cell: Cell,
    pub(crate) stream: L,
    /// Notices that arrived while a reply was awaited.
    notices: VecDeque<Notice>,
    generation: u64,
    /// Set if the other end is a master, which may stop and be succeeded without ever closing the connection.
    leader: Option<Leader>,
}

impl<L> Client<L> {
    pub(crate) fn over(cell: Cell, stream: L) -> Self {
        Self { cell, stream, notices: VecDeque::new(), generation: 0, leader: None }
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
        let bytes = frame::to_vec(request).map_err(|error| Refusal::Invalid(error.to_string()))?;
        if bytes.len() > frame::MAX_REQUEST_BYTES {
            let (size, limit) = (bytes.len() >> 20, frame::MAX_REQUEST_BYTES >> 20);
            return Err(Refusal::Invalid(format!("the request holds {size} MiB, and the limit is {limit} MiB")).into());
        }
        // An agent that turns a connection away says why before it closes it, so a failed send still reads on.
        let _ = self.send(&bytes);
        loop {
            while self.leader.is_some() && !self.await_input(None)? {}
            match self.receive()? {
                Response::Reply(reply) => return Ok(*reply),
                Response::Refusal(refusal) => return Err(refusal.into()),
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
        match self.receive()? {
            Response::Notice(notice) => Ok(Some(notice)),
            Response::Refusal(refusal) => Err(refusal.into()),
            Response::Reply(_) => Err(Error::Protocol("a reply to no request".into())),
        }
    }

    /// Repeats a request that is safe to repeat, across an outage of up to `patience`.
    pub(crate) fn call_patiently(&mut self, request: &Request, patience: Duration) -> Result<Reply> {
        let deadline = Instant::now() + patience;
        let mut result = self.call(request);
        while result.as_ref().is_err_and(Error::is_outage) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(100));
            result = self.reconnect().and_then(|()| self.call(request));
        }
        result
    }

    /// False if the time runs out or a signal handler runs.
    fn await_input(&mut self, mut left: Option<Duration>) -> Result<bool> {
        while self.stream.buffer().is_empty() {
            let step = [left, self.leader.as_ref().map(|_| Leader::CHECK)].into_iter().flatten().min();
            let timeout = step.map_or(PollTimeout::NONE, |step| step.try_into().unwrap_or(PollTimeout::MAX));
            match poll(&mut [PollFd::new(self.as_fd(), PollFlags::POLLIN)], timeout) {
                Err(Errno::EINTR) => return Ok(false),
                Ok(0) => self.leader = self.leader.take().map_or(Ok(None), |leader| leader.check(&self.cell))?,
                other => return other.map(|_| true).map_err(Error::outage),
            }
            if left == step {
                return Ok(false);
            }
            left = left.map(|left| left - step.unwrap_or_default());
        }
        Ok(true)
    }

    /// Never raises SIGPIPE, which would end a program that has loaded this as a library.
    fn send(&self, mut bytes: &[u8]) -> nix::Result<()> {
        while !bytes.is_empty() {
            match send(self.as_fd().as_raw_fd(), bytes, MsgFlags::MSG_NOSIGNAL) {
                Err(Errno::EINTR) => {}
                sent => bytes = &bytes[sent?..],
            }
        }
        Ok(())
    }

    fn receive(&mut self) -> Result<Response> {
        frame::read_with(&mut self.stream, frame::MAX_FRAME_BYTES, wire::decoders::response).map_err(
            |error| match error.kind() {
                io::ErrorKind::InvalidData => Error::Protocol(error.to_string()),
                _ => Error::outage("the connection was lost"),
            },
        )
    }
}

impl AsFd for Client {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.get_ref().as_fd()
    }
}
