//! What this machine is called.

use std::io;

use model::Name;
use model::config::short_host_name;

/// Grid Engine's name for this machine's architecture.
pub const ARCH: &str = if cfg!(target_arch = "x86_64") {
    "lx-amd64"
} else if cfg!(target_arch = "aarch64") {
    "lx-arm64"
} else {
    "lx-unknown"
};

/// This host's name in the cluster: the kernel's, in lower case and without a domain. No look-up is involved.
pub fn host_name() -> io::Result<Name> {
    Ok(short_host_name(&printed_host_name()?))
}

/// What `hostname` prints.
pub fn printed_host_name() -> io::Result<Name> {
    Ok(nix::unistd::gethostname()?.to_string_lossy().into())
}
