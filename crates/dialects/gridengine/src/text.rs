//! Putting text together.

pub use frontend::text::shown;

/// Collects the items whose condition holds, such as the letters of a state.
pub fn chosen<T, C: FromIterator<T>>(choices: impl IntoIterator<Item = (bool, T)>) -> C {
    choices.into_iter().filter_map(|(holds, item)| holds.then_some(item)).collect()
}
