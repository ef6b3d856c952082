//! The one row of the table `leader_record`, which says whose store this is and who may write it.

use crate::connection::Store;
use crate::error::{Error, Result};
use crate::format::FORMAT;
use crate::schema::LEADER_COLUMNS;

/// The holder of a leader record that nobody may take, because the cell is being moved, or has been.
pub(crate) const CLOSED: &str = "closed";

/// Which master leads, and which cell and format the store has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeaderRecord {
    pub epoch: u64,
    pub heartbeat: u64,
    /// Empty if the last leader has resigned.
    pub holder: String,
    pub cell: String,
    pub format: u32,
}

impl LeaderRecord {
    pub fn is_closed(&self) -> bool {
        self.holder == CLOSED
    }
}

impl Store {
    /// A store that is newer than this program is refused.
    pub fn leader_record(&self) -> Result<LeaderRecord> {
        let records = self.rows(&format!("SELECT {LEADER_COLUMNS} FROM seat"), &[], |row| {
            let holder = row.text(2)?.into();
            let cell = row.text(3)?.into();
            Ok(LeaderRecord {
                epoch: row.number(0)?,
                heartbeat: row.number(1)?,
                holder,
                cell,
                format: row.number(4)? as u32,
            })
        });
        match records.map(|mut records| records.pop()) {
            Ok(Some(LeaderRecord { format: found, .. })) if found > FORMAT => Err(Error::Format { found }),
            Ok(leader_record) => leader_record.ok_or(Error::Empty),
            Err(error @ Error::Unreachable(_)) => Err(error),
            Err(_) if self.is_empty().unwrap_or(false) => Err(Error::Empty),
            Err(_) if self.has_columns("1") && !self.has_columns(LEADER_COLUMNS) => Err(Error::Foreign("seat".into())),
            Err(error) => Err(error),
        }
    }

    fn has_columns(&self, columns: &str) -> bool {
        self.rows(&format!("SELECT {columns} FROM seat LIMIT 0"), &[], |_| Ok(())).is_ok()
    }

    pub(crate) fn is_empty(&self) -> Result<bool> {
        Ok(self.rows(self.database.sql().find_leader_table, &[], |_| Ok(()))?.is_empty())
    }
}
