//! The accounting files that a dialect's tools read. The master keeps them up to date, as copies of what it stores.

use std::path::PathBuf;

use cell::Cell;
use model::accounting::Record;
use model::job::JobEvent;

/// How one dialect's accounting is laid out.
pub struct AccountingFormat {
    /// The file in the cell's private directory that says how far the master has written. It never changes.
    pub position_file: &'static str,
    /// What a new file begins with.
    pub header: &'static str,
    pub source: AccountingSource,
}

/// What a dialect's accounting has a line for. Each function's last argument is the name of the cell's first master.
pub enum AccountingSource {
    /// Each attempt and each step that is over.
    Records(fn(&Record, &Cell, &str) -> AccountingLine),
    /// Each [`AccountingEvent`](model::job::AccountingEvent) of the jobs that log them.
    Events(fn(&JobEvent, &Cell, &str) -> Option<AccountingLine>),
}

/// A line, with its newline, and the file that it is added to.
pub struct AccountingLine {
    pub file: PathBuf,
    pub text: String,
}
