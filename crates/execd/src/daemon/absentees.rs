//! Shepherds that are not connected. Each either calls in, or is found dead and its step settled from the spool.

use std::collections::BTreeSet;
use std::time::Duration;

use model::accounting::Failure;
use model::exec::Exit;
use shepherd::spool::Record;
use tokio::time::Instant;

use super::{Daemon, Event, Timer};
use crate::shepherds;

impl Daemon {
    pub(super) fn look_for_absentees(&mut self) {
        let (alive, dead): (BTreeSet<u32>, _) = self.absent.iter().partition(|&&number| self.spool.is_alive(number));
        self.absent = alive;
        for number in dead {
            let (spool, events) = (self.spool.clone(), self.events.clone());
            self.settling += 1;
            tokio::task::spawn_blocking(move || events.send(Event::Settled(number, shepherds::settle(&spool, number))));
        }
        if self
            .call_in_until
            .take_if(|until| self.settling == 0 && (self.absent.is_empty() || *until <= Instant::now()))
            .is_some()
        {
            for &number in &self.absent {
                match self.spool.record(number) {
                    Some(Record::Running { step, .. }) => self.flock.adopt(number, step, false),
                    Some(Record::Exited(exit)) => self.flock.exited(number, Box::new(exit)),
                    None => {}
                }
            }
            self.greet();
        }
        if !self.absent.is_empty() || self.call_in_until.is_some() {
            self.set(Timer::Absentees, Duration::from_millis(if self.call_in_until.is_some() { 20 } else { 200 }));
        }
    }

    /// A shepherd that is stopped enforces no limit and takes no order, so none that has a step is left stopped.
    pub(super) fn resume_shepherds(&mut self) {
        for (&number, connection) in &self.shepherds {
            if self.flock.step_of(number).is_some() {
                shepherds::resume(connection.pid);
            }
        }
        if !self.absent.is_empty() {
            self.spool.pids(self.absent.iter().copied()).into_iter().for_each(shepherds::resume);
        }
    }

    pub(super) fn settled(&mut self, number: u32, exit: Option<Exit>) {
        self.settling -= 1;
        // The spool may still hold an earlier step's record, if the shepherd died before it had begun this one.
        let exit = match (self.flock.step_of(number), exit) {
            (Some(step), exit) if exit.as_ref().is_none_or(|exit| exit.step != step) => Some(Exit::failed(
                step,
                wire::now(),
                wire::now(),
                Failure::Host("its shepherd died before starting it".into()),
            )),
            (_, exit) => exit,
        };
        match exit {
            Some(exit) => self.flock.exited(number, Box::new(exit)),
            None => self.clear_away(number),
        }
    }

    /// The spool may lie on a file system that hangs.
    pub(super) fn clear_away(&self, number: u32) {
        let spool = self.spool.clone();
        tokio::task::spawn_blocking(move || spool.remove(number));
    }
}
