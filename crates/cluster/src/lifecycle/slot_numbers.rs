//! Numbers for the slots of a host. They bind a job to nothing, and are only shown.

use model::{TaskRange, TaskSet};

/// The lowest `count` numbers that none of the `taken` ranges has. Those do not overlap.
pub fn lowest_free(mut taken: Vec<TaskRange>, count: u32) -> TaskSet {
    taken.sort_unstable_by_key(|range| range.first);
    taken.push(TaskRange::single(u32::MAX));
    let mut free = TaskSet::default();
    let mut next = 0u32;
    let mut missing = count;
    for range in taken {
        let in_gap = range.first.saturating_sub(next).min(missing);
        if in_gap > 0 {
            free = free.union(&TaskRange { first: next, last: next + in_gap - 1, step: 1 }.into());
        }
        next = range.last.saturating_add(1);
        missing -= in_gap;
    }
    free
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_are_filled_first() {
        let taken = vec![TaskRange { first: 4, last: 5, step: 1 }, TaskRange::single(1)];
        assert_eq!(Vec::from_iter(lowest_free(taken, 5).iter()), [0, 2, 3, 6, 7]);
    }
}
