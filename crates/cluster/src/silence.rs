//! Hosts that are out of reach. Their tasks are unknown, not dead, and only some are given up after a time.

use std::collections::BTreeSet;

use model::accounting::Failure;
use model::{JobId, Name, Span, Timestamp};

use crate::{Cluster, Timer};

impl Cluster {
    pub(crate) fn host_lost(&mut self, host: &Name) {
        self.newcomers.remove(host);
        if self.is_connected(host) {
            self.scheduler.update_host(host, |input| input.connected = false);
            self.await_host(host);
            for key in self.scheduler.tasks_on(host) {
                self.conclude_without_lost_steps(key);
            }
        }
    }

    /// Sets the times at which a host that is not connected loses its tasks.
    pub(crate) fn await_host(&mut self, host: &Name) {
        let last_heard = self.scheduler.host(host).and_then(|input| input.last_heard);
        let silent_since = last_heard.unwrap_or(self.listening_since).max(self.listening_since);
        let unheard = silent_since + self.config.global.max_unheard.value;
        self.timers.set(Timer::Unheard(host.clone()), unheard);

        let own = self.config.host_configs.get(host).and_then(|own| own.reschedule_unknown.as_ref());
        let delay = own.unwrap_or(&self.config.global.reschedule_unknown).value;
        let timer = Timer::RescheduleUnknown(host.clone());
        if delay == Span::ZERO {
            self.timers.cancel(&timer);
        } else {
            self.timers.set(timer, unheard + delay);
        }
    }

    pub(crate) fn stop_awaiting_host(&mut self, host: &Name) {
        self.timers.cancel(&Timer::Unheard(host.clone()));
        self.timers.cancel(&Timer::RescheduleUnknown(host.clone()));
    }

    /// The master has stood still for this long, so it could not have heard its hosts. Call it before [`Self::set_time`].
    pub fn was_absent(&mut self, time: Span) {
        let awaits_host = |timer: &Timer| {
            matches!(timer, Timer::Unheard(_) | Timer::RescheduleUnknown(_) | Timer::LostSteps(_) | Timer::Inquiry(_))
        };
        self.timers.put_off(time, awaits_host);
        self.listening_since = self.now + time;
    }

    pub(crate) fn silent_hosts_of(&self, job: JobId) -> Vec<(Name, Option<Timestamp>)> {
        let parts = self.runs_of(job).flat_map(|run| &run.allocation.parts);
        let silent: BTreeSet<&Name> =
            parts.map(|part| &part.instance.host).filter(|host| !self.is_connected(host)).collect();
        let last_heard = |host| self.scheduler.host(host).and_then(|input| input.last_heard);
        silent.into_iter().map(|host| (host.clone(), last_heard(host))).collect()
    }

    /// Requeues the rerunnable tasks that the host was sent and never acknowledged.
    pub(crate) fn requeue_untaken_tasks(&mut self, host: &Name) {
        for key in self.scheduler.tasks_on(host) {
            let Some(run) = self.runs.get(&key).cloned() else { continue };
            // Acknowledgements are not stored, so only the master that started a task knows that it had none.
            let is_untaken = !run.confirmed && run.started >= self.started && run.allocation.master().host == *host;
            if is_untaken && (run.stopping.is_some() || self.is_rerunnable(&run)) {
                self.abandon(key, Failure::Lost(format!("{host} did not take it within max_unheard")));
            }
        }
    }

    pub(crate) fn reschedule_unknown(&mut self, host: &Name) {
        for key in self.scheduler.tasks_on(host) {
            let Some(run) = self.runs.get(&key).filter(|run| run.allocation.master().host == *host).cloned() else {
                continue;
            };
            let may_move = self.checkpoint_when(&run).map_or_else(|| self.is_rerunnable(&run), |when| when.reschedule);
            if may_move || run.stopping.is_some() {
                let why = format!("{host} was silent for longer than max_unheard and reschedule_unknown");
                self.abandon(key, Failure::Lost(why));
            }
        }
    }
}
