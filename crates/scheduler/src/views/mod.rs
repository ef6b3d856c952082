//! Queues, hosts and quotas as the status commands show them. Nothing here changes anything.

mod hosts;
pub(crate) mod queues;
mod quotas;
mod resources;
