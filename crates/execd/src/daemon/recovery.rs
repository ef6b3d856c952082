//! Shepherds that are not connected. Each either reconnects, or is found dead and its step's exit recovered from the spool.

use std::collections::BTreeSet;
use std::time::Duration;

use model::StepId;
use model::accounting::Failure;
use model::exec::Exit;
use shepherd::recovery::{Recovered, recover};
use shepherd::spool::StepRecord;
use tokio::time::Instant;

use super::{Daemon, RECONNECT_TIMEOUT, Timer};
use crate::event::Event;
use crate::shepherds;

impl Daemon {
    pub(super) fn check_disconnected(&mut self) {
        self.restarting.retain(|number, until| self.disconnected.contains(number) && *until > Instant::now());
        let is_alive = |number: u32| self.restarting.contains_key(&number) || self.spool.is_alive(number);
        let (alive, dead): (BTreeSet<u32>, _) = self.disconnected.iter().partition(|&&number| is_alive(number));
        self.disconnected = alive;
        for number in dead {
            let spool = self.spool.clone();
            let events = self.events.clone();
            self.recovering += 1;
            tokio::task::spawn_blocking(move || events.send(Event::Recovered(number, recover(&spool, number))));
        }
        if let Some(until) = self.reconnect_deadline
            && self.recovering == 0
            && (self.disconnected.is_empty() || until <= Instant::now())
        {
            self.reconnect_deadline = None;
            for &number in &self.disconnected {
                match self.spool.record(number) {
                    Some(StepRecord::Running { step, .. }) => self.pool.adopt(number, step, false),
                    Some(StepRecord::Exited(exit)) => self.pool.exited(number, Box::new(exit)),
                    None => {}
                }
            }
            self.send_hello();
        }
        if !self.disconnected.is_empty() || self.reconnect_deadline.is_some() {
            self.set(Timer::Recovery, Duration::from_millis(if self.reconnect_deadline.is_some() { 20 } else { 200 }));
        }
    }

    /// A shepherd that is stopped enforces no limit and takes no order, so none that has a step is left stopped.
    pub(super) fn resume_shepherds(&mut self) {
        for (&number, connection) in &self.shepherds {
            if self.pool.step_of(number).is_some() {
                shepherds::resume(connection.pid);
            }
        }
        if !self.disconnected.is_empty() {
            for pid in self.spool.pids(self.disconnected.iter().copied()) {
                shepherds::resume(pid);
            }
        }
    }

    pub(super) fn recover_exit(&mut self, number: u32, recovered: Recovered) {
        self.recovering -= 1;
        let exit = match recovered {
            Recovered::Nothing => None,
            Recovered::Exited(exit) => Some(*exit),
            Recovered::NeedsCleanup(step) => return self.restart_shepherd(number, step),
        };
        // The spool may still hold an earlier step's record, if the shepherd died before it had begun this one.
        let exit = match (self.pool.step_of(number), exit) {
            (Some(step), exit) if exit.as_ref().is_none_or(|exit| exit.step != step) => Some(Exit::failed(
                step,
                wire::now(),
                wire::now(),
                Failure::Host("its shepherd died before starting it".into()),
            )),
            (_, exit) => exit,
        };
        match exit {
            Some(exit) => self.pool.exited(number, Box::new(exit)),
            None => self.remove_spool(number),
        }
    }

    /// The new one counts as disconnected until it connects. If it never does, it is found dead like any other.
    fn restart_shepherd(&mut self, number: u32, step: StepId) {
        self.pool.adopt(number, step, false);
        self.disconnected.insert(number);
        self.restarting.insert(number, Instant::now() + RECONNECT_TIMEOUT);
        self.set(Timer::Recovery, Duration::ZERO);
        if let Err(error) = self.spawner.spawn(number) {
            tracing::error!("cannot start the spawner: {error}");
        }
    }

    /// The spool may be on a file system that hangs.
    pub(super) fn remove_spool(&self, number: u32) {
        let spool = self.spool.clone();
        tokio::task::spawn_blocking(move || spool.remove(number));
    }
}
