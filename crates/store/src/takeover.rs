//! Writing in place of a master, in one transaction of any length.
//!
//! The transaction begins by raising the epoch, so no leader can commit while it lasts. If it is committed, a master
//! takes the vacant leader record and loads the new state. If it is not, even after `kill -9`, nothing has happened.

use model::change::Change;

use crate::connection::Store;
use crate::copy::COPY_TIMEOUT;
use crate::error::{Error, Result};
use crate::leader_record::CLOSED;
use crate::location::Location;
use crate::write::WriterCache;

/// Dropping it closes its connection, and so rolls it back.
pub struct Takeover {
    store: Store,
    cache: WriterCache,
}

impl Takeover {
    pub fn begin(location: &Location) -> Result<Self> {
        let store = Store::new(location.open(COPY_TIMEOUT)?);
        store.require_format()?;
        store.database.script(store.database.sql().begin_writing)?;
        let depose = "UPDATE seat SET epoch = epoch + 1, holder = $1 WHERE holder <> $2";
        if store.database.execute(depose, &["".into(), CLOSED.into()])? == 0 {
            return Err(Error::Location("it is being moved or restored".into()));
        }
        let cache = WriterCache::of(&store)?;
        Ok(Self { store, cache })
    }

    /// It sees what has been written.
    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn write(&mut self, changes: &[Change]) -> Result<()> {
        self.store.database.apply(&self.cache.edits(changes)?)
    }

    pub fn commit(self) -> Result<()> {
        self.store.database.script("COMMIT")?;
        // SQLite's log has grown as large as the transaction, and would stay so. Failing to cut it loses nothing.
        let _ = self.store.database.flush();
        Ok(())
    }
}
