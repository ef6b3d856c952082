//! One copy of equal values, such as the requests of a million jobs.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashSet;

/// A value that nothing else refers to is dropped in time.
pub struct Interner<T> {
    known: HashSet<Arc<T>>,
    sweep_at: usize,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { known: HashSet::default(), sweep_at: 0 }
    }
}

impl<T: Eq + Hash> Interner<T> {
    /// Returns the one copy.
    pub fn intern(&mut self, value: Arc<T>) -> Arc<T> {
        if let Some(known) = self.known.get(&value) {
            return known.clone();
        }
        if self.known.len() >= self.sweep_at {
            self.known.retain(|known| Arc::strong_count(known) > 1);
            self.sweep_at = self.known.len() * 2 + 64;
        }
        self.known.insert(value.clone());
        value
    }

    /// In no fixed order.
    pub fn values(&self) -> impl Iterator<Item = &Arc<T>> {
        self.known.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_one_copy_and_unused_ones_go() {
        let mut interner = Interner::<u32>::default();
        let kept = interner.intern(Arc::new(0));
        for number in 1..1000 {
            interner.intern(Arc::new(number));
        }
        assert!(Arc::ptr_eq(&kept, &interner.intern(Arc::new(0))));
        assert!(interner.values().count() < 100);
    }
}
