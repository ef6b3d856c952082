//! The configuration, compiled into tables.

mod compile;
pub(crate) mod input;
pub(crate) mod queue_pattern;
pub(crate) mod quota;
pub(crate) mod tables;
