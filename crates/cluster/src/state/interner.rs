//! One copy of equal values, such as the requests of a million jobs.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;

/// Each value may carry a `D` that is derived from it. A value that nothing else refers to is dropped in time.
pub struct Interner<T, D = ()> {
    known: HashMap<Arc<T>, D>,
    /// The answer to the last call. Neighbours often have the same, and then need no hashing.
    latest: Option<Arc<T>>,
    sweep_at: usize,
}

impl<T, D> Default for Interner<T, D> {
    fn default() -> Self {
        Self { known: HashMap::default(), latest: None, sweep_at: 0 }
    }
}

impl<T: Eq + Hash, D> Interner<T, D> {
    /// Returns the one copy. `derive` is called only for a value that is new.
    pub fn intern(&mut self, value: Arc<T>, derive: impl FnOnce(&T) -> D) -> Arc<T> {
        if self.latest.as_ref().is_some_and(|latest| Arc::ptr_eq(latest, &value)) {
            return value;
        }
        let copy = match self.known.get_key_value(&value) {
            Some((known, _)) => known.clone(),
            None => {
                self.sweep();
                self.known.insert(value.clone(), derive(&value));
                value
            }
        };
        self.latest = Some(copy.clone());
        copy
    }

    fn sweep(&mut self) {
        if self.known.len() >= self.sweep_at {
            self.known.retain(|known, _| Arc::strong_count(known) > 1);
            self.sweep_at = self.known.len() * 2 + 64;
        }
    }

    pub fn derived(&self, value: &Arc<T>) -> Option<&D> {
        self.known.get(value)
    }

    /// In no fixed order.
    pub fn values(&self) -> impl Iterator<Item = &Arc<T>> {
        self.known.keys()
    }

    /// In no fixed order.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Arc<T>, &mut D)> {
        self.known.iter_mut()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_one_copy_and_unused_ones_go() {
        let mut interner = Interner::<u32>::default();
        let kept = interner.intern(Arc::new(0), |_| ());
        for number in 1..1000 {
            interner.intern(Arc::new(number), |_| ());
        }
        assert!(Arc::ptr_eq(&kept, &interner.intern(Arc::new(0), |_| ())));
        assert!(interner.values().count() < 100);
    }
}
