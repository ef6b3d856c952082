//! What the master's threads share.

use std::sync::{Arc, mpsc};

use cluster::Setup;
use model::config::{Config, UserLimits};
use tokio::runtime::Handle;
use tokio::sync::watch;
use wire::identity::Authority;

use crate::event::Event;
use crate::local::LocalMaster;
use crate::verification::Verification;

/// What lasts as long as the process, whether or not it leads.
pub struct Master {
    pub local: LocalMaster,
    pub verification: Verification,
    pub authority: Authority,
    pub runtime: Handle,
    /// To the cluster's thread.
    pub events: mpsc::Sender<Event>,
    /// As it was when this master last led.
    pub config: watch::Sender<Arc<Config>>,
    pub limits: watch::Sender<UserLimits>,
}

impl Master {
    pub fn cluster_setup(&self) -> Setup {
        let master_host = self.local.own.host.clone();
        Setup { master_host, version: wire::VERSION.into(), zone: frontend::clock::zone().clone() }
    }

    /// Lets the other threads, and the log, follow the cluster's configuration.
    pub fn publish_config(&self, config: &Arc<Config>) {
        logging::set_level(config.log_level(&self.local.own.host));
        self.config.send_replace(config.clone());
    }
}
