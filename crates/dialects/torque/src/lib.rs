//! The commands, files and tables of Torque and Maui, translated to and from the model.

pub mod accounting;
pub mod arguments;
mod attributes;
pub mod check;
mod control;
mod counts;
mod dialect;
mod fault;
mod ids;
pub mod import;
mod job_environment;
mod jobs;
mod maui;
mod names;
mod nodes;
mod pbsdsh;
mod pbsnodes;
mod qmgr;
mod qstat;
mod qsub;
pub mod request;
mod server;
mod tracejob;
mod units;
mod wording;

use frontend::command::Command;
use frontend::flag::Help;
pub use wording::Torque;

macro_rules! commands {
    ($($name:literal => $main:path, $syntax:path;)*) => {
        /// Every command.
        pub const COMMANDS: &[Command] = &[$(Command {
            name: $name,
            main: |arguments, out| fault::conclude($name, arguments, out, $main),
            help: Help { synopsis: $syntax.usage, flags: || $syntax.flags.to_vec() },
        },)*];
    };
}

commands! {
    "qsub" => qsub::main, request::options::SYNTAX;
    "qstat" => qstat::main, qstat::SYNTAX;
    "qalter" => control::qalter::main, control::qalter::SYNTAX;
    "qdel" => control::qdel::main, control::qdel::SYNTAX;
    "qhold" => control::qhold::hold, control::qhold::SYNTAX;
    "qrls" => control::qhold::release, control::qhold::SYNTAX;
    "qmove" => control::qmove::main, control::qmove::SYNTAX;
    "qrerun" => control::qrerun::main, control::qrerun::SYNTAX;
    "qrun" => control::qrun::main, control::qrun::SYNTAX;
    "qsig" => control::qsig::main, control::qsig::SYNTAX;
    "qmgr" => qmgr::main, qmgr::SYNTAX;
    "pbsnodes" => pbsnodes::main, pbsnodes::SYNTAX;
    "pbsdsh" => pbsdsh::main, pbsdsh::SYNTAX;
    "tracejob" => tracejob::main, tracejob::SYNTAX;
    "canceljob" => maui::canceljob::main, maui::canceljob::SYNTAX;
    "checkjob" => maui::checkjob::main, maui::checkjob::SYNTAX;
    "checknode" => maui::checknode::main, maui::checknode::SYNTAX;
    "diagnose" => maui::diagnose::main, maui::diagnose::SYNTAX;
    "releaseres" => maui::releaseres::main, maui::releaseres::SYNTAX;
    "runjob" => maui::runjob::main, maui::runjob::SYNTAX;
    "setres" => maui::setres::main, maui::setres::SYNTAX;
    "showbf" => maui::showbf::main, maui::showbf::SYNTAX;
    "showq" => maui::showq::main, maui::showq::SYNTAX;
    "showres" => maui::showres::main, maui::showres::SYNTAX;
    "showstart" => maui::showstart::main, maui::showstart::SYNTAX;
}
