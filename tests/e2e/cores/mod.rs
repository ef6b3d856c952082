//! Binding to cores: on made-up machines in virtual time, and on this one.

mod fixtures;
mod here;
