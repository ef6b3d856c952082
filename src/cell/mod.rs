//! Making a cell, finding it from a shell, and running a whole one on this machine.

pub mod env;
pub mod init;
pub mod local;
