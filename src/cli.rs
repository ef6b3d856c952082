//! `gridmill`'s own commands.

use std::ffi::OsString;
use std::io::Write;

use clap::Parser;

/// A cluster batch scheduler that stands in for Grid Engine.
#[derive(Parser)]
#[command(name = "gridmill", version)]
enum Command {
    /// Print the cell's directory
    Root,
    /// Show the history of the configuration, or keep it in a directory
    #[command(subcommand)]
    Config(crate::config::Command),
    /// Find traps in the cluster
    Doctor(crate::doctor::Options),
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> anyhow::Result<u8> {
    match Command::parse_from(arguments) {
        Command::Config(command) => crate::config::run(command, out)?,
        Command::Doctor(options) => return crate::doctor::run(options, out),
        Command::Root => writeln!(out, "{}", wire::Cell::locate()?.root().display())?,
    }
    Ok(0)
}
