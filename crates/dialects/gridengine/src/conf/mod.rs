//! `qconf`, and the files that it reads and writes.

mod command;
mod files;

pub(crate) use command::{USAGE, qconf};
pub use files::{FieldReading, Locations, Reading, Remark, Source, fold, print, print_complexes, read};
pub(crate) use files::{FileReport, check_file};
