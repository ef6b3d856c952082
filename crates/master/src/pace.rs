//! When tasks end in quick succession, a batch gathers a few before it is committed: syncing the disk costs more CPU than
//! all else that the master does for a task. No client is kept waiting, and most slots stay busy meanwhile.

use std::time::{Duration, Instant};

/// The longest that a batch gathers, counted from the last commit.
const GATHERING: Duration = Duration::from_millis(8);

#[derive(Default)]
pub struct Pace {
    last_commit: Option<Instant>,
    exits: usize,
    has_waiter: bool,
}

impl Pace {
    pub fn note_exit(&mut self) {
        self.exits += 1;
    }

    pub fn note_waiter(&mut self) {
        self.has_waiter = true;
    }

    /// `running` are the tasks that have not ended.
    pub fn time_to_gather(&self, running: usize, now: Instant) -> Option<Duration> {
        let may_wait = !self.has_waiter && (1..running).contains(&self.exits);
        (self.last_commit.filter(|_| may_wait)? + GATHERING).checked_duration_since(now)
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
        let (mut pace, now) = (Pace::default(), Instant::now());
        pace.end_batch(true, now);
        assert_eq!(pace.time_to_gather(16, now), None);
        let gathered = (1..).find(|ended| {
            pace.note_exit();
            pace.time_to_gather(16 - ended, now).is_none()
        });
        assert_eq!(gathered, Some(8));
        assert!(pace.time_to_gather(100, now).is_some() && pace.time_to_gather(100, now + 2 * GATHERING).is_none());
        pace.note_waiter();
        assert_eq!(pace.time_to_gather(100, now), None);
    }
}
