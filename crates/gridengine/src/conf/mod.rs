//! `qconf`, and the files that it reads and writes.

mod command;
mod files;

pub use command::qconf;
pub use files::{
    FieldReading, FileReport, Places, Reading, Remark, Source, check_file, fold, print, print_complexes, read,
};
