//! Carries an interactive job's streams between its host and its user.
//!
//! The user's command listens, with a certificate that it makes for this one job. The job carries a
//! [`model::job::Rendezvous`] to its host, where a [`Relay`] connects back over TLS, trusts only that certificate, and
//! proves itself with the token. No daemon is in the path, so a session outlives them all.

mod attendance;
mod attendant;
mod link;
mod relay;

pub use attendance::Attendance;
pub use attendant::{Listener, Session, UserSide};
pub use relay::{JobSide, News, Relay};

#[cfg(test)]
mod tests;
