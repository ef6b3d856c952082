//! `postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=…`, with libpq's meanings.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

use super::tls::{Check, Tls};
use crate::{Error, Result};

#[derive(Clone, PartialEq, Eq)]
pub struct Url {
    text: String,
    config: Box<Config>,
    tls: Tls,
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
}

impl FromStr for Url {
    type Err = Error;

    /// The driver knows nothing of certificates, so their parameters are taken out first.
    fn from_str(text: &str) -> Result<Self> {
        let (base, query) = text.split_once('?').unwrap_or((text, ""));
        let (mut tls, mut mode, mut rest) = (Tls::default(), "prefer", Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let path = |value| Some(PathBuf::from(&*percent_encoding::percent_decode_str(value).decode_utf8_lossy()));
            match parameter.split_once('=') {
                Some(("sslmode", value)) => mode = value,
                Some(("sslrootcert", value)) => tls.roots = path(value),
                Some(("sslcert", value)) => tls.certificate = path(value),
                Some(("sslkey", value)) => tls.key = path(value),
                _ => rest.push(parameter),
            }
        }
        let mut config = Config::from_str(&format!("{base}?{}", rest.join("&"))).map_err(|error| {
            let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            Error::Location(format!("the PostgreSQL URL cannot be read: {cause}"))
        })?;
        let (mode, check) = match mode {
            "disable" => (SslMode::Disable, Check::Nothing),
            "prefer" => (SslMode::Prefer, Check::Nothing),
            "require" if tls.roots.is_none() => (SslMode::Require, Check::Nothing),
            "require" | "verify-ca" => (SslMode::Require, Check::Authority),
            "verify-full" => (SslMode::Require, Check::AuthorityAndName),
            _ => {
                let known = "disable, prefer, require, verify-ca or verify-full";
                return Err(Error::Location(format!("sslmode \"{mode}\" is not {known}")));
            }
        };
        tls.check = check;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            config.host("/var/run/postgresql");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(Duration::from_secs(2));
        }
        // Of several hosts, the one that can be written is taken.
        config.ssl_mode(mode).target_session_attrs(TargetSessionAttrs::ReadWrite).application_name("gridmill");
        config.keepalives_idle(Duration::from_secs(10)).tcp_user_timeout(Duration::from_secs(30));
        Ok(Self { text: text.into(), config: config.into(), tls })
    }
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
    fn a_url_is_shown_without_its_password_and_a_bad_one_says_why() {
        let url: Url = "postgres://ann:hush@db:6000/grid?sslmode=require&sslrootcert=/a%20b".parse().unwrap();
        assert_eq!(url.to_string(), "postgres://ann@db:6000/grid");
        assert!(url.tls.check == Check::Authority && url.tls.roots == Some("/a b".into()));
        for (bad, cause) in [("sslmode=maybe", "maybe"), ("colour=red", "colour")] {
            let problem = format!("postgres://ann:hush@db/grid?{bad}").parse::<Url>().err().unwrap().to_string();
            assert!(problem.contains(cause) && !problem.contains("hush"), "{problem}");
        }
    }
}
