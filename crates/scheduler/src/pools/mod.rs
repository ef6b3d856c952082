//! Everything that can be used up is a pool with a timeline: a queue's slots, a licence, a share of a quota, a processor.

pub(crate) mod advance;
pub(crate) mod pool;
pub(crate) mod table;
pub(crate) mod units;
