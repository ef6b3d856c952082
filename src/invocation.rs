//! Which command the binary has been run as. Two dialects have a `qsub`, and the directory of the link decides.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use frontend::command::{Main, complain_in_lines};
use frontend::text::Printable;
use wire::cell::{TORQUE_DIRECTORY, command_path};

/// As many links as the kernel follows.
const MAX_LINKS: usize = 40;
/// What a shell reports for a command that a closed pipe ended.
const CLOSED_PIPE: u8 = 141;

/// Runs the dialect's command that the program's name or first argument says, or else `own`.
pub fn run(own: Main) -> u8 {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let dialect_command = |at: usize| {
        let (name, main) = command(Path::new(arguments.get(at)?).file_name()?)?;
        Some((name, main, &arguments[at + 1..]))
    };
    let (name, main, arguments) =
        dialect_command(0).or_else(|| dialect_command(1)).unwrap_or(("gridmill", own, &arguments));

    let mut out = Printable(BufWriter::with_capacity(64 << 10, io::stdout()));
    let result = main(arguments, &mut out);
    let flushed = out.flush();
    result.and_then(|status| Ok(flushed.map(|()| status)?)).unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return CLOSED_PIPE;
        }
        complain_in_lines(format_args!("{name}: {error:#}"));
        1
    })
}

fn command(name: &OsStr) -> Option<(&'static str, Main)> {
    let find = |commands: &[frontend::command::Command]| {
        commands.iter().find(|it| name == it.name).map(|it| (it.name, it.main))
    };
    match (find(gridengine::COMMANDS), find(torque::COMMANDS)) {
        (Some(usual), Some(other)) => Some(if leads_through_torque(command_path()) { other } else { usual }),
        (one, other) => one.or(other),
    }
}

/// A site may link to the cell's links, or to their directory. A command that is run from the cell asks nothing.
fn leads_through_torque(command: &Path) -> bool {
    let verdict = |directory: &Path| {
        directory
            .file_name()
            .filter(|&name| name == TORQUE_DIRECTORY || name == wire::ARCH)
            .map(|name| name == TORQUE_DIRECTORY)
    };
    let chain =
        std::iter::successors(Some(command.to_owned()), |link| Some(link.parent()?.join(link.read_link().ok()?)));
    let mut directories = chain.take(MAX_LINKS).map_while(|link| Some(Path::new(".").join(link.parent()?)));
    let mut first = command.parent().into_iter().filter_map(verdict);
    first
        .next()
        .or_else(|| directories.find_map(|it| verdict(&it).or_else(|| verdict(&it.canonicalize().ok()?))))
        .unwrap_or(false)
}
