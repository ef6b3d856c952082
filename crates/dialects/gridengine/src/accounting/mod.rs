//! The classic accounting file of accounting(5), and `qacct`.

mod detail;
mod entry;
mod failed;
mod from_record;
mod json;
mod line;
mod options;
pub(crate) mod qacct;
mod summary;
#[cfg(test)]
mod tests;
mod to_record;

use model::accounting::Record;

pub use entry::{Entry, RUSAGE};
pub use to_record::read_line;

/// What a new accounting file opens with.
pub const HEADER: &str = "# Version: 8.1.9\n# \n# Written by Gridmill in the format of accounting(5).\n# \n";

/// A record as one line of the accounting file, with its newline.
pub fn line(record: &Record) -> String {
    format!("{}\n", Entry::from(record))
}
