//! Which of a host's certificates the cluster accepts.
//!
//! A certificate names a host and a serial. Hosts that share the cell's directory make their own, with the serial
//! [`SHARED`], and have no credential until they are revoked.

use serde::{Deserialize, Serialize};

use crate::{Timestamp, is_default};

pub const SHARED: u64 = 0;

/// Which certificate of a host counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Credential {
    /// The certificate in the invitation is good for one thing, once: to get another.
    Invited {
        serial: u64,
        role: Role,
        until: Timestamp,
        /// The serial that the host had until then. It counts until the invitation is used.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        previous: Option<u64>,
    },
    Joined {
        serial: u64,
        role: Role,
        /// It comes from a backup, and may have been revoked since. It counts once a manager readmits the host.
        #[serde(default, skip_serializing_if = "is_default")]
        unconfirmed: bool,
    },
    Revoked,
}

impl Credential {
    /// Whether its host may run a master from a directory of its own.
    pub fn is_of_standby(&self) -> bool {
        matches!(self, Self::Joined { role: Role::Standby, .. } | Self::Invited { role: Role::Standby, .. })
    }
}

/// What a host that joins is allowed to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// It may enrol as an execution host.
    Execution,
    Login,
    /// It gets all that a master needs, and is an admin host.
    Standby,
}
