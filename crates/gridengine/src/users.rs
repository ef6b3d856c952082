//! Users and groups, as this host's name service knows them.

use anyhow::Result;
use model::Name;
use model::job::Owner;
use nix::unistd::{Gid, Group, User, getegid, geteuid};

/// The caller, for choosing their jobs. A name service that fails is an error, lest they seem to have none.
pub fn own_name() -> Result<Name> {
    let uid = geteuid();
    Ok(User::from_uid(uid)?.map_or_else(|| uid.to_string(), |user| user.name).into())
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
    Some(Group::from_gid(Gid::from_raw(gid)).ok()??.name.into())
}

pub fn primary_group(user: &str) -> Option<Name> {
    group_name(User::from_name(user).ok()??.gid.as_raw())
}
