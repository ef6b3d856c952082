//! `user@host` and `group@host`, where a name from a directory holds an `@` itself: `alice@ad.example.org@login1`.

use nix::unistd::User;

/// What stands before the last `@`.
pub fn without_host(entry: &str) -> &str {
    entry.rsplit_once('@').map_or(entry, |(name, _)| name)
}

/// Only the name service can tell `alice@ad.example.org` from `alice` on that host.
pub fn user_of(entry: &str) -> &str {
    let is_whole_name = entry.contains('@') && matches!(User::from_name(entry), Ok(Some(_)));
    if is_whole_name { entry } else { without_host(entry) }
}

pub fn group_of(entry: &str) -> &str {
    let is_whole_name = entry.contains('@') && matches!(wire::accounts::group_id(entry), Ok(Some(_)));
    if is_whole_name { entry } else { without_host(entry) }
}
