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
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> anyhow::Result<u8> {
    match Command::parse_from(arguments) {
        Command::Root => writeln!(out, "{}", wire::Cell::locate()?.root().display())?,
    }
    Ok(0)
}
