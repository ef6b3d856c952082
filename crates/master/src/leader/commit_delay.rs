//! When tasks end in quick succession, a batch waits for a few more before it is committed: syncing the disk costs more CPU than
//! all else that the master does for a task. No client is kept waiting, and most slots stay busy meanwhile.

use std::time::{Duration, Instant};

/// The longest that a batch waits, counted from the last commit.
const BATCHING_DELAY: Duration = Duration::from_millis(8);

/// Decides how long the present batch may wait.
#[derive(Default)]
pub struct CommitDelay {
    last_commit: Option<Instant>,
    exits: usize,
    has_waiter: bool,
}

impl CommitDelay {
    pub fn note_exit(&mut self) {
        self.exits += 1;
    }

    pub fn note_waiter(&mut self) {
        self.has_waiter = true;
    }

    /// `running` are the tasks that have not ended.
    pub fn time_to_wait(&self, running: usize, now: Instant) -> Option<Duration> {
        if self.has_waiter || self.exits == 0 || self.exits >= running {
            return None;
        }
        (self.last_commit? + BATCHING_DELAY).checked_duration_since(now)
    }

    pub fn end_batch(&mut self, commits: bool, now: Instant) {
        *self = Self { last_commit: if commits { Some(now) } else { self.last_commit }, ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ends_in_quick_succession_are_gathered_and_only_while_most_slots_are_busy() {
        let mut commit_delay = CommitDelay::default();
        let now = Instant::now();
        commit_delay.end_batch(true, now);
        assert_eq!(commit_delay.time_to_wait(16, now), None);
        let gathered = (1..).find(|ended| {
            commit_delay.note_exit();
            commit_delay.time_to_wait(16 - ended, now).is_none()
        });
        assert_eq!(gathered, Some(8));
        assert!(
            commit_delay.time_to_wait(100, now).is_some()
                && commit_delay.time_to_wait(100, now + 2 * BATCHING_DELAY).is_none()
        );
        commit_delay.note_waiter();
        assert_eq!(commit_delay.time_to_wait(100, now), None);
    }
}
