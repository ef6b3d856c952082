//! Whether an amount is for a slot, a rank, a host or the job.

use serde::{Deserialize, Serialize};

/// What an amount is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Scope {
    Slot,
    Rank,
    Host,
    /// The task as a whole. If it is `split`, each slot takes an even part; otherwise the script's host takes it all.
    Job {
        split: bool,
    },
}
