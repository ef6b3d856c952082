//! The commands, files and tables of Torque and Maui, translated to and from the model.

pub mod accounting;
mod arguments;
mod attributes;
pub mod check;
mod control;
mod fault;
mod ids;
mod jobs;
mod maui;
mod nodes;
mod pbsdsh;
mod pbsnodes;
pub mod qmgr;
mod qstat;
mod qsub;
pub mod request;
mod server;
mod tracejob;
mod units;

use client::command::Main;

macro_rules! commands {
    ($($name:literal => $main:path,)*) => {
        /// Every command, by the name of its link.
        pub const COMMANDS: &[(&str, Main)] =
            &[$(($name, |arguments, out| fault::conclude($name, arguments, out, $main)),)*];
    };
}

commands! {
    "qsub" => qsub::main,
    "qstat" => qstat::main,
    "qalter" => control::qalter::main,
    "qdel" => control::qdel::main,
    "qhold" => control::qhold::hold,
    "qrls" => control::qhold::release,
    "qmove" => control::qmove::main,
    "qrerun" => control::qrerun::main,
    "qrun" => control::qrun::main,
    "qsig" => control::qsig::main,
    "qmgr" => qmgr::main,
    "pbsnodes" => pbsnodes::main,
    "pbsdsh" => pbsdsh::main,
    "tracejob" => tracejob::main,
    "canceljob" => maui::canceljob::main,
    "checkjob" => maui::checkjob::main,
    "checknode" => maui::checknode::main,
    "diagnose" => maui::diagnose::main,
    "releaseres" => maui::releaseres::main,
    "runjob" => maui::runjob::main,
    "setres" => maui::setres::main,
    "showbf" => maui::showbf::main,
    "showq" => maui::showq::main,
    "showres" => maui::showres::main,
    "showstart" => maui::showstart::main,
}
