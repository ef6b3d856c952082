//! Grid Engine's commands, files and tables, translated to and from the model.

pub mod accounting;
pub mod conf;
pub mod control;
mod defaults;
mod interactive;
pub mod jsv;
pub mod options;
mod report;
mod reservation;
mod status;
pub mod submit;
#[cfg(test)]
mod testing;
mod text;
pub mod usage;
mod users;
mod words;

pub use frontend::command::Main;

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
