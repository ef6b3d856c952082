//! Entering a job's directory and opening its files. This runs in a child that has the owner's rights, so the shepherd
//! goes on taking orders however long it takes.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use model::accounting::Failure;
use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::streams::{NULL, Output};

/// Over NFS, a directory that was made just before the submission reaches other hosts some seconds late.
const MISSING_PATH_WAIT: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);

/// What becomes of a process whose directory or files are not there.
#[derive(Clone, Copy)]
pub enum IfMissing<'a> {
    /// They are waited for, and then it fails.
    Wait,
    /// It must run whatever the job has done to them: in this directory instead, and with its output discarded.
    RunIn(&'a Path),
}

/// Opens the paths of one process. They share one wait.
pub struct Opener<'a> {
    if_missing: IfMissing<'a>,
    deadline: Instant,
}

/// A path may be longer than a pipe takes at once, so a message about one is cut.
pub fn problem(what: &str, path: &Path, error: impl Into<io::Error>) -> String {
    format!("{what} \"{:.1024}\": {}", path.to_string_lossy(), error.into())
}

impl<'a> Opener<'a> {
    pub fn new(if_missing: IfMissing<'a>) -> Self {
        Self { if_missing, deadline: Instant::now() + MISSING_PATH_WAIT }
    }

    /// Returns the directory that the process is now in.
    pub fn enter(&self, directory: &'a Path) -> Result<&'a Path, Failure> {
        let mut entered = self.retry(directory, || std::env::set_current_dir(directory)).map(|()| directory);
        if let IfMissing::RunIn(substitute) = self.if_missing {
            for other in [substitute, Path::new("/")] {
                entered = entered.or_else(|_| std::env::set_current_dir(other).map(|()| other));
            }
        }
        entered.map_err(|error| Failure::Directory(problem("cannot change to directory", directory, error)))
    }

    pub fn input(&self, path: &Path) -> Result<File, Failure> {
        self.retry(path, || File::open(path))
            .map_err(|error| Failure::File(problem("cannot open input file", path, error)))
    }

    /// Returns the path that was opened, too.
    pub fn output(&self, output: &Output) -> Result<(PathBuf, File), Failure> {
        let mut path = output.path.clone();
        let mut opened = self.retry(&path, || self.open_for_writing(&path, output.replace));
        if opened.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::IsADirectory) {
            path.push(&output.default_name);
            // A path that ends in a slash gives that error whether or not the directory is there.
            opened = self.retry(&path, || self.open_for_writing(&path, output.replace));
        }
        if opened.is_err() && matches!(self.if_missing, IfMissing::RunIn(_)) {
            path = NULL.into();
            opened = self.open_for_writing(&path, false);
        }
        match opened {
            Ok(file) => Ok((path, file)),
            Err(error) => Err(Failure::File(problem("cannot open output file", &path, error))),
        }
    }

    fn open_for_writing(&self, path: &Path, replace: bool) -> io::Result<File> {
        let mut flags = if replace { OFlag::O_TRUNC } else { OFlag::empty() };
        // A named pipe in the place of the output would keep the process waiting for a reader.
        if matches!(self.if_missing, IfMissing::RunIn(_)) {
            flags |= OFlag::O_NONBLOCK;
        }
        let file = File::options().append(true).create(true).custom_flags(flags.bits()).open(path)?;
        if flags.contains(OFlag::O_NONBLOCK) {
            fcntl(&file, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
        }
        Ok(file)
    }

    fn retry<T>(&self, path: &Path, attempt: impl Fn() -> io::Result<T>) -> io::Result<T> {
        loop {
            let result = attempt();
            let is_missing = result.as_ref().is_err_and(|error| {
                matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle)
            });
            if !is_missing || !matches!(self.if_missing, IfMissing::Wait) || Instant::now() >= self.deadline {
                return result;
            }
            std::thread::sleep(RETRY_INTERVAL);
            // NFS remembers that a name is missing until it sees the parent change, and looks when that is opened.
            for parent in path.ancestors().skip(1) {
                if parent.read_dir().is_ok() {
                    break;
                }
            }
        }
    }
}
