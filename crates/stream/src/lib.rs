//! Carries an interactive job's streams between its host and its user.
//!
//! The user's command listens, with a certificate that it makes for this one job. The job carries a
//! [`model::job::Rendezvous`] to its host, where a [`Relay`] connects back over TLS, trusts only that certificate, and
//! proves itself with the token. No daemon is in the path, so a session outlives them all.

mod interactive;
mod link;
mod listener;
mod nonblocking;
mod relay;
mod session;

pub use interactive::InteractiveSession;
pub use link::Message;
pub use listener::Listener;
pub use relay::{JobSide, ParentMessage, Relay};
pub use session::{Session, UserSide};

#[cfg(test)]
mod tests;
