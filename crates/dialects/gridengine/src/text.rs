//! Putting text together.

use std::fmt::Display;

pub use frontend::text::{joined, shown};

pub fn with_commas(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

/// Collects the items whose condition holds, such as the letters of a state.
pub fn chosen<T, C: FromIterator<T>>(choices: impl IntoIterator<Item = (bool, T)>) -> C {
    choices.into_iter().filter_map(|(holds, item)| holds.then_some(item)).collect()
}
