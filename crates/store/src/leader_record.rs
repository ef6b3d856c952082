//! The one row of the table `seat`, which says whose store this is and who may write it.

use crate::connection::Store;
use crate::error::{Error, Result};
use crate::format::FORMAT;
use crate::schema::LEADER_COLUMNS;

/// The holder of a seat that nobody may take, because the cell is being moved, or has been.
pub(crate) const CLOSED: &str = "closed";

/// Which master leads, and which cell and format the store has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seat {
    pub epoch: u64,
    pub beat: u64,
    /// Empty if the last leader has resigned.
    pub holder: String,
    pub cell: String,
    pub format: u32,
}

impl Seat {
    pub fn is_closed(&self) -> bool {
        self.holder == CLOSED
    }
}

impl Store {
    /// A store that is newer than this program is refused.
    pub fn seat(&self) -> Result<Seat> {
        let seats = self.rows(&format!("SELECT {LEADER_COLUMNS} FROM seat"), &[], |row| {
            let holder = row.text(2)?.into();
            let cell = row.text(3)?.into();
            Ok(Seat { epoch: row.number(0)?, beat: row.number(1)?, holder, cell, format: row.number(4)? as u32 })
        });
        match seats.map(|mut seats| seats.pop()) {
            Ok(Some(Seat { format: found, .. })) if found > FORMAT => Err(Error::Format { found }),
            Ok(seat) => seat.ok_or(Error::Empty),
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
        Ok(self.rows(self.database.sql().find_seat, &[], |_| Ok(()))?.is_empty())
    }
}
