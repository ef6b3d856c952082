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
mod shared;
mod site;

pub use crate::shared::{Master, Pending, Web};

use std::sync::Arc;

use cell::Cell;
use model::Name;
use model::api::WebState;
use model::config::{Config, UserLimits};
use tokio::sync::watch;

pub use feed::Feed;

impl Web {
    /// Follows the settings in `config`. To drop the future closes every connection.
    pub async fn serve(
        self: Arc<Self>,
        master: Arc<dyn Master>,
        cell: Cell,
        host: Name,
        mut config: watch::Receiver<Arc<Config>>,
        limits: watch::Receiver<UserLimits>,
    ) {
        let read = |config: &Config| settings::Settings::read(&config.settings(), &host);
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
