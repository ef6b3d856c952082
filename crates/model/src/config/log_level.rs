//! How much the daemons log.

use super::{Config, Problem};

/// A value of `loglevel`. Each logs all that the one before it does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogLevel {
    Error,
    /// Warnings, every change of a host, a queue or the configuration, and every job that is killed or lost.
    #[default]
    Warning,
    /// The end and the deletion of each job.
    Info,
    /// Each transition of each job.
    Debug,
}

impl LogLevel {
    const ALL: [Self; 4] = [Self::Error, Self::Warning, Self::Info, Self::Debug];

    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "log_err",
            Self::Warning => "log_warning",
            Self::Info => "log_info",
            Self::Debug => "log_debug",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|level| level.name().eq_ignore_ascii_case(name))
    }

    pub(super) fn check(name: &str) -> Result<(), Problem> {
        match Self::named(name) {
            Some(_) => Ok(()),
            None => Err(format!("\"{name}\" is not one of {}", Self::ALL.map(Self::name).join(", "))),
        }
    }
}

impl Config {
    /// For the daemons of one host. 0.1.0 stored any word, and one that names no level means the default.
    pub fn log_level(&self, host: &str) -> LogLevel {
        LogLevel::named(self.for_host(host).loglevel).unwrap_or_default()
    }
}
