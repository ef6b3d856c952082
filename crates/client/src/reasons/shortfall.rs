//! Why one place cannot take a task.

use std::collections::BTreeSet;

use model::api::QueueCondition;
use model::binding::Unit;
use model::config::{Consumable, GLOBAL_HOST, Relation};
use model::reason::{Alarm, CoreShortfall, Holder, Origin, Shortfall};
use model::{Amount, QueueInstance};

use super::{count, some_of};
use crate::clock;

/// `closest` are the queue instances that gave the evidence, and `among` names the hosts that they were the best of.
/// For a job that `spreads` over hosts, the evidence is about the first slot that does not fit on one.
pub(super) fn words(shortfall: &Shortfall, closest: &[QueueInstance], among: &str, spreads: bool) -> String {
    let queues = if closest.is_empty() { "the queue".into() } else { some_of(closest, closest.len() as u64) };
    match shortfall {
        Shortfall::NotRequested => format!("its -q list leaves out {queues}"),
        Shortfall::Intake(barrier) => format!("{queues} {barrier}"),
        Shortfall::LacksProperty { property } => {
            format!("wants the property \"{property}\", which the host of {queues} lacks")
        }
        Shortfall::LacksPe { pe } => format!("parallel environment \"{pe}\" is not in the pe_list of {queues}"),
        Shortfall::LacksCheckpoint { checkpoint } => {
            format!("checkpoint environment \"{checkpoint}\" is not in the ckpt_list of {queues}")
        }
        Shortfall::WrongQueueType { immediate: true } => {
            format!("must start at once, and the qtype of {queues} lacks INTERACTIVE")
        }
        Shortfall::WrongQueueType { immediate: false } => {
            format!("is a batch job, and the qtype of {queues} lacks BATCH")
        }
        Shortfall::UserBarred { by } => {
            format!("its owner is not admitted (user_lists or xuser_lists of {})", object(by, closest))
        }
        Shortfall::ProjectBarred { project: Some(project), by } => {
            format!("project \"{project}\" is not admitted (projects or xprojects of {})", object(by, closest))
        }
        Shortfall::ProjectBarred { project: None, by } => {
            format!("has no project (-P), and needs one of the projects of {}", object(by, closest))
        }
        Shortfall::OutsideReservation { reservation } => {
            format!("advance reservation {reservation} has no slots in {queues}")
        }
        Shortfall::Forced { complex, set_by } => {
            format!("does not ask for {complex}, which is FORCED ({})", source(set_by, closest))
        }
        Shortfall::NotOffered { complex, kind, wanted } => {
            format!("wants {complex}={}; nothing gives {complex} a value in {queues}", kind.show(wanted))
        }
        Shortfall::Mismatch { complex, kind, wanted, set_by, .. }
            if complex == "hostname" && matches!(set_by, Origin::Host(_)) =>
        {
            format!("wants hostname={}, which leaves out {}", kind.show(wanted), object(set_by, closest))
        }
        Shortfall::Mismatch { complex, kind, relation, wanted, offered, set_by } => {
            let verb = match relation {
                _ if kind.is_text() => "is",
                Relation::AtMost => "may be at most",
                Relation::Less => "must be below",
                Relation::AtLeast => "must be at least",
                Relation::Greater => "must be above",
                Relation::NotEqual => "must differ from",
                Relation::Equal | Relation::Exclusive => "is",
            };
            let (wanted, offered) = (kind.show(wanted), kind.show(offered));
            format!("wants {complex}={wanted}; {complex} {verb} {offered} ({})", source(set_by, closest))
        }
        Shortfall::Consumable { complex, kind, per, each, slots, wanted, free, capacity, set_by } => {
            let show = |amount: Amount| kind.show_amount(amount);
            let local = matches!(set_by, Origin::Host(_) | Origin::Detected(_) | Origin::Queue(_))
                || matches!(set_by, Origin::Load(host) if host != GLOBAL_HOST);
            let place = if local && *slots > 1 && *per == Consumable::PerSlot { " on one host" } else { "" };
            let request = match per {
                _ if complex == "slots" => format!("{}{place}", count(wanted.to_u64(), "slot")),
                Consumable::PerSlot if *slots > 1 => {
                    format!("{complex}={}{place} ({} per slot x {slots} slots)", show(*wanted), show(*each))
                }
                _ => format!("{complex}={}", show(*wanted)),
            };
            let (left, all) = (show((*free).max(Amount::ZERO)), show(*capacity));
            let supply = match (wanted > capacity, local) {
                (true, true) => format!("the most {among} has is {all}"),
                (true, false) => format!("the limit is {all}"),
                (false, true) if capacity.is_infinite() => format!("the most {among} has free is {left}"),
                (false, false) if capacity.is_infinite() => format!("{left} is free"),
                (false, true) => format!("the most {among} has free is {left} of {all}"),
                (false, false) => format!("{left} of {all} is free"),
            };
            let setter = match set_by {
                Origin::Queue(_) if complex == "slots" => format!("slots of {}", object(set_by, closest)),
                Origin::Queue(_) => format!("complex_values of {}", object(set_by, closest)),
                _ => source(set_by, closest),
            };
            let verb = if spreads && !place.is_empty() { "to get more it would need" } else { "wants" };
            format!("{verb} {request}; {supply} ({setter})")
        }
        Shortfall::Cores(lack) => cores(lack, closest, among, spreads),
        Shortfall::Exclusive { complex, job_wants_it: true, set_by } => {
            format!("wants {} to itself ({complex}), and other jobs run there", object(set_by, closest))
        }
        Shortfall::Exclusive { complex, job_wants_it: false, set_by } => {
            format!("another job has {} to itself ({complex})", object(set_by, closest))
        }
        Shortfall::Unavailable(state) => format!("{queues}: {}", condition(state)),
        Shortfall::LoadAlarm(load) => format!("{queues}: {}", alarm(load, "load_thresholds")),
        Shortfall::CalendarCloses { calendar, at } => {
            format!("calendar \"{calendar}\" closes {queues} at {}, before it would end", clock::show(*at))
        }
        Shortfall::Reserved { holder, from } => {
            let holder = match holder {
                Holder::Job(job) => format!("job {job}"),
                Holder::Reservation(reservation) => format!("advance reservation {reservation}"),
            };
            let from = clock::show(*from);
            format!("the room in {queues} is kept for {holder} from {from}, before it would end (set by its h_rt)")
        }
    }
}

