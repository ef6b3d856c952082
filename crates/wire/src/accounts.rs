//! Users and groups, as this host's name service knows them. An id that has no name is an error of the kind `NotFound`.

use std::ffi::{CStr, CString};
use std::io;
use std::mem::MaybeUninit;

use model::Name;
use model::job::Owner;
use nix::libc;
use nix::unistd::{Gid, Uid, User, getgrouplist};

/// For one group's entry, which lists its members. It holds millions.
const MAX_GROUP_BYTES: usize = 256 << 20;

/// The names of a process's ids.
pub fn look_up(uid: u32, gid: u32) -> io::Result<Owner> {
    owner(user(uid)?, gid)
}

/// The account as it is now, for someone who had this uid and gid earlier. If they have left that group, they are in
/// their primary one.
pub fn look_up_again(uid: u32, gid: u32) -> io::Result<Owner> {
    let user = user(uid)?;
    let gid = if is_member(&user, gid)? { gid } else { user.gid.as_raw() };
    owner(user, gid)
}

pub fn user(uid: u32) -> io::Result<User> {
    User::from_uid(Uid::from_raw(uid))?.ok_or_else(|| nameless("uid", uid, "passwd"))
}

pub fn user_id(name: &str) -> io::Result<Option<u32>> {
    Ok(User::from_name(name)?.map(|user| user.uid.as_raw()))
}

pub fn is_member(user: &User, gid: u32) -> io::Result<bool> {
    let gid = Gid::from_raw(gid);
    Ok(user.gid == gid || getgrouplist(&CString::new(user.name.as_str())?, user.gid)?.contains(&gid))
}

fn owner(user: User, gid: u32) -> io::Result<Owner> {
    let group = group_name(gid)?.ok_or_else(|| nameless("gid", gid, "group"))?;
    Ok(Owner { user: user.name.into(), uid: user.uid.as_raw(), group, gid })
}

fn nameless(kind: &str, id: u32, database: &str) -> io::Error {
    let why = format!("{kind} {id} has no name on this host; \"getent {database} {id}\" must find one");
    io::Error::new(io::ErrorKind::NotFound, why)
}

pub fn group_name(gid: u32) -> io::Result<Option<Name>> {
    Ok(find_group(GroupKey::Id(gid))?.map(|(name, _)| name))
}

pub fn group_id(name: &str) -> io::Result<Option<u32>> {
    Ok(find_group(GroupKey::Name(&CString::new(name)?))?.map(|(_, gid)| gid))
}

enum GroupKey<'a> {
    Id(u32),
    Name(&'a CStr),
}

/// `nix` gives up at an entry of 1 MiB, and in `/etc/group` also at every entry after such a one.
#[allow(unsafe_code)]
fn find_group(key: GroupKey) -> io::Result<Option<(Name, u32)>> {
    let mut size = 16 << 10;
    loop {
        let mut buffer = Vec::<libc::c_char>::with_capacity(size);
        let mut entry = MaybeUninit::<libc::group>::uninit();
        let mut found = std::ptr::null_mut();
        // SAFETY: the name is a C string, the buffer has room for `size` bytes, and the others point to locals.
        let error = unsafe {
            match key {
                GroupKey::Id(gid) => libc::getgrgid_r(gid, entry.as_mut_ptr(), buffer.as_mut_ptr(), size, &mut found),
                GroupKey::Name(name) => {
                    libc::getgrnam_r(name.as_ptr(), entry.as_mut_ptr(), buffer.as_mut_ptr(), size, &mut found)
                }
            }
        };
        match error {
            0 if found.is_null() => return Ok(None),
            0 => {
                // SAFETY: `found` points to `entry`, which is filled in. Its name is a C string in `buffer`.
                let (name, gid) = unsafe { (CStr::from_ptr((*found).gr_name), (*found).gr_gid) };
                return Ok(Some((name.to_string_lossy().into(), gid)));
            }
            libc::ERANGE if size < MAX_GROUP_BYTES => size *= 4,
            _ => return Err(io::Error::from_raw_os_error(error)),
        }
    }
}
