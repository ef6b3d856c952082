//! The commands that show the cluster as it is now.

mod describe;
mod describe_xml;
mod listing;
mod listing_xml;
mod options;
pub mod qhost;
pub mod qping;
pub mod qquota;
pub mod qselect;
pub mod qstat;
mod queues;
mod rows;
mod summary;
mod table;
#[cfg(test)]
mod tests;
mod waiting;

pub(crate) use describe::DEFAULT_ACCOUNT;
pub use describe::{Described, describe_job};
