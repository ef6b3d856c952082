//! The objects that are made to stand for Maui's settings.

use model::Name;
use model::config::{Config, Userset};

/// What begins the name of each object that is made for Maui's policies.
pub(super) const PREFIX: &str = "maui_";

/// The userset of those who have this as their primary group.
pub(super) fn group_set<'a>(config: &'a mut Config, group: &str) -> &'a mut Userset {
    let name = Name::from(format!("{PREFIX}group_{group}"));
    let entries = vec![format!("@{group}").into()];
    config.usersets.entry(name.clone()).or_insert(Userset { name, entries, ..Userset::default() })
}
