//! A step's own temporary directory. It is always one that did not exist before.

use std::ffi::{CStr, CString};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use nix::dir::Dir;
use nix::fcntl::{OFlag, openat, renameat};
use nix::sys::stat::{FchmodatFlags, Mode, fchmod, fchmodat};
use nix::unistd::{Uid, UnlinkatFlags, fchown, setfsgid, setfsuid, unlinkat};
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

    /// Follows no link: it walks by descriptor.
    ///
    /// It is gone at once, but its block is freed only when the result is dropped, which may wait for the disk.
    pub fn remove(&self) -> Option<File> {
        let flags = libc::O_PATH | libc::O_NOFOLLOW | libc::O_DIRECTORY;
        let found = File::options().read(true).custom_flags(flags).open(&self.path).ok()?;
        found.metadata().ok().filter(|found| found.ino() == self.inode)?;
        if fs::remove_dir(&self.path).is_err() {
            // Even "." cannot be named in a directory that may not be searched.
            if !Uid::effective().is_root() {
                let _ = fs::set_permissions(&self.path, fs::Permissions::from_mode(0o700));
            }
            // On a full disk, a move may succeed only once a pass has made room.
            (0..3).any(|_| empty(&found).and_then(|()| fs::remove_dir(&self.path)).is_ok());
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

/// Takes a tree apart from the top: what lies in a subdirectory is removed, or else moved up beside it. So no depth
/// that a job can make costs stack or descriptors, as it would in `remove_dir_all`.
fn empty(top: &File) -> io::Result<()> {
    let top = open_directory(top.as_fd(), c".")?;
    // What is lifted out of a directory that the job's owner could not enter must not come within their reach.
    let _ = fchown(&top, Some(Uid::effective()), None).and_then(|()| fchmod(&top, Mode::S_IRWXU));
    let (prefix, mut moved) = (random_id()?, 0u64);
    let mut left = remove_simple_entries(top.as_fd())?;
    while let Some(name) = left.pop() {
        let Ok(directory) = open_directory(top.as_fd(), &name) else { continue };
        for inner in remove_simple_entries(directory.as_fd())? {
            moved += 1;
            let lifted = CString::new(format!("{prefix}.{moved}"))?;
            open_up(directory.as_fd(), &inner);
            left.extend(renameat(&directory, &*inner, &top, &*lifted).is_ok().then_some(lifted));
        }
        let _ = unlinkat(&top, &*name, UnlinkatFlags::RemoveDir);
    }
    Ok(())
}

/// Returns the names of those that stay, which are the directories that hold something.
fn remove_simple_entries(directory: BorrowedFd) -> io::Result<Vec<CString>> {
    let stays = |name: &CString| {
        let kinds = [UnlinkatFlags::NoRemoveDir, UnlinkatFlags::RemoveDir];
        ![c".", c".."].contains(&&**name) && kinds.into_iter().all(|kind| unlinkat(directory, &**name, kind).is_err())
    };
    let entries = Dir::from_fd(directory.try_clone_to_owned()?)?.into_iter().map_while(Result::ok);
    Ok(entries.map(|entry| entry.file_name().to_owned()).filter(stays).collect())
}

fn open_directory(parent: BorrowedFd, name: &CStr) -> nix::Result<OwnedFd> {
    open_up(parent, name);
    openat(parent, name, OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty())
}

/// An ordinary user can neither empty nor move their own directory while it is read-only.
fn open_up(parent: BorrowedFd, name: &CStr) {
    if !Uid::effective().is_root() {
        let _ = fchmodat(parent, name, Mode::S_IRWXU, FchmodatFlags::FollowSymlink);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_of_any_depth_is_removed_on_a_small_stack() {
        let parent = tempfile::tempdir().unwrap();
        let path = parent.path().join("job");
        fs::create_dir(&path).unwrap();
        let mut directory = OwnedFd::from(File::open(&path).unwrap());
        for _ in 0..5000 {
            nix::sys::stat::mkdirat(&directory, "deeper", Mode::S_IRWXU).unwrap();
            nix::unistd::symlinkat(parent.path(), &directory, "link").unwrap();
            fchmod(&directory, Mode::S_IRUSR | Mode::S_IXUSR).unwrap();
            directory = open_directory(directory.as_fd(), c"deeper").unwrap();
        }
        fs::write(parent.path().join("kept"), "").unwrap();
        let tmpdir = Tmpdir { inode: fs::metadata(&path).unwrap().ino(), path };
        std::thread::Builder::new().stack_size(128 << 10).spawn(move || tmpdir.remove()).unwrap().join().unwrap();
        let left = fs::read_dir(parent.path()).unwrap().map(|entry| entry.unwrap().file_name());
        assert_eq!(Vec::from_iter(left), ["kept"]);
    }
}
