//! The blocking library under every front end. It talks to the agent on its own host, and starts no thread.

mod calls;
pub mod clock;
mod connection;
pub mod doctor;
pub mod json;
mod lookup;
pub mod reasons;
mod socket;
mod watch;

pub use connection::{Client, Error};
pub use watch::Watcher;

pub type Result<T> = std::result::Result<T, Error>;
