//! Where and how to listen, from the cluster's settings.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use model::Name;
use model::config::{self, WebListener};

/// How the server listens.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Port 0 leaves the choice to the server.
    pub address: SocketAddr,
    pub tls: Option<Identity>,
    /// The master's name as a host of the cluster.
    pub host: Name,
    /// What browsers call it, if not that.
    pub name: Option<Name>,
}

/// PEM files.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Settings {
    /// Nothing if it is turned off.
    pub fn read(settings: &config::Settings, host: &Name) -> Result<Option<Self>, String> {
        let Some(WebListener { address, tls }) = WebListener::read(settings)? else { return Ok(None) };
        let tls = tls
            .map(|(certificate, key)| Identity { certificate: certificate.as_str().into(), key: key.as_str().into() });
        Ok(Some(Self { address, tls, host: host.clone(), name: settings.web_name.clone() }))
    }

    pub fn url(&self, bound: SocketAddr) -> String {
        match (&self.tls, &self.name) {
            (None, _) => format!("http://{bound}"),
            (Some(_), None) if bound.ip().is_loopback() => format!("https://{bound}"),
            (Some(_), name) => format!("https://{}:{}", name.as_ref().unwrap_or(&self.host), bound.port()),
        }
    }

    /// Whether a `Host` header means this server. DNS rebinding needs a name that a stranger controls; the port says
    /// nothing, since a tunnel changes it.
    pub fn is_called(&self, authority: &str) -> bool {
        let name = authority
            .rsplit_once(':')
            .filter(|(_, port)| port.parse::<u16>().is_ok())
            .map_or(authority, |(name, _)| name);
        let mut names = ["localhost", &self.host].into_iter().chain(self.name.as_deref());
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() || names.any(|own| own.eq_ignore_ascii_case(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(parameters: &[(&str, &str)]) -> Result<Option<Settings>, String> {
        let mut config = config::Config::default();
        config.global.qmaster_params =
            parameters.iter().map(|&(name, value)| model::NameValue::new(name, value)).collect();
        Settings::read(&config.settings(), &"head".into())
    }

    #[test]
    fn beyond_loopback_there_is_tls_or_nothing() {
        assert!(read(&[("WEB_ADDRESS", "0.0.0.0:80")]).unwrap_err().contains("not on loopback"));
        assert!(read(&[("WEB_KEY", "/k")]).unwrap_err().contains("together"));
        assert_eq!(read(&[("WEB_ADDRESS", "off")]), Ok(None));
        let settings =
            read(&[("WEB_ADDRESS", "[::]:8443"), ("WEB_CERTIFICATE", "/c"), ("WEB_KEY", "/k")]).unwrap().unwrap();
        assert_eq!(settings.url(settings.address), "https://head:8443");
    }

    #[test]
    fn only_addresses_and_its_own_names_mean_this_server() {
        let settings = read(&[("WEB_NAME", "grid.example.org")]).unwrap().unwrap();
        for own in ["127.0.0.1:9", "[::1]:9", "[::1]", "LOCALHOST", "head:80", "grid.example.org"] {
            assert!(settings.is_called(own), "{own}");
        }
        for other in ["", "head.example.com", "localhost.example.com:80", "127.0.0.1.example.com"] {
            assert!(!settings.is_called(other), "{other}");
        }
    }
}
