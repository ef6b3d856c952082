//! `postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=…`, with libpq's meanings.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

use super::tls::{Mode, Tls};
use crate::error::{Error, Result};

/// The options that name a file or a directory.
const PATH_OPTIONS: [&str; 5] = ["sslrootcert", "sslcert", "sslkey", "sslcrl", "sslcrldir"];
/// The options of security that the driver honours or refuses itself, each with its variable in libpq.
const DRIVER_OPTIONS: [(&str, &str); 3] = [
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("require_auth", "PGREQUIREAUTH"),
];
/// What is escaped in the value of an option.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// A PostgreSQL database, and how to connect to it.
#[derive(Clone, PartialEq, Eq)]
pub struct Url {
    text: String,
    config: Box<Config>,
    tls: Box<Tls>,
}

impl Url {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn config(&self) -> &Config {
        &self.config
    }

    pub(super) fn tls(&self) -> &Tls {
        &self.tls
    }

    /// The ways to connect, in the order in which they are tried.
    pub(super) fn attempts(&self) -> &'static [SslMode] {
        let is_local = self.config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_)));
        match self.tls.mode {
            _ if is_local && self.config.get_hostaddrs().is_empty() => &[SslMode::Disable],
            Mode::Disable => &[SslMode::Disable],
            Mode::Allow => &[SslMode::Disable, SslMode::Require],
            Mode::Prefer => &[SslMode::Prefer, SslMode::Disable],
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => &[SslMode::Require],
        }
    }
}

impl FromStr for Url {
    type Err = Error;

    /// The driver knows nothing of certificates, so their parameters are taken out first.
    fn from_str(text: &str) -> Result<Self> {
        let text = with_absolute_paths(text)?;
        let (base, query) = text.split_once('?').unwrap_or((&text, ""));
        let variable = |name: &str| std::env::var(name).ok();
        let (mut options, mut rest) = split_options(query)?;
        let tls = Tls::take_from(&mut options, variable)?;
        for (name, fallback) in DRIVER_OPTIONS {
            let is_given = rest.iter().any(|option| option.split('=').next() == Some(name));
            if !is_given && let Some(value) = variable(fallback).filter(|value| !value.is_empty()) {
                rest.push(format!("{name}={}", utf8_percent_encode(&value, RESERVED)));
            }
        }
        if let Some(name) = options.keys().next() {
            return Err(Error::Location(format!("the option {name} of the PostgreSQL URL is not supported")));
        }
        let mut config = Config::from_str(&format!("{base}?{}", rest.join("&"))).map_err(|error| {
            let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            Error::Location(format!("the PostgreSQL URL cannot be read: {cause}"))
        })?;
        if config.get_hosts().is_empty() && !config.get_hostaddrs().is_empty() {
            if tls.mode == Mode::VerifyFull {
                return Err(Error::Location("sslmode=verify-full needs a host besides hostaddr".into()));
            }
            // The driver makes no handshake without a name.
            for address in config.get_hostaddrs().to_vec() {
                config.host(address.to_string());
            }
        }
        if config.get_hosts().is_empty() {
            config.host("/var/run/postgresql");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(Duration::from_secs(2));
        }
        // Of several hosts, the one that can be written is taken.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite).application_name("gridmill");
        config.keepalives_idle(Duration::from_secs(10)).tcp_user_timeout(Duration::from_secs(30));
        Ok(Self { text, config: config.into(), tls: tls.into() })
    }
}

/// The URL is stored, and then read by masters that run in another directory.
fn with_absolute_paths(url: &str) -> Result<String> {
    let Some((base, query)) = url.split_once('?') else { return Ok(url.into()) };
    let mut options = Vec::new();
    for option in query.split('&') {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        let path = percent_decode_str(value).decode_utf8_lossy();
        let is_path = PATH_OPTIONS.contains(&name) && !path.is_empty() && option != "sslrootcert=system";
        if is_path && !path.starts_with('/') {
            let path = std::path::absolute(&*path).map_err(|error| Error::Location(format!("{name}: {error}")))?;
            options.push(format!("{name}={}", utf8_percent_encode(&path.to_string_lossy(), RESERVED)));
        } else {
            options.push(option.into());
        }
    }
    Ok(format!("{base}?{}", options.join("&")))
}

/// Returns the options of encryption, decoded, and the others as they were written. The last of a name counts.
fn split_options(query: &str) -> Result<(BTreeMap<String, String>, Vec<String>)> {
    let mut options = BTreeMap::new();
    let mut rest = Vec::new();
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let Some((name, value)) = parameter.split_once('=') else {
            return Err(Error::Location("an option of the PostgreSQL URL has no \"=\"".into()));
        };
        let (name, value) = match (name, value) {
            ("ssl", "true") | ("requiressl", "1") => ("sslmode", "require"),
            ("requiressl", "0") => ("sslmode", "prefer"),
            other => other,
        };
        if name == "gssencmode" || (name.starts_with("ssl") && name != "sslnegotiation") {
            options.insert(name.into(), percent_decode_str(value).decode_utf8_lossy().into());
        } else {
            rest.push(parameter.into());
        }
    }
    Ok((options, rest))
}

/// Without the password.
impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let hosts = self.config.get_hosts().iter().map(|host| match host {
            Host::Tcp(name) => name.clone(),
            Host::Unix(directory) => directory.display().to_string().replace('/', "%2F"),
        });
        let user = self.config.get_user().map_or(String::new(), |user| format!("{user}@"));
        let port = self.config.get_ports().first().map_or(String::new(), |port| format!(":{port}"));
        let database = self.config.get_dbname().unwrap_or_default();
        write!(f, "postgres://{user}{}{port}/{database}", hosts.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_paths_are_kept_as_absolute_ones() {
        let url: Url = "postgres://db/grid?sslrootcert=a%26b.crt&sslkey=/key&sslcrl=".parse().unwrap();
        let stored: Url = url.text().parse().unwrap();
        assert!(stored == url && url.text().contains("?sslrootcert=/") && url.text().ends_with("&sslkey=/key&sslcrl="));
        assert!(format!("{:?}", stored.tls.roots).contains("/a&b.crt"));
        assert!(with_absolute_paths("postgres://db?sslrootcert=system").unwrap().ends_with("=system"));
    }

    #[test]
    fn a_url_is_shown_without_its_password_and_a_bad_one_says_why() {
        let url: Url = "postgres://ann:hush@db:6000/grid?sslmode=require&sslrootcert=/a%20b".parse().unwrap();
        assert_eq!(url.to_string(), "postgres://ann@db:6000/grid");
        assert!(format!("{:?}", url.tls.roots).contains("/a b"));
        for (bad, cause) in [
            ("sslmode=maybe", "maybe"),
            ("colour=red", "colour"),
            ("sslpassword=hush", "sslpassword"),
            ("sslmode=require&sslrootcert=system", "verify-full"),
            ("ssl_max_protocol_version=TLSv1.1", "neither"),
        ] {
            let problem = format!("postgres://ann:hush@db/grid?{bad}").parse::<Url>().err().unwrap().to_string();
            assert!(problem.contains(cause) && !problem.contains("hush"), "{problem}");
        }
    }
}
