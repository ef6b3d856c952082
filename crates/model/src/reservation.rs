//! Advance reservations: slots and resources set aside for some users, between two times.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::job::{Allocation, Mail, Owner, ResourceSpec};
use crate::{Name, ReservationId, Timestamp};

/// An advance reservation as it was asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReservationSpec {
    pub name: Option<Name>,
    pub account: Option<Name>,
    #[serde(rename = "demand")]
    pub resources: Arc<ResourceSpec>,
    pub start: Timestamp,
    pub end: Timestamp,
    /// Users and `@usersets` who may submit into it. Empty means the owner alone.
    pub users: Vec<Name>,
    pub barred_users: Vec<Name>,
    pub mail: Mail,
    /// It books nothing, and keeps jobs off whole hosts instead. `resources` and the lists above are then empty.
    pub fence: Option<Fence>,
}

/// Hosts that only some jobs may be on during a reservation. What already runs there goes on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fence {
    pub hosts: BTreeSet<Name>,
    /// A job passes if any of the three lists names it, whether or not it asks for the reservation.
    pub users: Vec<Name>,
    pub groups: Vec<Name>,
    pub queues: Vec<Name>,
}

impl Fence {
    pub fn lets_in(&self, owner: &Owner, queue: &Name) -> bool {
        self.users.contains(&owner.user) || self.groups.contains(&owner.group) || self.queues.contains(queue)
    }
}

/// An advance reservation that has been granted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    pub id: ReservationId,
    pub owner: Arc<Owner>,
    pub submitted: Timestamp,
    pub spec: ReservationSpec,
    pub allocation: Allocation,
}
