//! Which of some numbered things have changed lately, so that each reader can catch up from where it last looked.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;

/// A point in the order of the changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark(u64);

/// Only the last change of each thing is kept.
#[derive(Debug, Default)]
pub(crate) struct RecentChanges {
    marks: Vec<Mark>,
    by_mark: BTreeMap<Mark, usize>,
    latest: Mark,
}

impl RecentChanges {
    pub fn note(&mut self, id: usize) {
        if id >= self.marks.len() {
            self.marks.resize(id + 1, Mark::default());
        }
        self.forget(id);
        self.latest.0 += 1;
        self.marks[id] = self.latest;
        self.by_mark.insert(self.latest, id);
    }

    pub fn forget(&mut self, id: usize) {
        if let Some(mark) = self.marks.get_mut(id) {
            self.by_mark.remove(&std::mem::take(mark));
        }
    }

    pub fn latest(&self) -> Mark {
        self.latest
    }

    pub fn since(&self, mark: Mark) -> impl Iterator<Item = usize> {
        self.by_mark.range(Mark(mark.0 + 1)..).map(|(_, &id)| id)
    }

    /// Those of `set` that have changed since. It goes through the changes or through the set, whichever is shorter.
    pub fn since_among(&self, mark: Mark, set: &FixedBitSet) -> Vec<usize> {
        let changes = self.latest.0 - mark.0;
        if changes == 0 {
            Vec::new()
        } else if changes < set.count_ones(..) as u64 {
            self.since(mark).filter(|&id| set.contains(id)).collect()
        } else {
            set.ones().filter(|&id| self.marks.get(id).is_some_and(|&last| last > mark)).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_sees_each_thing_once_that_has_changed_since_its_mark() {
        let mut changes = RecentChanges::default();
        changes.note(5);
        let mark = changes.latest();
        for id in [2, 7, 2, 3] {
            changes.note(id);
        }
        changes.forget(3);
        assert_eq!(Vec::from_iter(changes.since(mark)), [7, 2]);
        assert_eq!(changes.since_among(mark, &FixedBitSet::from_iter([2, 5])), [2]);
        assert_eq!(changes.since_among(mark, &FixedBitSet::from_iter(0..7)), [2]);
    }
}
