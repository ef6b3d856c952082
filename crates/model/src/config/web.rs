//! The settings of the web server, taken together.

use std::net::SocketAddr;

use super::parameters::List;
use super::{GlobalConfig, Problem, Settings};
use crate::Name;

/// Where the web server listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebListener {
    /// Port 0 leaves the choice to the server.
    pub address: SocketAddr,
    /// The paths of the certificate and of its key.
    pub tls: Option<(Name, Name)>,
}

impl WebListener {
    pub(super) fn of_global(global: &GlobalConfig) -> Result<Option<Self>, Problem> {
        Self::read(&Settings::of_list(List::Master, &global.qmaster_params))
    }

    /// Nothing if the server is turned off.
    pub fn read(settings: &Settings) -> Result<Option<Self>, Problem> {
        let Some(address) = settings.web_address else { return Ok(None) };
        let tls = match (settings.web_certificate.clone(), settings.web_key.clone()) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) if address.ip().is_loopback() => None,
            (None, None) => {
                return Err(format!(
                    "WEB_ADDRESS={address} is not on loopback, so it needs WEB_CERTIFICATE and WEB_KEY"
                ));
            }
            _ => return Err("WEB_CERTIFICATE and WEB_KEY are only of use together".into()),
        };
        Ok(Some(Self { address, tls }))
    }

    /// What to tell people when the port is one that any user may listen on, and there is no certificate.
    pub fn takeover_warning(address: SocketAddr) -> String {
        format!(
            "while the master is down, any user of its host can listen on {address} and collect tokens; \
             use a port that only root can hold, or set WEB_CERTIFICATE and WEB_KEY"
        )
    }
}
