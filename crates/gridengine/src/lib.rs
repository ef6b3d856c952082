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

pub use client::command::Main;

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
