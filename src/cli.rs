//! `gridmill`'s own commands.

use std::ffi::OsString;
use std::io::Write;

use clap::Parser;

/// A cluster batch scheduler that stands in for Grid Engine.
#[derive(Parser)]
#[command(name = "gridmill", version)]
enum Command {
    /// Show how job scripts, request files and configuration files are read, with no cluster
    Check(crate::check::Arguments),
    /// Show all that happened to a job
    Log(crate::log::Arguments),
    /// Submit the failed tasks of a job again
    Retry(crate::retry::Arguments),
    /// Wait for jobs to end; the status is 1 if any task failed
    Wait(crate::wait::Arguments),
    /// Print the cell's directory
    Root,
    /// Show the history of the configuration, or keep it in a directory
    #[command(subcommand)]
    Config(crate::config::Command),
    /// Find traps in the cluster
    Doctor(crate::doctor::Options),
    /// Say why a job waits or died, or why a host has room
    Why(crate::why::Arguments),
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> anyhow::Result<u8> {
    match Command::parse_from(arguments) {
        Command::Check(arguments) => return crate::check::run(arguments, out),
        Command::Log(arguments) => return crate::log::run(arguments, out),
        Command::Retry(arguments) => return crate::retry::run(arguments, out),
        Command::Wait(arguments) => return crate::wait::run(arguments, out),
        Command::Config(command) => crate::config::run(command, out)?,
        Command::Doctor(options) => return crate::doctor::run(options, out),
        Command::Root => writeln!(out, "{}", wire::Cell::locate()?.root().display())?,
        Command::Why(arguments) => crate::why::run(arguments, out)?,
    }
    Ok(0)
}
