//! A field that nearly every job leaves empty. A million jobs wait in memory, so until it is used it takes one word.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Reads, compares and is stored as a `T`. Borrowing it mutably allocates one.
#[derive(Clone, Default)]
pub struct Rare<T>(Option<Box<T>>);

/// A type whose default can be lent out with nothing allocated.
pub trait Blank: Default + PartialEq + 'static {
    const BLANK: &'static Self;
}

impl<T: PartialEq + 'static> Blank for Vec<T> {
    const BLANK: &'static Self = &Vec::new();
}

impl<K: PartialEq + 'static, V: PartialEq + 'static> Blank for BTreeMap<K, V> {
    const BLANK: &'static Self = &BTreeMap::new();
}

impl<T: Blank> Rare<T> {
    /// For a change that can only take away, and so has nothing to do where nothing has been put.
    pub fn if_used(&mut self) -> Option<&mut T> {
        self.0.as_deref_mut()
    }

    pub fn cloned(&self) -> T
    where
        T: Clone,
    {
        T::clone(self)
    }
}

impl<T: Blank> From<T> for Rare<T> {
    fn from(value: T) -> Self {
        Self((value != *T::BLANK).then(|| Box::new(value)))
    }
}

impl<T: Blank> Deref for Rare<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_deref().unwrap_or(T::BLANK)
    }
}

impl<T: Blank> DerefMut for Rare<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.get_or_insert_default()
    }
}

impl<'a, T: Blank> IntoIterator for &'a Rare<T>
where
    &'a T: IntoIterator,
{
    type Item = <&'a T as IntoIterator>::Item;
    type IntoIter = <&'a T as IntoIterator>::IntoIter;

    fn into_iter(self) -> Self::IntoIter {
        (**self).into_iter()
    }
}

impl<T: Blank + FromIterator<Item>, Item> FromIterator<Item> for Rare<T> {
    fn from_iter<I: IntoIterator<Item = Item>>(items: I) -> Self {
        T::from_iter(items).into()
    }
}

impl<T: Blank> PartialEq for Rare<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0.is_none() && other.0.is_none() || **self == **other
    }
}

impl<T: Blank + fmt::Debug> fmt::Debug for Rare<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T: Blank + fmt::Display> fmt::Display for Rare<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T: Blank + Serialize> Serialize for Rare<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        T::serialize(self, serializer)
    }
}

impl<'de, T: Blank + Deserialize<'de>> Deserialize<'de> for Rare<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_that_has_been_emptied_equals_one_that_was_never_used() {
        let mut list = Rare::<Vec<u8>>::from(Vec::new());
        assert!(list.if_used().is_none() && list.is_empty());
        list.push(7);
        assert!(list != Rare::default() && *list == [7]);
        list.clear();
        assert!(crate::is_default(&list));
    }
}
