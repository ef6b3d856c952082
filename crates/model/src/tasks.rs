//! An array's tasks, kept as ranges so that a million cost no more than one.

use std::fmt;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::TaskId;
use crate::rare::Blank;

/// `first`, `first + step` and so on, as far as `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TaskRange {
    pub first: TaskId,
    pub last: TaskId,
    pub step: u32,
}

impl TaskRange {
    pub const fn single(task: TaskId) -> Self {
        Self { first: task, last: task, step: 1 }
    }

    pub fn contains(self, task: TaskId) -> bool {
        (self.first..=self.last).contains(&task) && (task - self.first).is_multiple_of(self.step.max(1))
    }

    pub fn count(self) -> u64 {
        self.last.checked_sub(self.first).map_or(0, |length| u64::from(length / self.step.max(1)) + 1)
    }

    pub fn iter(self) -> impl Iterator<Item = TaskId> {
        (self.first..=self.last).step_by(self.step.max(1) as usize)
    }
}

impl fmt::Display for TaskRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}:{}", self.first, self.last, self.step)
    }
}

/// A set of tasks. It is compact while its members share one array's step, and correct whatever they are.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskSet {
    step: u32,
    /// Sorted and disjoint. Both ends of a run are members, and so is every `step`th number between.
    runs: SmallVec<[(TaskId, TaskId); 2]>,
}

impl Blank for TaskSet {
    const BLANK: &'static Self = &Self::EMPTY;
}

impl TaskSet {
    pub const EMPTY: Self = Self { step: 0, runs: SmallVec::new_const() };

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn len(&self) -> u64 {
        self.ranges().map(TaskRange::count).sum()
    }

    pub fn range_count(&self) -> usize {
        self.runs.len()
    }

    pub fn first(&self) -> Option<TaskId> {
        self.runs.first().map(|run| run.0)
    }

    pub fn ranges(&self) -> impl Iterator<Item = TaskRange> + '_ {
        self.runs.iter().map(|&(first, last)| TaskRange { first, last, step: self.step() })
    }

    pub fn iter(&self) -> impl Iterator<Item = TaskId> + '_ {
        self.ranges().flat_map(TaskRange::iter)
    }

    pub fn contains(&self, task: TaskId) -> bool {
        self.run_of(task).is_some()
    }

    /// Adds a task. `step` is its array's, which an empty set takes as its own.
    pub fn insert(&mut self, task: TaskId, step: u32) {
        if self.is_empty() {
            self.step = step;
        }
        let step = self.step();
        let at = self.runs.partition_point(|run| run.1 < task);
        match self.runs.get(at) {
            _ if self.contains(task) => {}
            Some(&(first, _)) if first < task => *self = self.iter().chain([task]).collect(),
            next => {
                let joins_next = next.is_some_and(|run| run.0 - task == step);
                let joins_previous = at > 0 && task - self.runs[at - 1].1 == step;
                match (joins_previous, joins_next) {
                    (true, true) => self.runs[at - 1].1 = self.runs.remove(at).1,
                    (true, false) => self.runs[at - 1].1 = task,
                    (false, true) => self.runs[at].0 = task,
                    (false, false) => self.runs.insert(at, (task, task)),
                }
            }
        }
    }

    /// Returns whether the task was a member.
    pub fn remove(&mut self, task: TaskId) -> bool {
        let Some(at) = self.run_of(task) else { return false };
        let (step, (first, last)) = (self.step(), self.runs.remove(at));
        if task < last {
            self.runs.insert(at, (task + step, last));
        }
        if task > first {
            self.runs.insert(at, (first, task - step));
        }
        true
    }

    pub fn union(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a || b)
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a && b)
    }

    pub fn without(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a && !b)
    }

    /// The members that lie in `range`, which may be far larger than the set and have any step.
    pub fn within(&self, range: TaskRange) -> Self {
        let mut picked = Self { step: self.step, runs: SmallVec::new() };
        for run in self.ranges() {
            let step = u64::from(run.step);
            let skipped = u64::from(range.first.saturating_sub(run.first)).div_ceil(step) * step;
            let Ok(first) = TaskId::try_from(u64::from(run.first) + skipped) else { continue };
            let clipped = TaskRange { first, last: run.last.min(range.last), step: run.step };
            if range.step <= 1 {
                for &(first, last) in Self::from(clipped).runs.iter() {
                    picked.push(first, last);
                }
            } else {
                for task in clipped.iter().filter(|&task| range.contains(task)) {
                    picked.push(task, task);
                }
            }
        }
        picked
    }

    fn step(&self) -> u32 {
        self.step.max(1)
    }

    fn run_of(&self, task: TaskId) -> Option<usize> {
        let at = self.runs.partition_point(|run| run.1 < task);
        let &(first, last) = self.runs.get(at)?;
        TaskRange { first, last, step: self.step() }.contains(task).then_some(at)
    }

    fn push(&mut self, first: TaskId, last: TaskId) {
        let step = self.step();
        match self.runs.last_mut() {
            Some(previous) if first - previous.1 == step => previous.1 = last,
            _ => self.runs.push((first, last)),
        }
    }

    fn combine(&self, other: &Self, keep: impl Fn(bool, bool) -> bool) -> Self {
        let (Some(origin), Some(_)) = (self.first(), other.first()) else {
            let (only, kept) = if self.is_empty() { (other, keep(false, true)) } else { (self, keep(true, false)) };
            return if kept { only.clone() } else { Self::default() };
        };
        let step = self.step();
        let runs = || self.runs.iter().chain(&other.runs);
        let wanted = |task| keep(self.contains(task), other.contains(task));
        if other.step() != step || runs().any(|run| run.0 % step != origin % step) {
            return self.iter().chain(other.iter()).filter(|&task| wanted(task)).collect();
        }
        // Membership can only change at these edges.
        let mut edges: Vec<u64> = runs().flat_map(|run| [run.0.into(), u64::from(run.1) + u64::from(step)]).collect();
        edges.sort_unstable();
        edges.dedup();
        let mut result = Self { step, runs: SmallVec::new() };
        for pair in edges.windows(2).filter(|pair| wanted(pair[0] as TaskId)) {
            result.push(pair[0] as TaskId, (pair[1] - u64::from(step)) as TaskId);
        }
        result
    }
}

