//! A group's waiting jobs in the order of their ids: a treap, in which each node also knows the least sizes below it.
//! A search for the first job that fits passes over every subtree whose least sizes do not.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use model::{JobId, Timestamp};

use super::sizes::Sizes;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Entry {
    pub job: JobId,
    pub submitted: Timestamp,
    pub sizes: Sizes,
}

#[derive(Debug, Default)]
pub(crate) struct JobTree {
    root: Subtree,
    /// Every pass asks each group for it.
    first: Option<Entry>,
}

impl JobTree {
    pub fn len(&self) -> usize {
        self.root.len()
    }

    /// The least of each size. No one job need have them all.
    pub fn least(&self) -> Option<Sizes> {
        self.root.least()
    }

    pub fn insert(&mut self, entry: Entry) {
        self.root.insert(entry);
        if self.first.is_none_or(|first| entry.job < first.job) {
            self.first = Some(entry);
        }
    }

    pub fn remove(&mut self, job: JobId) -> Option<Entry> {
        let removed = self.root.remove(job);
        if removed == self.first {
            self.first = self.root.first_where(JobId(0), &mut |_| true);
        }
        removed
    }

    pub fn first(&self) -> Option<Entry> {
        self.first
    }

    /// The first whose job is `from` or a later one.
    pub fn first_from(&self, from: JobId) -> Option<Entry> {
        if self.first?.job >= from { self.first } else { self.first_where(from, &mut |_| true) }
    }

    /// Like [`Self::first_from`], among those whose sizes fit. Sizes that cover some which do not fit must not fit either.
    pub fn first_where(&self, from: JobId, fits: &mut impl FnMut(Sizes) -> bool) -> Option<Entry> {
        self.root.first_where(from, fits)
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        std::iter::successors(self.first, |entry| self.first_from(JobId(entry.job.0 + 1)))
    }

    /// How many at the front pass a test that, once it has failed, fails for all that follow. The test is also told how
    /// many come before the entry.
    pub fn count_while(&self, passes: impl Fn(&Entry, usize) -> bool) -> usize {
        let mut count = 0;
        let mut subtree = &self.root;
        while let Some(node) = &subtree.0 {
            let before = count + node.earlier.len();
            if passes(&node.entry, before) {
                count = before + 1;
                subtree = &node.later;
            } else {
                subtree = &node.earlier;
            }
        }
        count
    }

    pub fn count_before(&self, job: JobId) -> u32 {
        self.count_while(|entry, _| entry.job < job) as u32
    }
}

#[derive(Debug, Default)]
struct Subtree(Option<Box<Node>>);

#[derive(Debug)]
struct Node {
    entry: Entry,
    earlier: Subtree,
    later: Subtree,
    /// These two are of the node and all below it.
    least: Sizes,
    count: usize,
}

/// A parent's is the greater. A hash keeps the tree shallow, and the same on every run.
fn weight(entry: &Entry) -> u64 {
    FixedState::default().hash_one(entry.job)
}

impl Node {
    fn summed(mut self: Box<Self>) -> Subtree {
        self.count = 1 + self.earlier.len() + self.later.len();
        let below = [self.earlier.least(), self.later.least()];
        self.least = below.into_iter().flatten().fold(self.entry.sizes, Sizes::least);
        Subtree(Some(self))
    }
}

impl Subtree {
    fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |node| node.count)
    }

    fn least(&self) -> Option<Sizes> {
        self.0.as_ref().map(|node| node.least)
    }

    fn insert(&mut self, entry: Entry) {
        if let Some(node) = &mut self.0
            && weight(&node.entry) > weight(&entry)
        {
            node.count += 1;
            node.least = node.least.least(entry.sizes);
            let side = if entry.job < node.entry.job { &mut node.earlier } else { &mut node.later };
            return side.insert(entry);
        }
        let (earlier, later) = std::mem::take(self).split(entry.job);
        *self = Box::new(Node { entry, earlier, later, least: entry.sizes, count: 1 }).summed();
    }

    fn remove(&mut self, job: JobId) -> Option<Entry> {
        let mut node = self.0.take()?;
        if job == node.entry.job {
            *self = node.earlier.join(node.later);
            return Some(node.entry);
        }
        let side = if job < node.entry.job { &mut node.earlier } else { &mut node.later };
        let removed = side.remove(job);
        *self = node.summed();
        removed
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
            (Some(mut first), Some(second)) if weight(&first.entry) > weight(&second.entry) => {
                first.later = std::mem::take(&mut first.later).join(Self(Some(second)));
                first.summed()
            }
            (first, Some(mut second)) => {
                second.earlier = Self(first).join(std::mem::take(&mut second.earlier));
                second.summed()
            }
        }
    }

    fn first_where(&self, from: JobId, fits: &mut impl FnMut(Sizes) -> bool) -> Option<Entry> {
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
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sizes that look random, and are the same on every run.
    fn entry(job: u64) -> Entry {
        let sizes = Sizes([job * 7919 % 1009, job * 104_729 % 997, 0, 0]);
        Entry { job: JobId(job), submitted: Timestamp(0), sizes }
    }

    #[test]
    fn a_search_finds_what_a_walk_along_a_list_would() {
        let mut tree = JobTree::default();
        for job in (1..=600).rev() {
            tree.insert(entry(job));
        }
        for job in (1..=600).step_by(3) {
            tree.remove(JobId(job));
        }
        let list: Vec<Entry> = (1..=600).filter(|job| job % 3 != 1).map(entry).collect();
        assert_eq!(tree.count_before(JobId(301)), 200);
        for from in (0..620).step_by(31).map(JobId) {
            for room in (0..1100).step_by(50) {
                let mut fits = |sizes| Sizes([room, 300, 0, 0]).covers(sizes);
                let expected = list.iter().copied().find(|entry| entry.job >= from && fits(entry.sizes));
                assert_eq!(tree.first_where(from, &mut fits), expected);
            }
        }
    }

    #[test]
    fn the_one_job_that_fits_is_found_without_a_look_at_the_others() {
        let mut tree = JobTree::default();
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
