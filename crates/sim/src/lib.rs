//! The real cluster on a virtual clock.

pub mod agent;
pub mod faults;
pub mod replay;
pub mod rig;
pub mod swf;
