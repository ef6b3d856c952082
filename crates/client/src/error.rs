//! Why a request failed.

use model::api::Refusal;

/// Why a request has no reply.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("unreadable answer from qmaster: {0}")]
    Protocol(String),
}

impl Error {
    pub(crate) fn outage(cause: impl ToString) -> Self {
        Self::Refused(Refusal::Unavailable(cause.to_string()))
    }

    /// Whether the master was out of reach, so that trying again may help.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Refused(Refusal::Unavailable(_)))
    }
}

/// The result of a request.
pub type Result<T, E = Error> = std::result::Result<T, E>;
