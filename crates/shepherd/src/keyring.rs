//! Session keyrings. A process inherits one, and with it the use of every key in it, whichever user it becomes.
//!
//! A shepherd takes a new one for each step, which the job and its owner's hooks inherit. A hook that runs as anyone
//! else takes another. They are made by root, since a user's quota of 200 keys would not last for 200 jobs.

use nix::errno::Errno;
use nix::unistd::Uid;

use crate::sys;

/// Leaves the session keyring that this process has. Call it before giving up root.
pub fn renew() -> nix::Result<()> {
    match sys::join_new_session_keyring() {
        // The kernel has no keyrings, or a container forbids the call to this process and so to the job.
        Err(Errno::ENOSYS | Errno::EPERM | Errno::EACCES) => Ok(()),
        // An ordinary user's execd runs that user's jobs only, so there is nobody to keep out.
        Err(_) if !Uid::current().is_root() => Ok(()),
        result => result,
    }
}

/// Gives a process that has become a user the use of that user's own keys, as a login does.
pub fn add_own_keys() {
    let _ = sys::link_user_keyring();
}
