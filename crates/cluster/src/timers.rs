//! What is due at a time, and the clock that brings it about.

use std::collections::{BTreeMap, BTreeSet};

use model::change::Change;
use model::{JobId, Name, QueueInstance, ReservationId, Span, Timestamp};
use scheduler::TaskKey;

use crate::Cluster;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    StartTime(JobId),
    Cooled(TaskKey),
    ReservationEnds(ReservationId),
    /// A job may go again to a host on which it could not be started.
    AvoidedHost(JobId),
    /// A queue instance in error is tried again.
    RetryQueue(QueueInstance),
    /// A host has been silent for `max_unheard`.
    Unheard(Name),
    RescheduleUnknown(Name),
    /// After a restart, the hosts of a run's last steps have had their time to call.
    LostSteps(TaskKey),
    SuspendInterval(QueueInstance),
    SaveShareUsage,
    ExpireUsers,
    Inquiry(u64),
}

/// Each timer is set for one time at most.
#[derive(Default)]
pub(crate) struct Timers {
    pub due: BTreeMap<Timer, Timestamp>,
    order: BTreeSet<(Timestamp, Timer)>,
}

impl Timers {
    pub fn set(&mut self, timer: Timer, time: Timestamp) {
        self.cancel(&timer);
        self.due.insert(timer.clone(), time);
        self.order.insert((time, timer));
    }

    pub fn cancel(&mut self, timer: &Timer) {
        if let Some(time) = self.due.remove(timer) {
            self.order.remove(&(time, timer.clone()));
        }
    }

    /// Moves the chosen timers, forward or back.
    pub fn put_off(&mut self, by: Span, is_chosen: impl Fn(&Timer) -> bool) {
        for (timer, time) in self.due.clone() {
            if is_chosen(&timer) {
                self.set(timer, time + by);
            }
        }
    }

    pub fn next(&self) -> Option<Timestamp> {
        self.order.first().map(|(time, _)| *time)
    }

    fn pop_due(&mut self, now: Timestamp) -> Option<Timer> {
        self.next().filter(|&time| time <= now)?;
        let (_, timer) = self.order.pop_first()?;
        self.due.remove(&timer);
        Some(timer)
    }
}

impl Cluster {
    /// The wall clock has been set forward or back. What waits for a length of time goes on waiting for just that.
    pub fn clock_stepped(&mut self, by: Span) {
        let is_relative = |timer: &Timer| !matches!(timer, Timer::StartTime(_) | Timer::ReservationEnds(_));
        self.timers.put_off(by, is_relative);
        for host in self.scheduler.hosts().keys().cloned().collect::<Vec<_>>() {
            self.scheduler.update_host(&host, |input| input.last_heard = input.last_heard.map(|time| time + by));
        }
        self.submit_records.shift(by);
        self.started = self.started + by;
        self.listening_since = self.listening_since + by;
    }

    /// Begins a batch.
    pub fn set_time(&mut self, now: Timestamp) {
        self.now = now;
        self.scheduler.set_time(now);
        while let Some(timer) = self.timers.pop_due(now) {
            match timer {
                Timer::StartTime(job) | Timer::Cooled((job, _)) => self.jobs.reoffer(job),
                Timer::ReservationEnds(id) => self.end_reservation(id, "the end of its advance reservation".into()),
                Timer::AvoidedHost(job) => self.stop_avoiding_hosts(job),
                Timer::RetryQueue(instance) => self.retry_queue(&instance),
                Timer::Unheard(host) => self.requeue_untaken_tasks(&host),
                Timer::RescheduleUnknown(host) => self.reschedule_unknown(&host),
                Timer::LostSteps(key) => self.conclude_without_lost_steps(key),
                Timer::SuspendInterval(instance) => self.apply_suspend_thresholds(&instance.host),
                Timer::SaveShareUsage => self.change(Change::ShareUsage(self.scheduler.share_usage())),
                Timer::ExpireUsers => self.expire_users(),
                Timer::Inquiry(ticket) => self.give_up_inquiry(ticket),
            }
        }
    }
}
