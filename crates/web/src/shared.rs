//! What the server has of the master that it runs in.

use std::sync::{Mutex, PoisonError};

use futures_util::future::BoxFuture;
use model::api::{Caller, Request, Response, WebState};

use crate::feed::Feed;

/// A response that is yet to come.
pub type Pending = BoxFuture<'static, Response>;

/// How the server asks the master that it runs in.
pub trait Master: Send + Sync {
    /// With no caller, the request is the master's own.
    fn ask(&self, caller: Option<Caller>, request: Request) -> Pending;
}

/// What the server and the rest of the master share.
#[derive(Default)]
pub struct Web {
    pub feed: Feed,
    pub(crate) state: Mutex<WebState>,
    pub(crate) warning: Mutex<Option<String>>,
}

impl Web {
    pub fn state(&self) -> WebState {
        self.state.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Why the address that it serves on is not safe, if it is not.
    pub fn warning(&self) -> Option<String> {
        self.warning.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn set_warning(&self, warning: Option<String>) {
        if let Some(warning) = &warning {
            tracing::warn!("{warning}");
        }
        *self.warning.lock().unwrap_or_else(PoisonError::into_inner) = warning;
    }

    pub(crate) fn set_state(&self, state: WebState) {
        if std::mem::replace(&mut *self.state.lock().unwrap_or_else(PoisonError::into_inner), state.clone()) != state {
            match state {
                WebState::Serving { url } => tracing::info!("pages, REST and metrics are at {url}"),
                WebState::Failed(why) => tracing::error!("there are no pages, REST or metrics: {why}"),
                WebState::Off => tracing::info!("pages, REST and metrics are turned off"),
            }
        }
    }
}
