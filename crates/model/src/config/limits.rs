//! The settings that hosts are told, to limit each user's requests.

use serde::{Deserialize, Serialize};

use super::Settings;

/// What one user may ask of one host's agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct UserLimits {
    pub connections: u32,
    pub requests_per_second: u32,
}

impl Default for UserLimits {
    fn default() -> Self {
        Settings::default().user_limits()
    }
}

impl Settings {
    pub fn user_limits(&self) -> UserLimits {
        UserLimits { connections: self.max_user_connections, requests_per_second: self.max_user_request_rate }
    }
}
