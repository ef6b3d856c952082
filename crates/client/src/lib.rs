//! The blocking library under every front end. It talks to the agent on its own host, and starts no thread.

mod calls;
mod connection;
mod link;
mod lookup;
mod socket;
mod steps;
mod watch;

pub use connection::{Client, Error};
pub use link::{Inside, Link};
pub use lookup::require_tasks;
pub use steps::Steps;
pub use watch::Watcher;

/// The result of a request.
pub type Result<T, E = Error> = std::result::Result<T, E>;
