//! The queue instances that are in good order and have a free slot.

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;

use crate::ids::InstanceId;

/// An instance's place in the order of `queue_sort_method`. The lesser is tried first.
pub(crate) type SortKey = (i64, i64);

#[derive(Debug, Default)]
pub(crate) struct OpenInstances {
    /// By instance.
    entries: Vec<Entry>,
    sorted: BTreeSet<(SortKey, InstanceId)>,
    set: FixedBitSet,
    /// By when each last gained room, so that a class can catch up from where it last looked.
    by_gain: BTreeMap<u64, InstanceId>,
    last_gain: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Entry {
    key: SortKey,
    /// Its key in `by_gain`, while it is open.
    gain: Option<u64>,
}

impl OpenInstances {
    /// All are closed at first.
    pub fn new(instances: usize) -> Self {
        let entries = vec![Entry::default(); instances];
        Self { entries, set: FixedBitSet::with_capacity(instances), ..Self::default() }
    }

    /// `gained` says that it may have room which it lacked before. Returns whether that, or its opening, is news.
    pub fn update(&mut self, id: InstanceId, key: SortKey, is_open: bool, gained: bool) -> bool {
        let entry = &mut self.entries[id];
        let was_open = entry.gain.is_some();
        let is_news = is_open && (gained || !was_open);
        let stays_in_place = was_open && is_open && key == entry.key;
        if was_open && !stays_in_place {
            self.sorted.remove(&(entry.key, id));
        }
        if is_open && !stays_in_place {
            self.sorted.insert((key, id));
        }
        if (is_news || !is_open)
            && let Some(gain) = entry.gain.take()
        {
            self.by_gain.remove(&gain);
        }
        if is_news {
            self.last_gain += 1;
            entry.gain = Some(self.last_gain);
            self.by_gain.insert(self.last_gain, id);
        }
        entry.key = key;
        self.set.set(id.0, is_open);
        is_news
    }

    pub fn is_empty(&self) -> bool {
        self.sorted.is_empty()
    }

    pub fn as_set(&self) -> &FixedBitSet {
        &self.set
    }

    pub fn best_first(&self) -> impl Iterator<Item = InstanceId> + Clone {
        self.sorted.iter().map(|&(_, id)| id)
    }

    /// Also of an instance that is closed.
    pub fn sort_key(&self, id: InstanceId) -> SortKey {
        self.entries[id].key
    }

    /// A mark to give to [`Self::gained_since`] later.
    pub fn last_gain(&self) -> u64 {
        self.last_gain
    }

    pub fn gained_since(&self, mark: u64) -> impl Iterator<Item = InstanceId> {
        self.by_gain.range(mark + 1..).map(|(_, &id)| id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_has_opened_or_gained_room_is_news() {
        let mut open = OpenInstances::new(3);
        for id in 0..3 {
            assert!(open.update(InstanceId(id), (0, 0), true, false));
        }
        let mark = open.last_gain();
        assert!(!open.update(InstanceId(0), (9, 0), true, false));
        assert!(!open.update(InstanceId(1), (0, 0), false, true));
        assert!(open.update(InstanceId(2), (0, 0), true, true));
        assert_eq!(Vec::from_iter(open.gained_since(mark)), [InstanceId(2)]);
        assert_eq!(Vec::from_iter(open.best_first()), [InstanceId(2), InstanceId(0)]);
    }
}
