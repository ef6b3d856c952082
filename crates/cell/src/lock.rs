//! The lock files that keep a second daemon of a kind from starting.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::files::at;

/// Makes this process the only one of its kind, for as long as it keeps the file. The file holds its pid.
pub fn lock(path: &Path, daemon: &str) -> io::Result<File> {
    // Anyone who can open a file can lock it, and so keep the daemon from starting.
    let mut file = File::options()
        .create(true)
        .truncate(false)
        .write(true)
        .mode(0o600)
        .open(path)
        .map_err(|error| at(path, error))?;
    file.try_lock().map_err(|error| match error {
        fs::TryLockError::WouldBlock => io::Error::new(
            io::ErrorKind::ResourceBusy,
            format!("another {daemon} is running: it holds {}", path.display()),
        ),
        fs::TryLockError::Error(error) => at(path, error),
    })?;
    // A full disk must not keep a daemon down.
    let _ = file.set_len(0).and_then(|()| writeln!(file, "{}", std::process::id()));
    Ok(file)
}

/// The pid of the process that holds a lock.
pub fn lock_holder(path: &Path) -> Option<i32> {
    File::open(path).ok()?.try_lock_shared().err()?;
    fs::read_to_string(path).ok()?.trim().parse().ok()
}
