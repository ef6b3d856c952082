//! The waiting jobs, and the order in which they are tried.
//!
//! One owner's jobs whose requests differ only in their [`sizes`], such as memory and run time, are a [`group`]. A pass
//! ranks the groups, and within one looks only at the jobs that are small enough. Those of a group that have equal
//! sizes too are a class.

pub(crate) mod candidates;
pub(crate) mod entities;
pub(crate) mod fair_share;
pub(crate) mod group;
pub(crate) mod group_search;
pub(crate) mod groups;
pub(crate) mod job_tree;
pub(crate) mod listing;
pub(crate) mod order;
pub(crate) mod priority;
pub(crate) mod ranking;
pub(crate) mod short_first;
pub(crate) mod sizes;