impl From<TaskRange> for TaskSet {
    fn from(range: TaskRange) -> Self {
        let step = range.step.max(1);
        let last = range.count().checked_sub(1).map(|steps| range.first + steps as u32 * step);
        Self { step, runs: last.map(|last| (range.first, last)).into_iter().collect() }
    }
}

impl FromIterator<TaskId> for TaskSet {
    fn from_iter<I: IntoIterator<Item = TaskId>>(tasks: I) -> Self {
        let mut tasks: Vec<TaskId> = tasks.into_iter().collect();
        tasks.sort_unstable();
        tasks.dedup();
        let mut set = Self::default();
        for task in tasks {
            set.push(task, task);
        }
        set
    }
}

impl PartialEq for TaskSet {
    fn eq(&self, other: &Self) -> bool {
        self.runs == other.runs && self.step() == other.step()
            || (self.len() == other.len() && self.iter().eq(other.iter()))
    }
}

impl Eq for TaskSet {}

/// `1-4,6,11-19:2`
impl fmt::Display for TaskSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, range) in self.ranges().enumerate() {
            f.write_str(if index > 0 { "," } else { "" })?;
            match range {
                TaskRange { first, last, .. } if first == last => write!(f, "{first}")?,
                TaskRange { first, last, step: 1 } => write!(f, "{first}-{last}")?,
                _ => write!(f, "{range}")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn range() -> impl Strategy<Value = TaskRange> {
        (0..20u32, 0..40u32, 1..4u32).prop_map(|(first, last, step)| TaskRange { first, last, step })
    }

    fn set() -> impl Strategy<Value = (TaskSet, BTreeSet<u32>)> {
        (range(), prop::collection::vec((any::<bool>(), 0..40u32), 0..6)).prop_map(|(range, edits)| {
            let mut set = TaskSet::from(range);
            let mut plain = range.iter().collect::<BTreeSet<_>>();
            for (add, task) in edits {
                if add {
                    set.insert(task, range.step);
                    plain.insert(task);
                } else {
                    assert_eq!(set.remove(task), plain.remove(&task));
                }
            }
            (set, plain)
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn it_behaves_like_a_plain_set((a, plain_a) in set(), (b, plain_b) in set(), range in range()) {
            prop_assert_eq!(a.len(), plain_a.len() as u64);
            prop_assert!(a.union(&b).iter().eq(plain_a.union(&plain_b).copied()));
            prop_assert!(a.intersection(&b).iter().eq(plain_a.intersection(&plain_b).copied()));
            prop_assert!(a.without(&b).iter().eq(plain_a.difference(&plain_b).copied()));
            prop_assert!(a.within(range).iter().eq(plain_a.iter().copied().filter(|&task| range.contains(task))));
        }
    }

    #[test]
    fn a_huge_array_stays_a_few_ranges() {
        let all = TaskSet::from(TaskRange { first: 1, last: u32::MAX, step: 2 });
        let middle = all.within(TaskRange { first: 10, last: 4_000_000_000, step: 1 });
        assert_eq!(all.without(&middle).to_string(), "1-9:2,4000000001-4294967295:2");
    }
}
