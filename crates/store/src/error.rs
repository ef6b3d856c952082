//! What can go wrong with a store.

use crate::format::FORMAT;

/// Why the store could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Sqlite(rusqlite::Error),
    /// The file as a whole, and not one record in it.
    #[error("{0}")]
    Corrupt(String),
    #[error("{0}")]
    Postgres(String),
    #[error("PostgreSQL is out of reach: {0}")]
    Unreachable(String),
    #[error("{0}")]
    Location(String),
    #[error("a stored record is damaged: {0}")]
    Damaged(String),
    #[error("the store has format {found}, and this Gridmill reads format {FORMAT}")]
    Format { found: u32 },
    #[error("cannot start a thread to read the store: {0}")]
    Thread(std::io::Error),
    #[error("it holds no cell")]
    Empty,
    #[error("it already holds the cell {0}")]
    Occupied(String),
    #[error("it has a table \"{0}\" that Gridmill did not make; give Gridmill a database or a schema of its own")]
    Foreign(String),
    #[error("{} has been removed or replaced while it was in use", .0.display())]
    Displaced(std::path::PathBuf),
    #[error("this master no longer leads")]
    Deposed,
}

impl From<codec::Error> for Error {
    fn from(error: codec::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// The result of any work on a store.
pub type Result<T> = std::result::Result<T, Error>;
