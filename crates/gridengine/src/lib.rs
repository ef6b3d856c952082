//! Grid Engine's commands, files and tables, translated to and from the model.

pub mod accounting;
pub mod conf;
pub mod control;
pub mod interactive;
pub mod jsv;
pub mod options;
mod report;
pub mod reservation;
pub mod status;
pub mod submit;
pub mod usage;

use std::ffi::OsString;
use std::io::Write;

/// A command takes its arguments and standard output, and returns its exit status.
/// An error is printed on standard error as one line after the command's name, and the status is then 1.
pub type Main = fn(&[OsString], &mut dyn Write) -> anyhow::Result<u8>;

/// Every command, by the name of its link.
pub const COMMANDS: &[(&str, Main)] = &[
    ("qacct", accounting::qacct::main),
    ("qlogin", interactive::qlogin),
    ("qrsh", interactive::qrsh),
    ("qrdel", reservation::qrdel),
    ("qrstat", reservation::qrstat),
    ("qrsub", reservation::qrsub),
    ("qalter", control::qalter),
    ("qconf", conf::qconf),
    ("qdel", control::qdel),
    ("qhold", control::qhold),
    ("qhost", status::qhost::main),
    ("qmod", control::qmod),
    ("qping", status::qping::main),
    ("qquota", status::qquota::main),
    ("qresub", control::qresub),
    ("qrls", control::qrls),
    ("qselect", status::qselect::main),
    ("qstat", status::qstat::main),
    ("qsub", submit::qsub),
];
