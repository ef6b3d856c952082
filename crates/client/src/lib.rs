//! The blocking library under every front end. It talks to the agent on its own host, and starts no thread.

mod calls;
mod connection;
mod error;
mod link;
mod lookup;
mod socket;
mod steps;
mod watch;

pub use connection::Client;
pub use error::{Error, Result};
pub use link::{Inside, Link};
pub use lookup::require_tasks;
pub use steps::Steps;
pub use watch::Watcher;
