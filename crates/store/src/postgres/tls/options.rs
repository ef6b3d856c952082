//! libpq's TLS options, from a URL, the environment and the files in `~/.postgresql`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rustls::SupportedProtocolVersion;
use rustls::version::{TLS12, TLS13};

use crate::error::{Error, Result};

/// Each option, with the variable that stands in for it where a URL leaves it out.
const OPTIONS: [(&str, &str); 12] = [
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslsni", "PGSSLSNI"),
    ("sslcompression", "PGSSLCOMPRESSION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("gssencmode", "PGGSSENCMODE"),
];

/// The values of `sslmode`, from the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// Where the trusted authorities are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Roots {
    System,
    File(PathBuf),
}

/// The TLS options of one URL. Their files are read at each connection, and need not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tls {
    pub mode: Mode,
    pub roots: Roots,
    /// Nothing if none is to be sent.
    pub certificate: Option<PathBuf>,
    pub key: PathBuf,
    pub revocation_file: Option<PathBuf>,
    pub revocation_directory: Option<PathBuf>,
    pub sends_server_name: bool,
    pub versions: Vec<&'static SupportedProtocolVersion>,
}

impl Tls {
    /// Takes its options out of a URL's. `variable` reads the environment.
    pub fn take_from(given: &mut BTreeMap<String, String>, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let mut options = BTreeMap::new();
        for (name, fallback) in OPTIONS {
            let value = given.remove(name).or_else(|| variable(fallback));
            if let Some(value) = value.filter(|value| !value.is_empty()) {
                options.insert(name, value);
            }
        }
        let option = |name: &str| options.get(name).map(String::as_str);
        let path = |name: &str| option(name).map(PathBuf::from);
        let own_files = variable("HOME").map_or_else(home_directory, PathBuf::from).join(".postgresql");

        let roots = match option("sslrootcert") {
            Some("system") => Roots::System,
            Some(file) => Roots::File(file.into()),
            None => Roots::File(own_files.join("root.crt")),
        };
        let mode = match option("sslmode") {
            Some(text) => read_mode(text)?,
            None if roots == Roots::System => Mode::VerifyFull,
            None => Mode::Prefer,
        };
        if roots == Roots::System && mode != Mode::VerifyFull {
            return refuse("sslrootcert=system needs sslmode=verify-full, since anyone can get a public certificate");
        }
        let certificate = match option("sslcertmode") {
            Some("disable") => None,
            Some("allow") | None => Some(path("sslcert").unwrap_or_else(|| own_files.join("postgresql.crt"))),
            Some(other) => return refuse(format!("sslcertmode \"{other}\" is not supported; use allow or disable")),
        };
        if option("sslcompression").is_some_and(|value| value.starts_with('1')) {
            return refuse("sslcompression=1 is not supported");
        }
        if let Some(other) = option("gssencmode").filter(|value| !["disable", "prefer"].contains(value)) {
            return refuse(format!("gssencmode \"{other}\" is not supported; use TLS"));
        }
        let revocation_directory = path("sslcrldir");
        let mut revocation_file = path("sslcrl");
        if revocation_file.is_none() && revocation_directory.is_none() {
            revocation_file = Some(own_files.join("root.crl"));
        }
        Ok(Self {
            mode,
            roots,
            certificate,
            key: path("sslkey").unwrap_or_else(|| own_files.join("postgresql.key")),
            revocation_file,
            revocation_directory,
            sends_server_name: option("sslsni").is_none_or(|value| value.starts_with('1')),
            versions: versions(option("ssl_min_protocol_version"), option("ssl_max_protocol_version"))?,
        })
    }
}

fn refuse<T>(problem: impl Into<String>) -> Result<T> {
    Err(Error::Location(problem.into()))
}

/// A service has no `$HOME`.
fn home_directory() -> PathBuf {
    match nix::unistd::User::from_uid(nix::unistd::geteuid()) {
        Ok(Some(user)) => user.dir,
        _ => "/nonexistent".into(),
    }
}

fn read_mode(text: &str) -> Result<Mode> {
    match text {
        "disable" => Ok(Mode::Disable),
        "allow" => Ok(Mode::Allow),
        "prefer" => Ok(Mode::Prefer),
        "require" => Ok(Mode::Require),
        "verify-ca" => Ok(Mode::VerifyCa),
        "verify-full" => Ok(Mode::VerifyFull),
        _ => refuse(format!("sslmode \"{text}\" is not disable, allow, prefer, require, verify-ca or verify-full")),
    }
}

fn versions(least: Option<&str>, most: Option<&str>) -> Result<Vec<&'static SupportedProtocolVersion>> {
    let minor_number = |text: &str| match ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"]
        .iter()
        .position(|name| name.eq_ignore_ascii_case(text))
    {
        Some(number) => Ok(number),
        None => refuse(format!("the protocol version \"{text}\" is not TLSv1, TLSv1.1, TLSv1.2 or TLSv1.3")),
    };
    let allowed = minor_number(least.unwrap_or("TLSv1.2"))?..=minor_number(most.unwrap_or("TLSv1.3"))?;
    let mut versions = Vec::new();
    for (number, version) in [(3, &TLS13), (2, &TLS12)] {
        if allowed.contains(&number) {
            versions.push(version);
        }
    }
    if versions.is_empty() {
        return refuse("ssl_min_protocol_version and ssl_max_protocol_version allow neither TLSv1.2 nor TLSv1.3");
    }
    Ok(versions)
}
