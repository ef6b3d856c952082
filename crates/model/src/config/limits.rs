//! The settings in `qmaster_params` that are Gridmill's own.

use serde::{Deserialize, Serialize};

use super::GlobalConfig;
use crate::Span;

pub const MAX_USER_CONNECTIONS: &str = "MAX_USER_CONNECTIONS";
pub const MAX_USER_REQUEST_RATE: &str = "MAX_USER_REQUEST_RATE";
pub const KEEP_HISTORY_DAYS: &str = "KEEP_HISTORY_DAYS";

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
    fn master_parameter<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.qmaster_params.iter().find(|param| param.name.eq_ignore_ascii_case(name))?.value.parse().ok()
    }

    pub fn user_limits(&self) -> UserLimits {
        let usual = UserLimits::default();
        UserLimits {
            connections: self.master_parameter(MAX_USER_CONNECTIONS).unwrap_or(usual.connections),
            requests_per_second: self.master_parameter(MAX_USER_REQUEST_RATE).unwrap_or(usual.requests_per_second),
        }
    }

    /// Nothing keeps history for ever.
    pub fn retention(&self) -> Option<Span> {
        self.master_parameter(KEEP_HISTORY_DAYS).map(|days: f64| Span((days * 86_400_000.0) as i64))
    }
}
