//! Temporary directories that do not depend on the umask, and do not outlive the command, however it ends.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::low_level::{emulate_default_handler, pipe};

/// Waits until the command's end closes its input, runs the command in its other arguments, and removes `$0`.
const CLEANER: &str = r#"trap '' HUP INT QUIT TERM; read -r _; "$@"; rm -rf -- "$0""#;

/// The directories that a signal must not leave behind. Nothing until signals are watched.
static OPEN: Mutex<Option<Vec<PathBuf>>> = Mutex::new(None);

/// A temporary directory. It is removed when it is dropped, or by a process of its own if the command is killed.
pub struct Scratch {
    path: PathBuf,
    cleaner: Child,
    is_kept: bool,
}

impl Scratch {
    /// For its owner alone. A signal that ends the command removes it first.
    pub fn private_in(parent: &Path, prefix: &str) -> io::Result<Self> {
        let mut open = open_directories();
        if open.is_none() {
            watch_signals()?;
        }
        let open = open.get_or_insert_default();
        let scratch = Self::new(parent, prefix, 0o700, &[])?;
        open.push(scratch.path.clone());
        Ok(scratch)
    }

    /// For a command that handles signals itself. If it is killed, the command line `clean_up` runs before the removal.
    pub fn new(parent: &Path, prefix: &str, mode: u32, clean_up: &[&OsStr]) -> io::Result<Self> {
        let directory = tempfile::Builder::new()
            .prefix(prefix)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(std::path::absolute(parent)?)?;
        fs::set_permissions(&directory, Permissions::from_mode(mode))?;
        let cleaner = Command::new("/bin/sh")
            .args(["-c", CLEANER])
            .arg(directory.path())
            .args(clean_up)
            .current_dir(directory.path())
            .env("PATH", "/usr/bin:/bin")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { path: directory.keep(), cleaner, is_kept: false })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Leaves it for the user.
    pub fn keep(mut self) {
        self.is_kept = true;
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if !self.is_kept {
            let _ = fs::remove_dir_all(&self.path);
        }
        if let Some(open) = open_directories().as_mut() {
            open.retain(|path| *path != self.path);
        }
        let _ = self.cleaner.kill();
        let _ = self.cleaner.wait();
    }
}

fn open_directories() -> MutexGuard<'static, Option<Vec<PathBuf>>> {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The signals that ask a command to end, but for those that it was told to ignore, as by `nohup`.
pub fn ending_signals() -> Vec<i32> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap_or_default();
    let ignored = u64::from_str_radix(mask.trim(), 16).unwrap_or(0);
    let mut signals = vec![SIGHUP, SIGINT, SIGQUIT, SIGTERM];
    signals.retain(|signal| ignored & (1 << (signal - 1)) == 0);
    signals
}

/// A handler may not remove files, so it wakes a thread.
fn watch_signals() -> io::Result<()> {
    for signal in ending_signals() {
        let (mut alarm, handler) = UnixStream::pair()?;
        std::thread::Builder::new().name("signal".into()).spawn(move || {
            if alarm.read_exact(&mut [0]).is_err() {
                return;
            }
            let open = open_directories();
            for path in open.iter().flatten() {
                let _ = fs::remove_dir_all(path);
            }
            let _ = emulate_default_handler(signal);
        })?;
        pipe::register(signal, handler)?;
    }
    Ok(())
}
