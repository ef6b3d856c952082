//! Which command the binary has been run as. Two dialects have a `qsub`, and the directory of the link decides.

use std::ffi::OsStr;
use std::path::Path;

use client::command::Main;
use wire::cell::{TORQUE_DIRECTORY, command_path};

/// As many links as the kernel follows.
const MAX_LINKS: usize = 40;

pub fn command(name: &OsStr) -> Option<(&'static str, Main)> {
    let find = |commands: &[(&'static str, Main)]| commands.iter().copied().find(|(known, _)| name == *known);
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
