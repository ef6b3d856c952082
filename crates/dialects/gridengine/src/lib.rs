//! Grid Engine's commands, files and tables, translated to and from the model.

pub mod accounting;
pub mod conf;
pub mod control;
mod defaults;
mod dialect;
mod interactive;
pub mod job_environment;
pub mod jsv;
pub mod options;
mod report;
mod reservation;
mod scanner;
mod status;
pub mod submit;
#[cfg(test)]
mod testing;
mod text;
pub mod usage;
mod users;
mod wording;
mod words;

use frontend::command::Command;
pub use wording::GridEngine;

/// Every command.
pub const COMMANDS: &[Command] = &[
    Command { name: "qacct", main: accounting::qacct::main, help: accounting::qacct::USAGE },
    Command { name: "qalter", main: control::qalter::qalter, help: control::qalter::USAGE },
    Command { name: "qconf", main: conf::qconf, help: conf::USAGE },
    Command { name: "qdel", main: control::qdel::qdel, help: control::qdel::USAGE },
    Command { name: "qhold", main: control::qhold::qhold, help: control::qhold::QHOLD_USAGE },
    Command { name: "qhost", main: status::qhost::main, help: status::qhost::USAGE },
    Command { name: "qlogin", main: interactive::qlogin, help: interactive::QLOGIN_USAGE },
    Command { name: "qmod", main: control::qmod::qmod, help: control::qmod::USAGE },
    Command { name: "qping", main: status::qping::main, help: status::qping::USAGE },
    Command { name: "qquota", main: status::qquota::main, help: status::qquota::USAGE },
    Command { name: "qrdel", main: reservation::qrdel::qrdel, help: reservation::qrdel::USAGE },
    Command { name: "qresub", main: control::qresub::qresub, help: control::qresub::USAGE },
    Command { name: "qrls", main: control::qhold::qrls, help: control::qhold::QRLS_USAGE },
    Command { name: "qrsh", main: interactive::qrsh, help: interactive::QRSH_USAGE },
    Command { name: "qrstat", main: reservation::qrstat::qrstat, help: reservation::qrstat::USAGE },
    Command { name: "qrsub", main: reservation::qrsub::qrsub, help: reservation::qrsub::USAGE },
    Command { name: "qselect", main: status::qselect::main, help: status::qselect::USAGE },
    Command { name: "qstat", main: status::qstat::main, help: status::qstat::USAGE },
    Command { name: "qsub", main: submit::qsub, help: submit::USAGE },
];
