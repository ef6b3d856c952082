//! A group's waiting classes in the order of their first jobs: a treap, in which each node also knows the least sizes
//! below it. A search for the first class that fits passes over every subtree whose least sizes do not.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use model::{JobId, Timestamp};

use super::sizes::Sizes;
use crate::ids::ClassId;

/// A class, under its first job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Entry {
    pub job: JobId,
    pub submitted: Timestamp,
    pub class: ClassId,
    pub sizes: Sizes,
}

#[derive(Debug, Default)]
pub(crate) struct ClassTree(Option<Box<Node>>);

#[derive(Debug)]
struct Node {
    entry: Entry,
    earlier: ClassTree,
    later: ClassTree,
    /// These two are of the node and all below it.
    least: Sizes,
    count: usize,
}

impl Node {
    /// A parent's is the greater. A hash keeps the tree shallow, and the same on every run.
    fn weight(&self) -> u64 {
        FixedState::default().hash_one(self.entry.job)
    }

    fn summed(mut self: Box<Self>) -> ClassTree {
        self.count = 1 + self.earlier.len() + self.later.len();
        let below = [self.earlier.least(), self.later.least()];
        self.least = below.into_iter().flatten().fold(self.entry.sizes, Sizes::least);
        ClassTree(Some(self))
    }
}

impl ClassTree {
    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |node| node.count)
    }

    /// The least of each size. No one class need have them all.
    pub fn least(&self) -> Option<Sizes> {
        self.0.as_ref().map(|node| node.least)
    }

    pub fn insert(&mut self, entry: Entry) {
        let node = Node { entry, earlier: Self(None), later: Self(None), least: entry.sizes, count: 1 };
        let (earlier, later) = std::mem::take(self).split(entry.job);
        *self = earlier.join(Self(Some(Box::new(node)))).join(later);
    }

    pub fn remove(&mut self, job: JobId) {
        let Some(mut node) = self.0.take() else { return };
        if job == node.entry.job {
            *self = node.earlier.join(node.later);
            return;
        }
        let side = if job < node.entry.job { &mut node.earlier } else { &mut node.later };
        side.remove(job);
        *self = node.summed();
    }

    /// Those before `job`, and the rest.
    fn split(self, job: JobId) -> (Self, Self) {
        let Some(mut node) = self.0 else { return (Self(None), Self(None)) };
        if node.entry.job < job {
            let (earlier, later) = std::mem::take(&mut node.later).split(job);
            node.later = earlier;
            (node.summed(), later)
        } else {
            let (earlier, later) = std::mem::take(&mut node.earlier).split(job);
            node.earlier = later;
            (earlier, node.summed())
        }
    }

    /// All of `later` come after all of `self`.
    fn join(self, later: Self) -> Self {
        match (self.0, later.0) {
            (None, only) | (only, None) => Self(only),
            (Some(mut first), Some(second)) if first.weight() > second.weight() => {
                first.later = std::mem::take(&mut first.later).join(Self(Some(second)));
                first.summed()
            }
            (first, Some(mut second)) => {
                second.earlier = Self(first).join(std::mem::take(&mut second.earlier));
                second.summed()
            }
        }
    }

    pub fn first(&self) -> Option<Entry> {
        self.first_from(JobId(0))
    }

    /// The first whose job is `from` or a later one.
    pub fn first_from(&self, from: JobId) -> Option<Entry> {
        self.first_where(from, &mut |_| true)
    }

    /// Like [`Self::first_from`], among those whose sizes fit. Sizes that cover some which do not fit must not fit either.
    pub fn first_where(&self, from: JobId, fits: &mut impl FnMut(Sizes) -> bool) -> Option<Entry> {
        let node = self.0.as_ref()?;
        if !fits(node.least) {
            return None;
        }
        if node.entry.job >= from {
            if let Some(earlier) = node.earlier.first_where(from, fits) {
                return Some(earlier);
            }
            if fits(node.entry.sizes) {
                return Some(node.entry);
            }
        }
        node.later.first_where(from, fits)
    }

    /// How many at the front pass a test that, once it has failed, fails for all that follow.
    pub fn count_while(&self, passes: &impl Fn(&Entry) -> bool) -> usize {
        let Some(node) = &self.0 else { return 0 };
        if passes(&node.entry) {
            node.earlier.len() + 1 + node.later.count_while(passes)
        } else {
            node.earlier.count_while(passes)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sizes that look random, and are the same on every run.
    fn entry(job: u64) -> Entry {
        let sizes = Sizes([job * 7919 % 1009, job * 104_729 % 997, 0, 0]);
        Entry { job: JobId(job), submitted: Timestamp(0), class: ClassId(job as usize), sizes }
    }

    #[test]
    fn a_search_finds_what_a_walk_along_a_list_would() {
        let mut tree = ClassTree::default();
        for job in (1..=600).rev() {
            tree.insert(entry(job));
        }
        for job in (1..=600).step_by(3) {
            tree.remove(JobId(job));
        }
        let list: Vec<Entry> = (1..=600).filter(|job| job % 3 != 1).map(entry).collect();
        assert_eq!(tree.count_while(&|entry| entry.job < JobId(301)), 200);
        for from in (0..620).step_by(31).map(JobId) {
            for room in (0..1100).step_by(50) {
                let mut fits = |sizes| Sizes([room, 300, 0, 0]).covers(sizes);
                let expected = list.iter().copied().find(|entry| entry.job >= from && fits(entry.sizes));
                assert_eq!(tree.first_where(from, &mut fits), expected);
            }
        }
    }

    #[test]
    fn the_one_class_that_fits_is_found_without_a_look_at_the_others() {
        let mut tree = ClassTree::default();
        for job in 1..=10_000 {
            tree.insert(Entry { sizes: Sizes([if job == 9000 { 1 } else { 2 + job }, 0, 0, 0]), ..entry(job) });
        }
        let mut tests = 0;
        let found = tree.first_where(JobId(0), &mut |sizes| {
            tests += 1;
            sizes.0[0] <= 1
        });
        assert!(found.unwrap().job == JobId(9000) && tests < 100, "{tests}");
    }
}
