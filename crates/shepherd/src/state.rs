//! A shepherd's own state.

use std::fs::File;

use cell::Cell;

use crate::connection::ExecdConnection;
use crate::job_environment::Environments;
use crate::meter::IoCounter;
use crate::protocol::Setup;
use crate::spawn::ProcessStarter;
use crate::spool::ShepherdDirectory;
use crate::user::Users;

/// What lasts from one step to the next.
pub struct Shepherd<'a> {
    pub setup: &'a Setup,
    pub environments: Environments,
    pub cell: Cell,
    pub directory: ShepherdDirectory,
    pub execd: ExecdConnection,
    pub users: Users,
    pub starter: ProcessStarter,
    pub io: IoCounter,
    /// No job has had its session keyring yet.
    pub has_fresh_keyring: bool,
    pub removed_tmpdir: Option<File>,
}
