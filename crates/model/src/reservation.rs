//! Advance reservations: slots and resources set aside for some users, between two times.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::job::{Allocation, Demand, Mail, Owner};
use crate::{Name, ReservationId, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReservationSpec {
    pub name: Option<Name>,
    pub account: Option<Name>,
    pub demand: Arc<Demand>,
    pub start: Timestamp,
    pub end: Timestamp,
    /// Users and `@usersets` who may submit into it. Empty means the owner alone.
    pub users: Vec<Name>,
    pub barred_users: Vec<Name>,
    pub mail: Mail,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    pub id: ReservationId,
    pub owner: Arc<Owner>,
    pub submitted: Timestamp,
    pub spec: ReservationSpec,
    pub allocation: Allocation,
}
