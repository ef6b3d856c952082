//! What the reporting commands share: their way with arguments, and Grid Engine's notation.

pub mod arguments;
pub mod notation;
#[cfg(test)]
pub mod testing;
pub mod xml;

use std::fmt::{self, Display};

/// Items with a separator between them.
pub fn joined<I>(items: I, separator: &'static str) -> impl Display
where
    I: IntoIterator<Item: Display> + Clone,
{
    shown(move |f| {
        let mut items = items.clone().into_iter().enumerate();
        items.try_for_each(|(index, item)| write!(f, "{}{item}", if index == 0 { "" } else { separator }))
    })
}

/// Text that is made as it is written, with no string in between. It takes no width.
pub fn shown(write: impl Fn(&mut fmt::Formatter<'_>) -> fmt::Result) -> impl Display {
    struct Shown<F>(F);

    impl<F: Fn(&mut fmt::Formatter<'_>) -> fmt::Result> Display for Shown<F> {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            (self.0)(f)
        }
    }
    Shown(write)
}

/// The line above each job of `qstat -j` and `qacct -j`.
pub const JOB_RULE: &str = "==============================================================";
