//! Who makes a request.

use serde::{Deserialize, Serialize};

use crate::Name;
use crate::job::Owner;

/// Who is asking: the kernel names the user, and a certificate names the host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub owner: Owner,
    pub host: Name,
}

impl Caller {
    /// `user@host`
    pub fn signature(&self) -> Name {
        smol_str::format_smolstr!("{}@{}", self.owner.user, self.host)
    }
}
