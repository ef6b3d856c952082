//! A cluster's directory, called its cell: where things are in it, its manifest, and the locks of its daemons.

mod directory;
pub mod files;
mod host;
mod lock;
mod manifest;
mod random;

pub use directory::*;
pub use host::{ARCH, host_name, printed_host_name};
pub use lock::{lock, lock_holder};
pub use manifest::Manifest;
pub use random::{random_id, random_number};
