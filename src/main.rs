//! The one binary. It picks a command by its own name, or by its first argument.

mod access;
mod cell;
mod check;
mod cli;
mod config;
mod daemons;
mod doctor;
mod hosts;
mod invocation;
mod log;
mod retry;
mod simulate;
mod status;
mod store;
mod usage;
mod wait;
mod why;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

/// What a shell reports for a command that a closed pipe ended.
const CLOSED_PIPE: u8 = 141;

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let dialect_command = |at: usize| {
        let (name, main) = invocation::command(Path::new(arguments.get(at)?).file_name()?)?;
        Some((name, main, &arguments[at + 1..]))
    };
    let (name, main, arguments) =
        dialect_command(0).or_else(|| dialect_command(1)).unwrap_or(("gridmill", cli::main, &arguments));

    let mut out = BufWriter::with_capacity(64 << 10, io::stdout());
    let result = main(arguments, &mut out);
    let flushed = out.flush();
    ExitCode::from(result.and_then(|status| Ok(flushed.map(|()| status)?)).unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return CLOSED_PIPE;
        }
        let _ = writeln!(io::stderr(), "{name}: {error:#}");
        1
    }))
}
