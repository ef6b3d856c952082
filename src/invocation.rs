//! Which command the binary has been run as. Where dialects share a name, the directory of the link decides.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use cell::command_path;
use frontend::command::{Command, Main, complain_in_lines};
use frontend::text::Printable;
use frontend::{Dialect, dialect, reasons};

use crate::dialects;

/// As many links as the kernel follows.
const MAX_LINKS: usize = 40;
/// What a shell reports for a command that a closed pipe ended.
const CLOSED_PIPE: u8 = 141;

/// Runs the dialect's command that the program's name or first argument says, or else `own`.
pub fn run(own: Main) -> u8 {
    dialect::register(dialects::ALL);
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let dialect_command = |at: usize| {
        let (dialect, command) = command(Path::new(arguments.get(at)?).file_name()?)?;
        Some((Some(dialect), command.name, command.main, &arguments[at + 1..]))
    };
    let (dialect, name, main, arguments) =
        dialect_command(0).or_else(|| dialect_command(1)).unwrap_or((None, "gridmill", own, &arguments));

    let mut out = Printable(BufWriter::with_capacity(64 << 10, io::stdout()));
    let result = main(arguments, &mut out);
    let flushed = out.flush();
    result.and_then(|status| Ok(flushed.map(|()| status)?)).unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return CLOSED_PIPE;
        }
        let advice = match error.downcast_ref() {
            Some(client::Error::Refused(refusal)) => reasons::advice(dialect.unwrap_or_else(shell_dialect), refusal),
            _ => String::new(),
        };
        complain_in_lines(format_args!("{name}: {error:#}{advice}"));
        1
    })
}

fn command(name: &OsStr) -> Option<(&'static dyn Dialect, &'static Command)> {
    let find = |dialect: &'static dyn Dialect| Some((dialect, dialect.commands().iter().find(|it| name == it.name)?));
    let mut namesakes = dialects::ALL.iter().filter_map(|dialect| find(*dialect));
    let first = namesakes.next()?;
    // Following links costs system calls, so it is done only where it decides.
    if namesakes.next().is_none() {
        return Some(first);
    }
    Some(find(shell_dialect()).unwrap_or(first))
}

/// The dialect through whose directory of links this program was run, or else the default one.
pub fn shell_dialect() -> &'static dyn Dialect {
    // A site may link to the cell's links, or to their directory.
    let mut link = command_path().to_owned();
    for _ in 0..MAX_LINKS {
        let Some(parent) = link.parent() else { break };
        let directory = Path::new(".").join(parent);
        if let Some(dialect) = owner_of(&directory).or_else(|| owner_of(&directory.canonicalize().ok()?)) {
            return dialect;
        }
        let Ok(target) = link.read_link() else { break };
        link = parent.join(target);
    }
    dialect::first()
}

fn owner_of(directory: &Path) -> Option<&'static dyn Dialect> {
    let name = directory.file_name()?;
    dialects::ALL.iter().copied().find(|dialect| name == dialect.directory())
}
