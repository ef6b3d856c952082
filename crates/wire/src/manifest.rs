//! What every daemon of a cell must know before it can ask the master: the cell's id and where the master is.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::IpAddr;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use model::Name;
use model::api::MasterAddress;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use serde::{Deserialize, Serialize};

use crate::Cell;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// Random. It keeps this cell's cgroups apart from those of others on the same machine.
    pub id: Name,
    /// The first master's name as a host of the cluster.
    pub master: Name,
    /// The name or address at which other hosts reach it.
    pub address: String,
    pub listen: IpAddr,
    /// 0 until the master has first picked one.
    pub port: u16,
    /// Whether the store is one on which masters can stand by.
    #[serde(default)]
    pub failover: bool,
    /// The masters besides the first. Any of them may be the one that leads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub standbys: Vec<MasterAddress>,
}

impl Manifest {
    /// The address and port of every master that has one yet.
    pub fn endpoints(&self) -> std::collections::BTreeSet<(String, u16)> {
        let standbys = self.standbys.iter().map(|master| (master.address.clone(), master.port));
        standbys.chain([(self.address.clone(), self.port)]).filter(|&(_, port)| port != 0).collect()
    }

    pub fn read(cell: &Cell) -> io::Result<Self> {
        let path = cell.manifest();
        let text = fs::read(&path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => io::Error::other(format!(
                "there is no cell in {}; make one with \"gridmill init\"",
                cell.root().display()
            )),
            _ => at(&path, error),
        })?;
        serde_json::from_slice(&text).map_err(|error| at(&path, error.into()))
    }

    pub fn write(&self, cell: &Cell) -> io::Result<()> {
        replace(&cell.manifest(), &serde_json::to_vec_pretty(self)?, 0o644)
    }
}

/// Says which file an error is about.
pub fn at(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// Writes a file so that a reader, or a crash, finds either the old one or the new one.
pub fn replace(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    let draft = path.with_extension(format!("new.{}", std::process::id()));
    let write = || {
        // Made narrow, since whoever opens it now could read a secret later.
        let mut file = File::options().write(true).create(true).truncate(true).mode(mode).open(&draft)?;
        file.set_permissions(fs::Permissions::from_mode(mode))?;
        file.write_all(contents)?;
        file.sync_all()?;
        fs::rename(&draft, path)
    };
    without_interruption(write).map_err(|error| {
        let _ = fs::remove_file(&draft);
        at(path, error)
    })
}

/// Puts off the signals that would end a command between making a draft and renaming it.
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
    let draft = path.with_extension(std::process::id().to_string());
    without_interruption(|| {
        std::os::unix::fs::symlink(target, &draft)?;
        fs::rename(&draft, path).inspect_err(|_| drop(fs::remove_file(&draft)))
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

/// Sixteen random hexadecimal digits.
pub fn random_id() -> io::Result<Name> {
    Ok(format!("{:016x}", random_number()?).into())
}

pub fn random_number() -> io::Result<u64> {
    let bytes = ring::rand::generate::<[u8; 8]>(&ring::rand::SystemRandom::new())
        .map_err(|_| io::Error::other("no random numbers"))?;
    Ok(u64::from_le_bytes(bytes.expose()))
}
