//! Any number of threads wait on one connection. One of them listens for all, and the others sleep until it has news.

use std::io;
use std::os::fd::AsFd;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use cell::Cell;
use model::api::Notice;
use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::error::{Code, Result};
use crate::listener::Listener;
use crate::lock;
use crate::session_jobs::SessionJobs;

/// Where threads wait for a session's tasks to end.
pub struct WaitingRoom {
    shared: Mutex<Shared>,
    changed: Condvar,
    /// Only the thread whose turn it is takes this lock.
    listener: Mutex<Listener>,
    /// Ends that thread's turn.
    bell: EventFd,
}

#[derive(Default)]
struct Shared {
    session_jobs: SessionJobs,
    is_turn_taken: bool,
    /// Threads that need a turn before they may time out. They go first.
    newcomers: usize,
    is_closed: bool,
}

/// Passes the turn on, also after a panic.
struct Turn<'a>(&'a WaitingRoom);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        lock(&self.0.shared).is_turn_taken = false;
        self.0.changed.notify_all();
    }
}

impl WaitingRoom {
    pub fn new(cell: Cell) -> io::Result<Self> {
        let bell = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        Ok(Self { shared: Mutex::default(), changed: Condvar::new(), listener: Mutex::new(Listener::new(cell)), bell })
    }

    pub fn read<T>(&self, read: impl FnOnce(&SessionJobs) -> T) -> T {
        read(&lock(&self.shared).session_jobs)
    }

    /// Changes the jobs, and has those who wait look at them again.
    pub fn update(&self, change: impl FnOnce(&mut SessionJobs)) {
        change(&mut lock(&self.shared).session_jobs);
        self.wake_all();
    }

    pub fn close(&self) {
        lock(&self.shared).is_closed = true;
        self.wake_all();
    }

    fn wake_all(&self) {
        self.ring();
        self.changed.notify_all();
    }

    fn ring(&self) {
        // It fails only if the counter is full, and then the bell is ringing already.
        let _ = self.bell.write(1);
    }

    /// Waits until `answer` has one. Even with no time at all, it sees what happened before the call.
    pub fn until<T>(
        &self,
        timeout: Option<Duration>,
        mut answer: impl FnMut(&mut SessionJobs) -> Option<T>,
    ) -> Result<T> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut shared = lock(&self.shared);
        let mut is_newcomer = true;
        loop {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if shared.is_closed {
                return Err(Code::NoSession.because("another thread ended the session"));
            } else if let Some(answer) = answer(&mut shared.session_jobs) {
                // Others may have stood back for this thread.
                self.changed.notify_all();
                return Ok(answer);
            } else if !is_newcomer && left == Some(Duration::ZERO) {
                return Err(Code::Timeout.into());
            } else if !shared.is_turn_taken && is_newcomer {
                self.take_turn(shared, Listener::catch_up)?;
                (shared, is_newcomer) = (lock(&self.shared), false);
            } else if !shared.is_turn_taken && shared.newcomers == 0 {
                self.take_turn(shared, |listener| listener.listen(self.bell.as_fd(), left))?;
                shared = lock(&self.shared);
            } else if is_newcomer {
                self.ring();
                shared.newcomers += 1;
                shared = self.sleep(shared, None);
                shared.newcomers -= 1;
            } else {
                shared = self.sleep(shared, left);
            }
        }
    }

    fn sleep<'a>(&self, shared: MutexGuard<'a, Shared>, timeout: Option<Duration>) -> MutexGuard<'a, Shared> {
        match timeout {
            Some(timeout) => self.changed.wait_timeout(shared, timeout).unwrap_or_else(PoisonError::into_inner).0,
            None => self.changed.wait(shared).unwrap_or_else(PoisonError::into_inner),
        }
    }

    fn take_turn(
        &self,
        mut shared: MutexGuard<Shared>,
        hear: impl FnOnce(&mut Listener) -> client::Result<()>,
    ) -> Result<()> {
        shared.is_turn_taken = true;
        // Whatever rang it so far is in the jobs that this thread has just seen.
        let _ = self.bell.read();
        let jobs = shared.session_jobs.take_unwatched();
        drop(shared);

        let _turn = Turn(self);
        let mut listener = lock(&self.listener);
        listener.follow(jobs);
        let result = hear(&mut listener);
        let session_jobs = &mut lock(&self.shared).session_jobs;
        for notice in listener.take_notices() {
            match notice {
                Notice::Ended { job, tasks, record, .. } => {
                    for task in tasks.iter() {
                        session_jobs.end(job, task, record.clone());
                    }
                }
                Notice::Gone(job) => session_jobs.close(job),
                _ => {}
            }
        }
        Ok(result?)
    }
}
