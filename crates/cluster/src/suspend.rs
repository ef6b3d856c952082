//! Suspension. A task may be stopped for several reasons at once, and goes on only when none is left.

use model::exec::StepCommand;
use model::job::{EventKind, Stop, Suspension};
use model::{Name, TaskRange};
use scheduler::{Shifts, TaskKey};

use crate::{Cluster, MailEvent, Timer};

impl Cluster {
    /// Returns whether anything changed.
    pub(crate) fn set_suspension(
        &mut self,
        key: TaskKey,
        by: Option<&Name>,
        change: impl FnOnce(&mut Suspension),
    ) -> bool {
        let Some(run) = self.runs.get(&key).filter(|run| run.stopping.is_none()).cloned() else { return false };
        let mut state = run.suspension;
        change(&mut state);
        if state == run.suspension {
            return false;
        }
        let migrates = state.any() && self.checkpoint_when(&run).is_some_and(|when| when.suspend);
        self.edit_run(key, |run| (run.suspension, run.stopping) = (state, migrates.then_some(Stop::Migrate)));
        if state.any() != run.suspension.any() {
            let (signal, event) = match (state.any(), migrates) {
                (false, _) => (StepCommand::Resume, EventKind::Resumed),
                (true, false) => (StepCommand::Suspend, EventKind::Suspended(state)),
                (true, true) => (StepCommand::Migrate, EventKind::Suspended(state)),
            };
            self.signal(key, signal);
            self.log(key.0, TaskRange::single(key.1).into(), by, event);
            if state.any() && self.jobs.get(key.0).is_some_and(|job| job.spec.mail.suspend) {
                self.mail(key.0, MailEvent::Suspended(run));
            }
        }
        true
    }

    /// Brings tasks into line with their queues, on the hosts where that may have changed.
    pub(crate) fn follow_queue_states(&mut self) {
        let Shifts { mut hosts, is_afresh } = self.scheduler.take_shifts();
        if is_afresh {
            let suspended = self.runs.values().filter(|run| run.suspension.any());
            hosts.extend(suspended.map(|run| run.allocation.master().host.clone()));
        }
        for host in hosts {
            for (key, due) in self.scheduler.suspensions(&host) {
                self.set_suspension(key, None, |state| (state.queue, state.slotwise) = (due.queue, due.slotwise));
            }
            self.apply_suspend_thresholds(&host);
        }
    }

    /// Once in each `suspend_interval`, stops the youngest `nsuspend` tasks of a queue in alarm, or resumes the oldest.
    pub(crate) fn apply_suspend_thresholds(&mut self, host: &Name) {
        for (instance, in_alarm) in self.scheduler.suspend_alarms(host) {
            let timer = Timer::SuspendInterval(instance.clone());
            let is_due = !self.timers.due.contains_key(&timer) && self.is_connected(host);
            let Some(queue) = self.scheduler.queue_settings(&instance).filter(|_| is_due) else { continue };
            let (count, interval) =
                (queue.nsuspend as usize, queue.suspend_interval.value.max(model::Span::from_seconds(1)));
            let mut tasks = self.scheduler.tasks_on(host);
            tasks.retain(|key| {
                self.runs
                    .get(key)
                    .is_some_and(|run| *run.allocation.master() == instance && run.suspension.threshold != in_alarm)
            });
            if in_alarm {
                tasks.reverse();
            }
            for &key in tasks.iter().take(count) {
                self.set_suspension(key, None, |state| state.threshold = in_alarm);
                self.timers.set(timer.clone(), self.now + interval);
            }
        }
    }
}
