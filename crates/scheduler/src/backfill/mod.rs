//! Keeping room for jobs that wait. Others may use it meanwhile only if they will be gone in time.

mod earliest;
mod gallop;
pub(crate) mod reservations;
pub(crate) mod reserve;
mod timeline;
