//! The commands that show the cluster as it is now.

mod describe;
mod describe_xml;
mod facts;
mod listing;
mod listing_xml;
mod options;
mod plain_listing;
pub mod qhost;
pub mod qping;
pub mod qquota;
pub mod qselect;
pub mod qstat;
mod queue_choice;
mod queues;
mod rows;
mod states;
mod summary;
mod table;
#[cfg(test)]
mod tests;
mod waiting;

pub use describe::describe_unsubmitted;
