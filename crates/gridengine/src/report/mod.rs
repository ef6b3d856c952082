//! What the reporting commands share: their way with arguments, and Grid Engine's notation.

pub mod arguments;
pub mod notation;
#[cfg(test)]
pub mod testing;
pub mod xml;

pub use client::text::{joined, shown};

/// The line above each job of `qstat -j` and `qacct -j`.
pub const JOB_RULE: &str = "==============================================================";
