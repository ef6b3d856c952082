//! Where a store is.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crate::database::{Database, Timeout};
use crate::error::{Error, Result};
use crate::postgres::{Postgres, Url};
use crate::sqlite::Sqlite;

/// A SQLite file or a PostgreSQL database.
#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres(Url),
}

impl Location {
    /// Whether several masters can stand by on it.
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    /// With its password, if it has one.
    pub fn url(&self) -> String {
        match self {
            Self::Sqlite(_) => self.to_string(),
            Self::Postgres(url) => url.text().into(),
        }
    }

    pub(crate) fn open(&self, timeout: Timeout) -> Result<Box<dyn Database>> {
        Ok(match self {
            Self::Sqlite(path) => Box::new(Sqlite::open(path)?),
            Self::Postgres(url) => Box::new(Postgres::connect(url, timeout)?),
        })
    }

    pub(crate) fn create(&self, timeout: Timeout) -> Result<Box<dyn Database>> {
        match self {
            Self::Sqlite(path) => Ok(Box::new(Sqlite::create(path)?)),
            Self::Postgres(_) => self.open(timeout),
        }
    }
}

impl FromStr for Location {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self> {
        match url.split_once(':') {
            Some(("sqlite", path)) if path.starts_with('/') => Ok(Self::Sqlite(path.into())),
            Some(("postgres" | "postgresql", _)) => url.parse().map(Self::Postgres),
            _ => Err(Error::Location("a store is sqlite:/ABSOLUTE/PATH or postgres://USER@HOST/DATABASE".into())),
        }
    }
}

/// Without its password.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Sqlite(path) => write!(f, "sqlite:{}", path.display()),
            Self::Postgres(url) => url.fmt(f),
        }
    }
}
