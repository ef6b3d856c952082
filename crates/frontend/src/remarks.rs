//! What is made of a file that is read, and what is wrong with it.

use std::fmt;

use model::Name;
use serde::Serialize;

/// How one file was read.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FileReport {
    /// "queue", "share tree" and the like.
    pub kind: &'static str,
    pub fields: Vec<FieldReading>,
    pub warnings: Vec<Remark>,
    pub errors: Vec<Remark>,
}

/// An error or a warning, with its place.
#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error)]
pub struct Remark {
    pub file: String,
    pub line: Option<usize>,
    pub field: Option<Name>,
    pub message: String,
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        if let Some(line) = &self.line {
            write!(f, ":{line}")?;
        }
        if let Some(field) = &self.field {
            write!(f, ": {field}")?;
        }
        write!(f, ": {}", self.message)
    }
}

/// How one field was read.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FieldReading {
    pub line: usize,
    pub name: Name,
    /// In its standard form.
    pub value: String,
}

/// One setting of another scheduler, in that scheduler's words.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ImportedSetting {
    /// What it belongs to, such as `queue "all.q"` or a file's name.
    pub object: String,
    pub name: String,
    pub value: String,
    #[serde(flatten)]
    pub disposition: Disposition,
}

/// What an import made of a setting.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "fate", content = "detail", rename_all = "snake_case")]
pub enum Disposition {
    CarriedOver,
    /// Into what.
    Translated(String),
    /// Why.
    WithoutEffect(String),
}

impl ImportedSetting {
    pub fn new(
        object: impl fmt::Display,
        name: impl fmt::Display,
        value: impl fmt::Display,
        disposition: Disposition,
    ) -> Self {
        Self { object: object.to_string(), name: name.to_string(), value: value.to_string(), disposition }
    }
}
