//! A step's own temporary directory. It is always one that did not exist before.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use nix::unistd::{Uid, setfsgid, setfsuid};
use serde::{Deserialize, Serialize};
use wire::manifest::{at, random_id};

use crate::user::Account;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tmpdir {
    pub path: PathBuf,
    /// Tells it from another directory that has come to have its name.
    inode: u64,
}

impl Tmpdir {
    /// `parent/name` if that is free, else a name that nobody can guess.
    pub(crate) fn create(parent: &Path, name: &str, owner: &Account) -> io::Result<Self> {
        let mut path = parent.join(name);
        let mut made = make(&path, owner);
        if made.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists) {
            path = parent.join(format!("{name}.{}", random_id()?));
            made = make(&path, owner);
        }
        let inode = made.and_then(|()| fs::symlink_metadata(&path)).map_err(|error| at(&path, error))?.ino();
        Ok(Self { path, inode })
    }

    /// Follows no link: `remove_dir_all` walks by descriptor.
    ///
    /// It is gone at once, but its block is freed only when the result is dropped, which may wait for the disk.
    pub fn remove(&self) -> Option<File> {
        let flags = libc::O_PATH | libc::O_NOFOLLOW | libc::O_DIRECTORY;
        let found = File::options().read(true).custom_flags(flags).open(&self.path).ok()?;
        found.metadata().ok().filter(|found| found.ino() == self.inode)?;
        if fs::remove_dir(&self.path).is_err() && fs::remove_dir_all(&self.path).is_err() && !Uid::effective().is_root()
        {
            open_up(&self.path);
            let _ = fs::remove_dir_all(&self.path);
        }
        Some(found)
    }
}

/// Made as its owner where they may, since in such a parent others could swap it before a `chown`.
fn make(path: &Path, owner: &Account) -> io::Result<()> {
    let create = || DirBuilder::new().mode(0o700).create(path);
    let (gid, uid) = (setfsgid(owner.gid), setfsuid(owner.uid));
    let as_owner = create();
    setfsuid(uid);
    setfsgid(gid);
    match as_owner {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            create().and_then(|()| lchown(path, Some(owner.uid.as_raw()), Some(owner.gid.as_raw())))
        }
        made => made,
    }
}

/// An ordinary user cannot empty their own directory while it is read-only.
fn open_up(top: &Path) {
    let mut left = vec![top.to_owned()];
    while let Some(directory) = left.pop() {
        let _ = fs::set_permissions(&directory, fs::Permissions::from_mode(0o700));
        let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
        left.extend(
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
        );
    }
}
