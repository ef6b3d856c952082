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

use frontend::accounting::{AccountingFormat, AccountingLine, AccountingSource};
use model::accounting::Record;

pub use entry::{Entry, RUSAGE};
pub use to_record::read_line;

/// What a new accounting file opens with.
pub const HEADER: &str = "# Version: 8.1.9\n# \n# Written by Gridmill in the format of accounting(5).\n# \n";

pub(crate) const FORMAT: AccountingFormat = AccountingFormat {
    position_file: "ledger",
    header: HEADER,
    source: AccountingSource::Records(|record, cell, _| AccountingLine {
        file: cell.common("accounting"),
        text: format!("{}\n", line(record).trim_end()),
    }),
};

/// A record as one line of the accounting file, with its newline.
pub fn line(record: &Record) -> String {
    format!("{}\n", Entry::from(record))
}