fn cores(lack: &CoreShortfall, closest: &[QueueInstance], among: &str, spreads: bool) -> String {
    let CoreShortfall { unit, wanted, free, capacity, in_positions, fits_when_idle, asked, set_by } = lack;
    let unit = match unit {
        Unit::Thread => "hardware thread",
        Unit::Core => "core",
        Unit::Node => "NUMA node",
        Unit::Socket => "socket",
    };
    let verb = if spreads && *wanted > 1 { "to get more it would need" } else { "wants" };
    let cause = if *asked { "its binding" } else { "the scheduler's params BIND" };
    let supply = match (fits_when_idle, *in_positions) {
        (false, true) if wanted <= capacity => format!("there are no such positions among the {capacity} there"),
        (false, _) => format!("the most {among} has is {capacity}"),
        (true, true) if wanted <= free => {
            format!("{free} of {capacity} are unbound, but not in the positions it names")
        }
        (true, _) => format!("the most {among} has unbound is {free} of {capacity}"),
    };
    format!("{verb} {} on one host for {cause}; {supply} ({})", count(*wanted, unit), source(set_by, closest))
}

/// Why a queue instance takes no new job.
pub fn condition(condition: &QueueCondition) -> String {
    match condition {
        QueueCondition::Unknown => "the host's execd is not connected".into(),
        QueueCondition::LoadAlarm(load) => alarm(load, "load_thresholds"),
        QueueCondition::SuspendAlarm(load) => alarm(load, "suspend_thresholds"),
        QueueCondition::Disabled => "disabled until \"qmod -e\"".into(),
        QueueCondition::Suspended => "suspended until \"qmod -usq\"".into(),
        QueueCondition::Offline => "offline until \"pbsnodes -c\"".into(),
        QueueCondition::Stopped => "stopped (started or scheduling is False in qmgr)".into(),
        QueueCondition::CalendarDisabled(calendar) => format!("disabled by calendar \"{calendar}\""),
        QueueCondition::CalendarSuspended(calendar) => format!("suspended by calendar \"{calendar}\""),
        QueueCondition::Subordinated(queue) => format!("suspended by the subordinate_list of {queue}"),
        QueueCondition::Error(message) => format!("in the error state until \"qmod -cq\": {message}"),
        QueueCondition::Ambiguous(attribute) => format!("host groups give it different values of {attribute}"),
        QueueCondition::Orphaned => "no longer in the queue's hostlist".into(),
    }
}

/// `list` is the queue attribute that holds the threshold.
pub fn alarm(alarm: &Alarm, list: &str) -> String {
    let Alarm { complex, kind, measured, adjustment, threshold } = alarm;
    let Some(measured) = measured else {
        return format!("the host reports no {complex}, which {list} needs ({complex}={threshold})");
    };
    let (sign, size) = if *adjustment < Amount::ZERO { ("less", -*adjustment) } else { ("plus", *adjustment) };
    let added = format!(" {sign} {} of job_load_adjustments for new tasks", kind.show_amount(size));
    let added = if size == Amount::ZERO { "" } else { &added };
    format!("{complex} is {} as measured{added}, against {threshold} ({list})", kind.show(measured))
}

/// Where a value comes from.
fn source(origin: &Origin, closest: &[QueueInstance]) -> String {
    let object = object(origin, closest);
    match origin {
        Origin::Global | Origin::Host(_) => format!("complex_values of {object}"),
        Origin::Pe(_) => format!("slots of {object}"),
        Origin::Detected(_) => format!("detected on {object}"),
        Origin::Load(_) => format!("load value of {object}"),
        Origin::Queue(_) | Origin::Quota { .. } | Origin::Reservation(_) => format!("set by {object}"),
    }
}

/// The object itself, with its like among `closest`.
fn object(origin: &Origin, closest: &[QueueInstance]) -> String {
    match origin {
        Origin::Global => "the global host".into(),
        Origin::Load(host) if host == GLOBAL_HOST => "the global host".into(),
        Origin::Host(host) | Origin::Detected(host) | Origin::Load(host) => {
            let hosts: BTreeSet<_> = closest.iter().map(|instance| &instance.host).chain([host]).collect();
            some_of(&hosts, hosts.len() as u64)
        }
        Origin::Queue(instance) => {
            let instances: BTreeSet<_> = closest.iter().chain([instance]).collect();
            format!("queue {}", some_of(&instances, instances.len() as u64))
        }
        Origin::Pe(pe) => format!("parallel environment \"{pe}\""),
        Origin::Quota { set, rule, scope } if scope.is_empty() => format!("resource quota {set}/{rule}"),
        Origin::Quota { set, rule, scope } => format!("resource quota {set}/{rule} for {scope}"),
        Origin::Reservation(reservation) => format!("advance reservation {reservation}"),
    }
}
