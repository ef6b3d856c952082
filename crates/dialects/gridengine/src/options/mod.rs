//! The options of submit(1), declared once in `table.rs`.
//!
//! Command lines, directives, request files, `qalter`, JSVs and `-help` are all derived from that table. Text becomes
//! a list of [`Given`] options, and each list is applied to a [`ParsedJob`].

pub(crate) mod binding;
mod dependencies;
pub(crate) mod notation;
mod option;
mod parsed;
mod read;
mod table;

pub use parsed::{ParsedJob, Validation};
pub(crate) use read::{CommandLine, read_lines, split_words};
pub use read::{read_defaults, read_line};

#[cfg(test)]
mod tests;

pub use self::option::{Attribute, Given, Location, Opt, Tool};
