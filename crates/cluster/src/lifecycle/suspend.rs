//! Suspension. A task may be suspended for several reasons at once, and goes on only when none is left.

use model::exec::StepCommand;
use model::job::{EventKind, Stop, Suspension};
use model::{Name, Span, TaskRange};
use scheduler::{DirtyHosts, TaskKey};

use crate::boundary::MailEvent;
use crate::cluster::Cluster;
use crate::state::timers::Timer;

impl Cluster {
    /// Returns whether anything changed.
    pub(crate) fn set_suspension(
        &mut self,
        key: TaskKey,
        by: Option<&Name>,
        change: impl FnOnce(&mut Suspension),
    ) -> bool {
        let (id, task) = key;
        let Some(run) = self.runs.get(key).filter(|run| run.stopping.is_none()).cloned() else { return false };
        let mut state = run.suspension;
        change(&mut state);
        if state == run.suspension {
            return false;
        }
        let migrates = state.any() && self.checkpoint_when(&run).is_some_and(|when| when.suspend);
        self.runs.edit(key, &mut self.batch, |run| {
            run.suspension = state;
            run.never_suspended = false;
            if migrates {
                run.stopping = Some(Stop::Migrate);
            }
        });

        let tasks = TaskRange::single(task).into();
        if !state.any() {
            self.signal(key, StepCommand::Resume);
            self.log(id, tasks, by, EventKind::Resumed);
        } else if !run.suspension.any() {
            self.signal(key, if migrates { StepCommand::Migrate } else { StepCommand::Suspend });
            self.log(id, tasks, by, EventKind::Suspended(state));
            if self.jobs.get(id).is_some_and(|job| job.spec.mail.suspend) {
                self.mail(id, MailEvent::Suspended(run));
            }
        }
        true
    }

    /// Brings tasks into line with their queues, on the hosts where that may have changed.
    pub(crate) fn follow_queue_states(&mut self) {
        let DirtyHosts { mut hosts, is_reset } = self.scheduler.take_dirty_hosts();
        if is_reset {
            let suspended = self.runs.iter().filter(|run| run.suspension.any());
            hosts.extend(suspended.map(|run| run.allocation.master().host.clone()));
        }
        for host in hosts {
            self.follow_queue_states_on(&host);
            self.apply_suspend_thresholds(&host);
        }
    }

    pub(crate) fn follow_queue_states_on(&mut self, host: &Name) {
        for (key, due) in self.scheduler.suspensions(host) {
            self.set_suspension(key, None, |state| {
                state.queue = due.queue;
                state.slotwise = due.slotwise;
            });
        }
    }

    /// Once in each `suspend_interval`, suspends the youngest `nsuspend` tasks of a queue in alarm, or resumes the oldest.
    pub(crate) fn apply_suspend_thresholds(&mut self, host: &Name) {
        for (instance, in_alarm) in self.scheduler.suspend_alarms(host) {
            let timer = Timer::SuspendInterval(instance.clone());
            if self.timers.is_set(&timer) || !self.is_connected(host) {
                continue;
            }
            let Some(queue) = self.scheduler.queue_settings(&instance) else { continue };
            let count = queue.nsuspend as usize;
            let interval = queue.suspend_interval.value.max(Span::from_seconds(1));
            let mut tasks = self.scheduler.tasks_on(host);
            tasks.retain(|&key| {
                let run = self.runs.get(key);
                run.is_some_and(|run| *run.allocation.master() == instance && run.suspension.threshold != in_alarm)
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
