//! The version of the store's tables and records.

/// The format that this program writes. `migrate` has one migration for each format before it.
pub const FORMAT: u32 = 3;
