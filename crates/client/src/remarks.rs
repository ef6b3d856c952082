//! What is made of a file that is read, and what is wrong with it.

use std::fmt;

use model::Name;
use serde::Serialize;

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
        self.line.iter().try_for_each(|line| write!(f, ":{line}"))?;
        self.field.iter().try_for_each(|field| write!(f, ": {field}"))?;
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
