//! Masters, and hosts that come and go.

use serde::{Deserialize, Serialize};

use crate::config::ObjectKey;
use crate::{JobId, Name, ReservationId, TaskId};

/// Where one of a cell's masters listens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MasterAddress {
    pub host: Name,
    /// Tells apart the masters of one host.
    pub slot: u32,
    /// The name or address at which other hosts reach it.
    pub address: String,
    pub port: u16,
}

/// What retiring a host did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Retirement {
    /// With the task, for arrays.
    pub requeued: Vec<(JobId, Option<TaskId>)>,
    pub lost: Vec<(JobId, Option<TaskId>)>,
    pub reservations: Vec<ReservationId>,
    /// The objects that named it, and no longer do.
    pub edited: Vec<ObjectKey>,
    pub removed: Vec<ObjectKey>,
}
