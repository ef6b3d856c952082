//! Which of several shortfalls came closest to a fit, and so is the one most worth telling.

use model::config::Relation;
use model::reason::{HostReason, InsufficientResource, Origin};
use model::{Amount, Name, Value};

/// How far through the checks an instance got, and on which resource it failed.
pub type Progress = (u8, Name, u8);
pub type Closeness = Amount;

pub fn progress(host_reason: &HostReason) -> Progress {
    use HostReason::*;
    let level = |origin: &Origin| match origin {
        Origin::Queue(_) => 0,
        Origin::Host(_) | Origin::Detected(_) => 1,
        Origin::Load(_) => 2,
        Origin::Global => 3,
        Origin::Pe(_) => 4,
        Origin::Quota { .. } => 5,
        Origin::Reservation(_) => 6,
    };
    let none = Name::default;
    match host_reason {
        NotRequested => (0, none(), 0),
        Admission(_) => (0, none(), 1),
        LacksProperty { property } => (1, property.clone(), 1),
        Mismatch { complex, .. } if complex == "hostname" || complex == "qname" => (1, complex.clone(), 0),
        OutsideReservation { .. } => (2, none(), 0),
        LacksPe { .. } => (3, none(), 0),
        LacksCheckpoint { .. } => (4, none(), 0),
        WrongQueueType { .. } => (5, none(), 0),
        UserBarred { by } => (6, none(), level(by)),
        ProjectBarred { by, .. } => (7, none(), level(by)),
        Forced { complex, .. } => (8, complex.clone(), 0),
        NotOffered { complex, .. } => (9, complex.clone(), 0),
        Mismatch { complex, set_by, .. } => (10, complex.clone(), level(set_by)),
        Consumable(InsufficientResource { complex, wanted, capacity, set_by, .. }) if wanted > capacity => {
            (11, complex.clone(), level(set_by))
        }
        Cores(cores) => (if cores.fits_when_idle { 17 } else { 11 }, none(), 0),
        Unavailable(condition) => (12, format!("{:?}", std::mem::discriminant(condition)).into(), 0),
        FailedToStart => (12, none(), 0),
        LoadAlarm(alarm) => (13, alarm.complex.clone(), 0),
        CalendarCloses { .. } => (14, none(), 0),
        Exclusive { complex, .. } => (15, complex.clone(), 0),
        Consumable(InsufficientResource { complex, set_by, .. }) => {
            (if complex == "slots" { 16 } else { 17 }, complex.clone(), level(set_by))
        }
        Reserved { .. } => (18, none(), 0),
    }
}

pub fn closeness(host_reason: &HostReason) -> Closeness {
    match host_reason {
        HostReason::Consumable(InsufficientResource { wanted, free, capacity, .. }) => {
            *if wanted > capacity { capacity } else { free }
        }
        HostReason::Cores(cores) => Amount::whole(if cores.fits_when_idle { cores.free } else { cores.capacity }),
        HostReason::Mismatch {
            relation: Relation::AtMost | Relation::Less, offered: Value::Number(offered), ..
        } => *offered,
        HostReason::Mismatch {
            relation: Relation::AtLeast | Relation::Greater,
            offered: Value::Number(offered),
            ..
        } => -*offered,
        _ => Amount::ZERO,
    }
}
