//! Users and groups, as this host's name service knows them.

use anyhow::Result;
use model::Name;
use model::job::Owner;
use nix::unistd::{User, getegid, geteuid};

/// The caller, for choosing their jobs. A name service that fails is an error, lest they seem to have none.
pub fn own_name() -> Result<Name> {
    Ok(wire::accounts::user(geteuid().as_raw())?.name.into())
}

/// The caller, as messages name them.
pub fn user_name() -> Name {
    own_name().unwrap_or_else(|_| geteuid().to_string().into())
}

/// The caller, as the master would see them.
pub fn caller() -> Owner {
    let gid = getegid().as_raw();
    let group = group_name(gid).unwrap_or_else(|| gid.to_string().into());
    Owner { user: user_name(), uid: geteuid().as_raw(), group, gid }
}

pub fn group_name(gid: u32) -> Option<Name> {
    wire::accounts::group_name(gid).ok()?
}

pub fn primary_group(user: &str) -> Option<Name> {
    group_name(User::from_name(user).ok()??.gid.as_raw())
}
