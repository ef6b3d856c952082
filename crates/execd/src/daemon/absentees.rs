//! Shepherds that are not connected. Each either calls in, or is found dead and its step settled from the spool.

use std::collections::BTreeSet;
use std::time::Duration;

use model::StepId;
use model::accounting::Failure;
use model::exec::Exit;
use shepherd::recovery::{Recovered, recover};
use shepherd::spool::Record;
use tokio::time::Instant;

use super::{CALL_IN_TIME, Daemon, Timer};
use crate::event::Event;
use crate::shepherds;

impl Daemon {
    pub(super) fn look_for_absentees(&mut self) {
        self.restarting.retain(|number, until| self.absent.contains(number) && *until > Instant::now());
        let is_alive = |number: u32| self.restarting.contains_key(&number) || self.spool.is_alive(number);
        let (alive, dead): (BTreeSet<u32>, _) = self.absent.iter().partition(|&&number| is_alive(number));
        self.absent = alive;
        for number in dead {
            let spool = self.spool.clone();
            let events = self.events.clone();
            self.settling += 1;
            tokio::task::spawn_blocking(move || events.send(Event::Settled(number, recover(&spool, number))));
        }
        if let Some(until) = self.call_in_until
            && self.settling == 0
            && (self.absent.is_empty() || until <= Instant::now())
        {
            self.call_in_until = None;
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
            for pid in self.spool.pids(self.absent.iter().copied()) {
                shepherds::resume(pid);
            }
        }
    }

    pub(super) fn settled(&mut self, number: u32, recovered: Recovered) {
        self.settling -= 1;
        let exit = match recovered {
            Recovered::Nothing => None,
            Recovered::Exited(exit) => Some(*exit),
            Recovered::NeedsCleanup(step) => return self.restart_shepherd(number, step),
        };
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

    /// The new one is absent until it calls in. If it never does, it is found dead like any other.
    fn restart_shepherd(&mut self, number: u32, step: StepId) {
        self.flock.adopt(number, step, false);
        self.absent.insert(number);
        self.restarting.insert(number, Instant::now() + CALL_IN_TIME);
        self.set(Timer::Absentees, Duration::ZERO);
        if let Err(error) = self.spawner.spawn(number) {
            tracing::error!("cannot start the spawner: {error}");
        }
    }

    /// The spool may lie on a file system that hangs.
    pub(super) fn clear_away(&self, number: u32) {
        let spool = self.spool.clone();
        tokio::task::spawn_blocking(move || spool.remove(number));
    }
}
