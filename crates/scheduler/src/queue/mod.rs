//! The waiting jobs: their classes, and the order in which those are tried.

pub(crate) mod candidates;
pub(crate) mod class;
pub(crate) mod classes;
pub(crate) mod entities;
pub(crate) mod fair_share;
pub(crate) mod listing;
pub(crate) mod priority;
pub(crate) mod ranking;
pub(crate) mod short_first;
