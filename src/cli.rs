//! `gridmill`'s own commands.

use std::ffi::OsString;
use std::io::Write;

use clap::Parser;
use model::job::Dialect;
use wire::Cell;

use crate::{cell, daemons};

/// A cluster batch scheduler that stands in for Grid Engine, Torque and Maui.
#[derive(Parser)]
#[command(name = "gridmill", version)]
enum Command {
    /// Run a command, or a shell, in a throw-away cluster on this machine
    Try {
        #[arg(trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Start a lasting cluster on this machine
    Up,
    /// Stop this machine's master and execd; running jobs go on
    Down,
    /// Make a cell in $GRIDMILL_ROOT
    Init(cell::init::Arguments),
    /// Print the shell commands that put the cell's commands on PATH
    Env {
        /// Torque's and Maui's commands, in place of Grid Engine's
        #[arg(long)]
        torque: bool,
    },
    /// Run a master; on PostgreSQL, any number may run, and all but one stand by
    Master {
        /// The name or address at which hosts reach this master [default: its host's name]
        #[arg(long)]
        address: Option<String>,
    },
    /// Run this host's execution daemon
    Execd,
    /// Serve the commands of a login node, which runs no jobs
    Agent,
    /// Enrol this host in a cell whose directory it does not share
    Join {
        /// From "gridmill host invite" [default: read from standard input]
        token: Option<String>,
    },
    /// Invite, revoke and retire hosts
    #[command(subcommand)]
    Host(crate::hosts::Command),
    /// Show or move the store
    #[command(subcommand)]
    Store(crate::store::Command),
    /// Write the store and the cell's keys to a file, while the cluster runs
    Backup { file: std::path::PathBuf },
    /// Put the cluster back as it was at a backup
    Restore(crate::store::Restore),
    #[command(hide = true)]
    Spawner,
    #[command(hide = true)]
    ReadOutput,
    /// Show how job scripts, request files and configuration files are read, with no cluster
    Check(crate::check::Arguments),
    /// Show all that happened to a job
    Log(crate::log::Arguments),
    /// Submit the failed tasks of a job again
    Retry(crate::retry::Arguments),
    /// Wait for jobs to end; the status is 1 if any task failed
    Wait(crate::wait::Arguments),
    /// Show the history of the configuration, or keep it in a directory
    #[command(subcommand)]
    Config(crate::config::Command),
    /// Replay a workload through the real scheduler
    Simulate(crate::simulate::Arguments),
    /// Show the cluster on one screen
    Status(crate::status::Arguments),
    /// Plot what a job used, and say what to ask for next time
    Usage(crate::usage::Arguments),
    /// Print a link that signs you in to the dashboard
    Web,
    /// Make, list and revoke tokens for the REST API
    #[command(subcommand)]
    Token(crate::access::TokenCommand),
    /// Find traps in the cluster
    Doctor(crate::doctor::Options),
    /// Say why a job waits or died, or why a host has room
    Why(crate::why::Arguments),
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> anyhow::Result<u8> {
    match Command::parse_from(arguments) {
        Command::Try { command } => return cell::local::trial(&command),
        Command::Up => cell::local::up(&Cell::locate()?, out)?,
        Command::Down => cell::local::down(&Cell::locate()?)?,
        Command::Init(arguments) => cell::init::run(&Cell::locate()?, &arguments)?,
        Command::Env { torque } => {
            let dialect = if torque { Dialect::Torque } else { Dialect::GridEngine };
            out.write_all(&cell::env::exports(&Cell::locate()?, dialect)?)?
        }
        Command::Master { address } => daemons::master(&Cell::locate()?, address)?,
        Command::Join { token } => crate::hosts::join(&Cell::locate()?, token, out)?,
        Command::Host(command) => crate::hosts::run(&Cell::locate()?, command, out)?,
        Command::Store(command) => crate::store::run(&Cell::locate()?, command, out)?,
        Command::Backup { file } => crate::store::back_up(&Cell::locate()?, &file)?,
        Command::Restore(arguments) => crate::store::restore(&Cell::locate()?, &arguments, out)?,
        Command::Execd => daemons::execd(&Cell::locate()?)?,
        Command::Simulate(arguments) => crate::simulate::run(&arguments, out)?,
        Command::Agent => daemons::agent(&Cell::locate()?)?,
        Command::Spawner => shepherd::spawner::run()?,
        Command::Check(arguments) => return crate::check::run(arguments, out),
        Command::Log(arguments) => return crate::log::run(arguments, out),
        Command::Retry(arguments) => return crate::retry::run(arguments, out),
        Command::Wait(arguments) => return crate::wait::run(arguments, out),
        Command::Config(command) => crate::config::run(command, out)?,
        Command::ReadOutput => shepherd::output::run()?,
        Command::Status(arguments) => crate::status::run(&arguments, out)?,
        Command::Usage(arguments) => crate::usage::run(&arguments, out)?,
        Command::Web => crate::access::sign_in(out)?,
        Command::Token(command) => crate::access::token(command, out)?,
        Command::Doctor(options) => return crate::doctor::run(options, out),
        Command::Why(arguments) => crate::why::run(arguments, out)?,
    }
    Ok(0)
}
