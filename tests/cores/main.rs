//! Binding to cores: on made-up machines in virtual time, and on this one.

#[path = "../common/mod.rs"]
mod common;
mod fixtures;
mod here;
