//! One copy of equal values, such as the requests of a million jobs.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::HashSet;

/// A value that nothing else refers to is dropped in time.
pub struct Interner<T> {
    known: HashSet<Hashed<T>>,
    sweep_at: usize,
}

/// With its hash beside it, so that the table grows without a read of each value.
#[derive(PartialEq, Eq)]
struct Hashed<T> {
    hash: u64,
    value: Arc<T>,
}

impl<T> Hash for Hashed<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self::expecting(0)
    }
}

impl<T> Interner<T> {
    /// It looks for no unused values until it has so many.
    pub fn expecting(values: usize) -> Self {
        Self { known: HashSet::default(), sweep_at: values }
    }
}

impl<T: Eq + Hash> Interner<T> {
    /// Returns the one copy.
    pub fn intern(&mut self, value: Arc<T>) -> Arc<T> {
        let hashed = Hashed { hash: self.known.hasher().hash_one(&value), value };
        if let Some(known) = self.known.get(&hashed) {
            return known.value.clone();
        }
        if self.known.len() >= self.sweep_at {
            self.known.retain(|known| Arc::strong_count(&known.value) > 1);
            self.sweep_at = self.known.len() * 2 + 64;
        }
        let value = hashed.value.clone();
        self.known.insert(hashed);
        value
    }

    /// In no fixed order.
    pub fn values(&self) -> impl Iterator<Item = &Arc<T>> {
        self.known.iter().map(|known| &known.value)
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
