//! The settings in `qmaster_params` that are Gridmill's own.

use serde::{Deserialize, Serialize};

use super::GlobalConfig;
use super::parameters::{KEEP_HISTORY_DAYS, MAX_USER_CONNECTIONS, MAX_USER_REQUEST_RATE};
use crate::Span;

/// What one user may ask of one host's agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct UserLimits {
    pub connections: u32,
    pub requests_per_second: u32,
}

impl Default for UserLimits {
    fn default() -> Self {
        Self { connections: 16_384, requests_per_second: 20_000 }
    }
}

impl GlobalConfig {
    pub fn user_limits(&self) -> UserLimits {
        let usual = UserLimits::default();
        UserLimits {
            connections: MAX_USER_CONNECTIONS.get(&self.qmaster_params).unwrap_or(usual.connections),
            requests_per_second: MAX_USER_REQUEST_RATE.get(&self.qmaster_params).unwrap_or(usual.requests_per_second),
        }
    }

    /// Nothing keeps history for ever.
    pub fn retention(&self) -> Option<Span> {
        KEEP_HISTORY_DAYS.get(&self.qmaster_params)
    }
}
