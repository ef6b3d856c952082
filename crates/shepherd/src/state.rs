//! A shepherd's own state.

use std::fs::File;

use wire::Cell;

use crate::connection::Line;
use crate::job_environment::Environments;
use crate::meter::IoCounter;
use crate::protocol::Setup;
use crate::spawn::Spawner;
use crate::spool::Slot;
use crate::user::Users;

/// What lasts from one step to the next.
pub struct Shepherd<'a> {
    pub setup: &'a Setup,
    pub environments: Environments,
    pub cell: Cell,
    pub slot: Slot,
    pub line: Line,
    pub users: Users,
    pub spawner: Spawner,
    pub io: IoCounter,
    /// No job has had its session keyring yet.
    pub has_fresh_keyring: bool,
    pub removed_tmpdir: Option<File>,
}
