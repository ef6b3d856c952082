//! The one connection on which the master pushes the ends of a session's tasks.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use cell::Cell;
use client::{Client, Watcher};
use model::JobId;
use model::api::{Notice, Refusal};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// How often a master that is away is looked for.
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

/// Collects the notices about a session's jobs.
pub struct Listener {
    cell: Cell,
    /// Opened by the first wait, so that a session that never waits costs the master nothing.
    watcher: Option<Watcher>,
    /// Jobs that the master has yet to be told of.
    pending: Vec<JobId>,
    heard: Vec<Notice>,
}

impl Listener {
    pub fn new(cell: Cell) -> Self {
        Self { cell, watcher: None, pending: Vec::new(), heard: Vec::new() }
    }

    pub fn follow(&mut self, jobs: Vec<JobId>) {
        self.pending.extend(jobs);
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.heard)
    }

    /// Hears all that has happened so far, unless the master is away.
    pub fn catch_up(&mut self) -> client::Result<()> {
        // The reply comes after every notice that was due. If it fails, the first reading finds the connection lost.
        if self.watcher.as_mut().is_some_and(|watcher| watcher.client().ping().is_err()) {
            self.read()?;
        }
        self.read()
    }

    /// Sleeps until there is news, `bell` can be read, or the time runs out.
    pub fn listen(&mut self, bell: BorrowedFd, timeout: Option<Duration>) -> client::Result<()> {
        self.read()?;
        if !self.heard.is_empty() {
            return Ok(());
        }
        let watcher = self.watcher.as_mut().filter(|watcher| watcher.is_subscribed() && self.pending.is_empty());
        let timeout = timeout.into_iter().chain(watcher.is_none().then_some(RECONNECT_PAUSE)).min();
        // poll(2) counts whole milliseconds, and rounding down would spin through the last one.
        let round_up = |time: Duration| PollTimeout::try_from(time.as_millis() + 1).unwrap_or(PollTimeout::MAX);
        let connection = watcher.map(|watcher| Client::as_fd(watcher.client()));
        let mut sources: Vec<_> =
            connection.into_iter().chain([bell]).map(|source| PollFd::new(source, PollFlags::POLLIN)).collect();
        // After a signal the caller comes back with the time that is left.
        let _ = poll(&mut sources, timeout.map_or(PollTimeout::NONE, round_up));
        Ok(())
    }

    /// An outage is no error: what is missed is read from the history afterwards.
    fn read(&mut self) -> client::Result<()> {
        if self.watcher.is_none() {
            match Client::connect_to(self.cell.clone()) {
                Err(error) if error.is_outage() => {}
                client => self.watcher = Some(Watcher::new(client?)),
            }
        }
        let Some(watcher) = &mut self.watcher else { return Ok(()) };
        loop {
            while let Some(notice) = watcher.next(Some(Duration::ZERO))? {
                self.heard.push(notice);
            }
            let Some(&job) = self.pending.last() else { return Ok(()) };
            match watcher.watch(&[job]) {
                Err(error) if error.is_outage() => return Ok(()),
                Err(client::Error::Refused(Refusal::NoSuchJob(_))) => self.heard.push(Notice::Gone(job)),
                watched => watched?,
            }
            self.pending.pop();
        }
    }
}
