//! REST, metrics and pages, served from inside the master.
//!
//! It knows the cluster only as a client does: it puts a request in a caller's name, and gets a response. So its
//! rights are those of the commands, and it decides nothing. Until someone connects, it is a listening socket.

mod api;
mod connection;
mod feed;
mod guard;
mod metrics;
mod pages;
mod peer;
mod port;
mod problem;
mod server;
mod settings;
mod site;

use std::sync::{Arc, Mutex, PoisonError};

use futures_util::future::BoxFuture;
use model::Name;
use model::api::{Caller, Request, Response, WebState};
use model::config::{Config, UserLimits};
use tokio::sync::watch;
use wire::Cell;

pub use feed::Feed;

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
    state: Mutex<WebState>,
    warning: Mutex<Option<String>>,
}

impl Web {
    pub fn state(&self) -> WebState {
        self.state.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Why the address that it serves on is not safe, if it is not.
    pub fn warning(&self) -> Option<String> {
        self.warning.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn set_warning(&self, warning: Option<String>) {
        if let Some(warning) = &warning {
            tracing::warn!("{warning}");
        }
        *self.warning.lock().unwrap_or_else(PoisonError::into_inner) = warning;
    }

    fn set_state(&self, state: WebState) {
        if std::mem::replace(&mut *self.state.lock().unwrap_or_else(PoisonError::into_inner), state.clone()) != state {
            match state {
                WebState::Serving { url } => tracing::info!("pages, REST and metrics are at {url}"),
                WebState::Failed(why) => tracing::error!("there are no pages, REST or metrics: {why}"),
                WebState::Off => tracing::info!("pages, REST and metrics are turned off"),
            }
        }
    }

    /// Follows the settings in `config`. To drop the future closes every connection.
    pub async fn serve(
        self: Arc<Self>,
        master: Arc<dyn Master>,
        cell: Cell,
        host: Name,
        mut config: watch::Receiver<Arc<Config>>,
        limits: watch::Receiver<UserLimits>,
    ) {
        let read = |config: &Config| settings::Settings::read(&config.global.qmaster_params, &host);
        let mut is_open = true;
        while is_open {
            let settings = read(&config.borrow_and_update());
            self.set_warning(None);
            let serving = async {
                match &settings {
                    Ok(Some(settings)) => server::run(&self, &master, &cell, settings, &limits).await,
                    Ok(None) => self.set_state(WebState::Off),
                    Err(why) => self.set_state(WebState::Failed(why.clone())),
                }
                std::future::pending().await
            };
            is_open = tokio::select! {
                never = serving => never,
                changed = config.wait_for(|config| read(config) != settings) => changed.is_ok(),
            };
        }
    }
}
