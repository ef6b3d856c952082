//! The connections of hosts and clients, and the ways from them to the cluster's thread and back.

pub mod event_queue;
pub mod links;
pub mod route;
pub mod sender;
pub mod web;
