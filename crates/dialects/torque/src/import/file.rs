//! One of a site's files.

use frontend::remarks::{FieldReading, Remark};
use frontend::text_file::TextFile;

/// A setting for `gridmill check`, with why it has no effect if it has none.
pub(crate) type Reading = (FieldReading, Option<String>);

/// One of the files, as text.
#[derive(Clone, Debug)]
pub struct File {
    /// For errors.
    pub path: String,
    pub text: String,
}

impl File {
    pub fn of(file: &TextFile) -> Result<Self, Remark> {
        Ok(Self { path: file.path().display().to_string(), text: file.text()?.into() })
    }
}
