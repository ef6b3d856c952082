//! The accounts that jobs run under, as this host's user database has them.

use std::ffi::CString;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use model::job::Owner;
use nix::unistd::{Gid, Uid, User, getgrouplist};

/// Spares a burst of short tasks a look-up each.
const REMEMBERED_FOR: Duration = Duration::from_secs(2);

/// A user of this host.
#[derive(Clone, Debug)]
pub struct Account {
    pub name: String,
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
    pub home: PathBuf,
    pub shell: PathBuf,
}

impl Account {
    pub fn named(name: &str) -> Result<Self, String> {
        let user = User::from_name(name).map_err(|error| format!("cannot look up user {name}: {error}"))?;
        let user = user.ok_or_else(|| format!("this host does not know user {name}"))?;
        let own = Uid::effective();
        if !own.is_root() && own != user.uid {
            return Err(format!("the execd runs as uid {own}, not as root, so it cannot run anything as {name}"));
        }
        let groups = CString::new(name).ok().and_then(|name| getgrouplist(&name, user.gid).ok());
        let groups = groups.ok_or_else(|| format!("cannot look up the groups of {name}"))?;
        Ok(Self { name: user.name, uid: user.uid, gid: user.gid, groups, home: user.dir, shell: user.shell })
    }

    /// With another of its groups as the primary one.
    pub fn in_group(self: Rc<Self>, group: Option<&str>) -> Result<Rc<Self>, String> {
        let Some(name) = group else { return Ok(self) };
        let gid = wire::accounts::group_id(name).map_err(|error| format!("cannot look up group {name}: {error}"))?;
        match gid.map(Gid::from_raw) {
            Some(gid) if self.groups.contains(&gid) => Ok(Rc::new(Self { gid, ..Self::clone(&self) })),
            _ => Err(format!("{} is not in the group {name} on this host", self.name)),
        }
    }

    fn of(owner: &Owner) -> Result<Self, String> {
        let mut account = Self::named(&owner.user)?;
        // The name may have passed to someone else since the job was submitted.
        if account.uid.as_raw() != owner.uid {
            return Err(format!(
                "{} is uid {} on this host, but the job belongs to uid {}",
                owner.user, account.uid, owner.uid
            ));
        }
        // The group that was current at submission, if the user has it here too.
        if account.groups.contains(&Gid::from_raw(owner.gid)) {
            account.gid = Gid::from_raw(owner.gid);
        }
        Ok(account)
    }
}

/// Looks owners up, and remembers the last for a moment.
#[derive(Default)]
pub struct Users(Option<(Owner, Instant, Rc<Account>)>);

impl Users {
    pub fn account(&mut self, owner: &Owner) -> Result<Rc<Account>, String> {
        if let Some((_, _, account)) =
            self.0.as_ref().filter(|(known, since, _)| known == owner && since.elapsed() < REMEMBERED_FOR)
        {
            return Ok(account.clone());
        }
        let account = Rc::new(Account::of(owner)?);
        self.0 = Some((owner.clone(), Instant::now(), account.clone()));
        Ok(account)
    }
}
