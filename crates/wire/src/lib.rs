//! Messages, framing, versions and identity.

pub mod accounts;
pub mod agent;
pub mod cell;
pub mod decoders;
pub mod frame;
pub mod identity;
pub mod join;
pub mod link;
pub mod lobby;
pub mod local;
pub mod manifest;
pub mod relay;
pub mod uplink;
pub mod users;

pub use cell::Cell;

/// The version of Gridmill that this is.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The time now. The pure crates are given it; the shells read it here.
pub fn now() -> model::Timestamp {
    std::time::SystemTime::now().into()
}

/// Grid Engine's name for this machine's architecture.
pub const ARCH: &str = if cfg!(target_arch = "x86_64") {
    "lx-amd64"
} else if cfg!(target_arch = "aarch64") {
    "lx-arm64"
} else {
    "lx-unknown"
};
