//! Where a job could not be started.
//!
//! One failure does not say whether the job or the host is at fault: a directory may be missing everywhere, or only be
//! unmounted there. So the job keeps away from that host for a while, and the task is tried on another.

use std::collections::BTreeMap;
use std::mem::discriminant;

use serde::{Deserialize, Serialize};

use crate::accounting::Failure;
use crate::rare::Blank;
use crate::{Name, TaskId, TaskSet, Timestamp};

/// The failed starts of one job, and the hosts that it avoids because of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StartFailures {
    /// Only of tasks that are still to be started. A task has at most one for each host.
    tasks: Vec<FailedStart>,
    /// No task of the job goes to these hosts, each until its time.
    avoided: BTreeMap<Name, Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct FailedStart {
    task: TaskId,
    host: Name,
    failure: Failure,
}

impl Blank for StartFailures {
    const BLANK: &'static Self = &Self { tasks: Vec::new(), avoided: BTreeMap::new() };
}

impl StartFailures {
    /// Takes in a failed start, and returns whether the task is to be tried on another host. It is not, if it has failed
    /// in the same way elsewhere or has nowhere else to go.
    ///
    /// `fits_without` says whether the task could run if it kept away from the given hosts.
    pub fn try_elsewhere(
        &mut self,
        task: TaskId,
        host: &Name,
        failure: &Failure,
        until: Timestamp,
        mut fits_without: impl FnMut(Vec<Name>) -> bool,
    ) -> bool {
        self.tasks.retain(|earlier| earlier.task != task || earlier.host != *host);
        let failed_alike = self
            .tasks
            .iter()
            .any(|earlier| earlier.task == task && discriminant(&earlier.failure) == discriminant(failure));
        self.tasks.push(FailedStart { task, host: host.clone(), failure: failure.clone() });

        let own_hosts = self.hosts_of(task);
        if failed_alike || !fits_without(own_hosts.clone()) {
            self.blame_task(task);
            return false;
        }
        for host in &own_hosts {
            self.avoid(host, until);
        }
        // The failures of other tasks may have been their own, so they must not leave this one without a host.
        if !fits_without(self.avoided_hosts()) {
            self.avoided.retain(|host, _| own_hosts.contains(host));
        }
        true
    }

    /// Whether the task has been here before, and could not be started then either.
    pub fn has_failed_on(&self, task: TaskId, host: &Name) -> bool {
        self.tasks.iter().any(|failed| failed.task == task && failed.host == *host)
    }

    fn hosts_of(&self, task: TaskId) -> Vec<Name> {
        self.tasks.iter().filter(|failed| failed.task == task).map(|failed| failed.host.clone()).collect()
    }

    /// The task's failures no longer count against their hosts.
    fn blame_task(&mut self, task: TaskId) {
        let hosts = self.hosts_of(task);
        self.tasks.retain(|failed| failed.task != task);
        for host in hosts {
            if !self.tasks.iter().any(|failed| failed.host == host) {
                self.avoided.remove(&host);
            }
        }
    }

    /// Drops the failures of tasks that have since been started, or are over. Their hosts are still avoided.
    pub fn forget(&mut self, tasks: &TaskSet) {
        self.tasks.retain(|failed| !tasks.contains(failed.task));
    }

    pub fn avoid(&mut self, host: &Name, until: Timestamp) {
        let known = self.avoided.entry(host.clone()).or_insert(until);
        *known = until.max(*known);
    }

    /// In order.
    pub fn avoided_hosts(&self) -> Vec<Name> {
        self.avoided.keys().cloned().collect()
    }

    /// When the next host is to be tried again.
    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.avoided.values().copied().min()
    }

    pub fn expire(&mut self, now: Timestamp) {
        self.avoided.retain(|_, until| *until > now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fails a task in a cluster of the hosts `a` and `b`, and perhaps `c`.
    fn fail(failures: &mut StartFailures, hosts: usize, task: TaskId, host: &str, failure: Failure) -> bool {
        failures.try_elsewhere(task, &host.into(), &failure, Timestamp(100), |avoided| avoided.len() < hosts)
    }

    fn no_user() -> Failure {
        Failure::User("alice is unknown".into())
    }

    fn no_file() -> Failure {
        Failure::File("no such file".into())
    }

    #[test]
    fn the_same_failure_on_a_second_host_is_the_tasks_own() {
        let mut failures = StartFailures::default();
        assert!(fail(&mut failures, 3, 1, "a", no_file()));
        assert_eq!(failures.avoided_hosts(), ["a"]);
        assert!(!fail(&mut failures, 3, 1, "b", no_file()));
        assert_eq!(failures, StartFailures::default());
    }

    #[test]
    fn another_kind_of_failure_or_the_same_host_again_proves_nothing() {
        let mut failures = StartFailures::default();
        assert!(fail(&mut failures, 3, 1, "a", no_user()));
        assert!(fail(&mut failures, 3, 1, "a", no_user()));
        assert!(fail(&mut failures, 3, 1, "b", no_file()));
        assert_eq!(failures.avoided_hosts(), ["a", "b"]);
        failures.expire(Timestamp(100));
        assert_eq!(failures.next_expiry(), None);
    }

    #[test]
    fn a_task_with_nowhere_else_to_go_is_not_tried_again() {
        assert!(!fail(&mut StartFailures::default(), 1, 1, "a", no_user()));
    }

    #[test]
    fn the_failures_of_other_tasks_leave_a_task_its_last_host() {
        let mut failures = StartFailures::default();
        assert!(fail(&mut failures, 2, 1, "a", no_file()));
        assert!(fail(&mut failures, 2, 2, "b", no_user()));
        assert_eq!(failures.avoided_hosts(), ["b"]);
    }
}
