//! Messages, framing, versions and identity.

pub mod accounts;
pub mod agent;
pub mod decoders;
pub mod frame;
pub mod identity;
pub mod join;
pub mod last_release;
pub mod link;
pub mod local;
pub mod relay;
pub mod unauthenticated;
pub mod uplink;
pub mod users;

/// The version of Gridmill that this is.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The time now. The pure crates are given it; the shells read it here.
pub fn now() -> model::Timestamp {
    std::time::SystemTime::now().into()
}
