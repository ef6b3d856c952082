//! What the cluster does about users by itself: it adds and removes their objects, and binds their roles to uids.

use std::sync::Arc;

use model::api::Refusal;
use model::change::Change;
use model::config::{Edit, EnforceUser, Kind, Object, ObjectKey, User};
use model::{Name, Span};

use crate::cluster::Cluster;
use crate::state::timers::Timer;

/// How often users who were added automatically are looked at for removal.
const EXPIRY_INTERVAL: Span = Span::from_seconds(600);

impl Cluster {
    /// Makes this uid the only one that has the roles of this name, unless they are bound already.
    pub(crate) fn bind_roles(&mut self, user: &Name, uid: u32) {
        if self.config.has_unbound_role(user) {
            Arc::make_mut(&mut self.config).bind_roles(user, uid);
            self.batch.store(Change::RoleUids(self.config.role_uids.clone()));
        }
    }

    pub(crate) fn add_user_automatically(&mut self, name: &Name) -> Result<(), Refusal> {
        let global = &self.config.global;
        if global.enforce_user != EnforceUser::Auto || self.config.users.contains_key(name) {
            return Ok(());
        }
        let lifetime = global.auto_user_delete_time.value;
        let user = User {
            name: name.clone(),
            oticket: global.auto_user_oticket,
            fshare: global.auto_user_fshare,
            delete_time: if lifetime > Span::ZERO { (self.now + lifetime).seconds().unsigned_abs() } else { 0 },
            default_project: global.auto_user_default_project.clone(),
        };
        self.edit_config(vec![Edit::Add(Object::User(user))], "the user's first job".into())?;
        Ok(())
    }

    pub(crate) fn plan_user_expiry(&mut self) {
        self.timers.set(Timer::ExpireUsers, self.now + EXPIRY_INTERVAL);
    }

    pub(crate) fn expire_users(&mut self) {
        self.plan_user_expiry();
        let now = self.now.seconds().unsigned_abs();
        let is_due = |user: &&User| (1..=now).contains(&user.delete_time) && self.jobs.count_of(&user.name) == 0;
        let due: Vec<Name> = self.config.users.values().filter(is_due).map(|user| user.name.clone()).collect();
        for name in due {
            // One that the share tree names is refused, and stays.
            let _ =
                self.edit_config(vec![Edit::Remove(ObjectKey::new(Kind::User, name))], "auto_user_delete_time".into());
        }
    }
}
