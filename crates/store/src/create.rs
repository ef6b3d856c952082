//! The store of a new cell.

use model::Timestamp;
use model::change::{Change, ConfigChange, ObjectChange};
use model::config::Config;

use crate::connection::{READ_TIMEOUT, Store};
use crate::database::Timeout;
use crate::error::{Error, Result};
use crate::location::Location;
use crate::{schema, variables, write};

impl Store {
    /// Makes the tables of a new cell.
    pub fn create(location: &Location, cell: &str, config: &Config, now: Timestamp) -> Result<()> {
        let store = Self::new(location.create(Timeout::For(READ_TIMEOUT))?);
        let objects =
            config.objects().map(|object| ObjectChange { key: object.key(), before: None, after: Some(object) });
        let change = ConfigChange {
            version: 0,
            time: now,
            by: "gridmill init".into(),
            objects: objects.collect(),
            enrolled: Vec::new(),
        };
        store.transaction(|| {
            if !store.is_empty()? {
                return Err(Error::Occupied(store.leader_record()?.cell));
            }
            schema::create(&*store.database, cell)?;
            store.set_singleton(variables::USUAL_TIME, &Some(variables::TIME_IN_NEW_CELL))?;
            store.database.apply(&write::WriterCache::default().edits([&Change::Config(change.into())])?)
        })
    }
}
