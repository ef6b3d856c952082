//! One copy of equal values, such as the demands of a million jobs.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashSet;

pub(crate) struct Shared<T> {
    known: HashSet<Arc<T>>,
    /// Of the known. Most values that come are the one copy already, and need no hashing to tell.
    addresses: HashSet<usize>,
    sweep_at: usize,
}

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self { known: HashSet::default(), addresses: HashSet::default(), sweep_at: 0 }
    }
}

fn address<T>(value: &Arc<T>) -> usize {
    Arc::as_ptr(value).addr()
}

impl<T: Eq + Hash> Shared<T> {
    pub fn intern(&mut self, value: Arc<T>) -> Arc<T> {
        if self.addresses.contains(&address(&value)) {
            return value;
        }
        if let Some(known) = self.known.get(&value) {
            return known.clone();
        }
        if self.known.len() >= self.sweep_at {
            self.known.retain(|known| Arc::strong_count(known) > 1);
            self.addresses = self.known.iter().map(address).collect();
            self.sweep_at = self.known.len() * 2 + 64;
        }
        self.addresses.insert(address(&value));
        self.known.insert(value.clone());
        value
    }

    /// In no fixed order.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<T>> {
        self.known.iter()
    }
}
