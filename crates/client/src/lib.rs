//! The blocking library under every front end. It talks to the agent on its own host, and starts no thread.

mod calls;
pub mod clock;
pub mod command;
mod connection;
pub mod doctor;
pub mod json;
mod link;
mod lookup;
pub mod output;
pub mod reasons;
pub mod remarks;
pub mod scratch;
pub mod script;
pub mod secret;
mod socket;
mod steps;
pub mod story;
pub mod text;
pub mod timeline;
pub mod usage;
mod watch;

pub use connection::{Client, Error};
pub use link::{Inside, Link};
pub use steps::Steps;
pub use watch::Watcher;

pub type Result<T, E = Error> = std::result::Result<T, E>;
