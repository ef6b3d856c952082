//! Applying edits to a configuration: all of them, or none.

use std::collections::BTreeMap;

use super::{Config, ConfigError, Edit, check};
use crate::change::ObjectChange;

/// A valid configuration, and how it differs from the one before.
#[derive(Debug)]
pub struct Edited {
    pub config: Config,
    pub changes: Vec<ObjectChange>,
    /// Settings that were accepted and have no effect.
    pub warnings: Vec<String>,
}

impl Config {
    /// The configuration after all the edits, if it is valid as a whole.
    pub fn edited(&self, edits: Vec<Edit>) -> Result<Edited, ConfigError> {
        let mut config = self.clone();
        let mut touched = BTreeMap::new();
        for edit in edits {
            let key = edit.key();
            let refuse = |problem: &str| Err(ConfigError::new(key.clone(), None, problem));
            match (edit, config.has(key.kind, &key.name)) {
                (Edit::Add(_), true) => return refuse("it already exists"),
                (Edit::Replace(_) | Edit::Remove(_), false) => return refuse("it does not exist"),
                (Edit::Add(object) | Edit::Replace(object) | Edit::Put(object), _) => config.put(object),
                (Edit::Remove(_), true) if config.remove(&key) => {}
                (Edit::Remove(_), true) => return refuse("a cluster cannot be without it"),
            }
            touched.entry(key).or_insert_with_key(|key| self.get(key));
        }
        let warnings = check::validate(&mut config, self, &touched.keys().cloned().collect::<Vec<_>>())?;
        config.unbind_lost_roles();
        let changes = touched
            .into_iter()
            .map(|(key, before)| ObjectChange { after: config.get(&key), key, before })
            .filter(|change| change.before != change.after)
            .collect();
        Ok(Edited { config, changes, warnings })
    }
}
