//! Staying with a job that has just been submitted, until it ends.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use client::{Client, Watcher};
use model::JobId;
use model::accounting::Ending;
use model::api::{JobAction, Notice, Request, Selection};
use nix::sys::signal::Signal;
use stream::InteractiveSession;

/// A signal that comes just before a wait begins is noticed after this long.
const SIGNAL_LATENCY: Duration = Duration::from_secs(1);
/// How long an interrupted command tries to reach a master that is away.
const DELETE_TIMEOUT: Duration = Duration::from_secs(10);
const DELETE: JobAction = JobAction::Delete { force: false };

/// Notes whether a signal has asked the command to end. Made before the job is submitted, it misses none.
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub fn catch() -> io::Result<Self> {
        let caught = Arc::default();
        for signal in [Signal::SIGINT, Signal::SIGTERM] {
            signal_hook::flag::register(signal as i32, Arc::clone(&caught))?;
        }
        Ok(Self(caught))
    }
}

/// How a wait came to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waited {
    JobEnded,
    /// The job has been deleted.
    Interrupted,
}

/// Hands over each notice of the job that `watcher` has submitted. An interrupt deletes the job.
pub fn wait(
    mut watcher: Watcher,
    job: JobId,
    interrupt: &Interrupt,
    mut on_notice: impl FnMut(Notice) -> Result<()>,
) -> Result<Waited> {
    while !watcher.is_idle() {
        if interrupt.0.load(Ordering::Relaxed) {
            let delete = Request::ControlJobs { selection: Selection::job(job), action: DELETE };
            let deleted = watcher.client().call_retrying(&delete, DELETE_TIMEOUT);
            deleted.with_context(|| format!("interrupted, and job {job} could not be deleted"))?;
            return Ok(Waited::Interrupted);
        }
        if let Some(notice) = watcher.next(Some(SIGNAL_LATENCY))? {
            on_notice(notice)?;
        }
    }
    Ok(Waited::JobEnded)
}

/// Joins the user's streams to an interactive job. `on_start` runs once its host has called.
pub fn attach<T>(
    session: InteractiveSession,
    mut watcher: Watcher,
    job: JobId,
    on_start: impl FnOnce() -> T,
) -> Result<Ending> {
    let cell = watcher.client().cell().clone();
    let ending = session.run(on_start, move || watcher.first_ending());
    if ending.is_err() {
        // Nobody would be there when it started.
        let _ = Client::connect_to(cell)?.control_jobs(Selection::job(job), DELETE);
    }
    ending
}
