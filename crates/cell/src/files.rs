//! Writing files, links and directories so that neither a crash, a signal nor the umask leaves them wrong.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

/// Says which file an error is about.
pub fn at(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// Writes a file so that a reader, or a crash, finds either the old one or the new one.
pub fn replace(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    // Two threads of a master may replace one file at once.
    let temporary = path.with_extension(format!("new.{}", nix::unistd::gettid()));
    let write = || {
        // Made narrow, since whoever opens it now could read a secret later.
        let mut file = File::options().write(true).create(true).truncate(true).mode(mode).open(&temporary)?;
        file.set_permissions(fs::Permissions::from_mode(mode))?;
        file.write_all(contents)?;
        file.sync_all()?;
        fs::rename(&temporary, path)
    };
    without_interruption(write).map_err(|error| {
        let _ = fs::remove_file(&temporary);
        at(path, error)
    })
}

/// Puts off the signals that would end a command between making a temporary file and renaming it.
fn without_interruption(work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let ending = SigSet::from_iter([Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM]);
    let before = ending.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let result = work();
    before.thread_set_mask()?;
    result
}

/// Makes `path` a symbolic link to `target`, with no moment at which it is missing.
pub fn link(target: &Path, path: &Path) -> io::Result<()> {
    if path.read_link().is_ok_and(|old| old == target) {
        return Ok(());
    }
    let temporary = path.with_extension(std::process::id().to_string());
    without_interruption(|| {
        std::os::unix::fs::symlink(target, &temporary)?;
        fs::rename(&temporary, path).inspect_err(|_| drop(fs::remove_file(&temporary)))
    })
}

/// Makes a directory and those above it, with a mode that the umask does not narrow.
pub fn make_directory(path: &Path, mode: u32) -> io::Result<()> {
    if let Some(parent) = path.parent().filter(|parent| !parent.exists()) {
        make_directory(parent, 0o755)?;
    }
    match fs::DirBuilder::new().mode(mode).create(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made
            .and_then(|()| fs::set_permissions(path, fs::Permissions::from_mode(mode)))
            .map_err(|error| at(path, error)),
    }
}
