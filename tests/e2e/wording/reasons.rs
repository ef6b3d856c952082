//! The wording of reasons.

use frontend::reasons::{deciding, waiting};
use gridengine::GridEngine;
use model::api::QueueCondition;
use model::config::Consumable;
use model::job::Condition;
use model::reason::{Alarm, HostReason, InsufficientResource, Origin};
use model::reason::{Fit, HoldReason, JobReason, Remedy, Stage, Stuck, Waiting};
use model::{Amount, JobId, QueueInstance, Value, ValueType};
use torque::Torque;

fn on(hosts: &[&str], host_reason: HostReason) -> Stage {
    let closest = hosts.iter().map(|&host| QueueInstance { queue: "all.q".into(), host: host.into() }).collect();
    Stage { host_reason, closest, hosts: hosts.len() as u32 }
}

fn fit(funnel: Vec<Stage>) -> Fit {
    Fit { considered: funnel.iter().map(|stage| stage.hosts).sum(), funnel, ..Fit::default() }
}

fn gpus(slots: u32, free: u32, capacity: u32, set_by: Origin) -> HostReason {
    HostReason::Consumable(InsufficientResource {
        complex: "gpu".into(),
        kind: ValueType::Int,
        per: Consumable::PerSlot,
        each: Amount::ONE,
        slots,
        wanted: Amount::whole(slots),
        free: Amount::whole(free),
        capacity: Amount::whole(capacity),
        set_by,
    })
}

#[test]
fn a_shortage_names_the_resource_the_amounts_and_the_object() {
    let said = |host_reason| deciding(&GridEngine, &fit(vec![on(&["node1", "node2"], host_reason)]));
    assert_eq!(
        said(gpus(2, 1, 1, Origin::Host("node1".into()))),
        "wants gpu=2 on one host (1 per slot x 2 slots); the most any host has is 1 (complex_values of node1, node2)"
    );
    assert_eq!(said(gpus(1, 0, 4, Origin::Global)), "wants gpu=1; 0 of 4 is free (complex_values of the global host)");
    let quota = Origin::Quota { set: "fair".into(), rule: "2".into(), scope: "users alice".into() };
    assert_eq!(
        said(gpus(3, 2, 2, quota)),
        "wants gpu=3 (1 per slot x 3 slots); the limit is 2 (set by resource quota fair/2 for users alice)"
    );
}

#[test]
fn measured_and_adjusted_load_are_told_apart() {
    let load = Alarm {
        complex: "np_load_avg".into(),
        kind: ValueType::Double,
        measured: Some(Value::Number(Amount::from_f64(0.25))),
        adjustment: Amount::from_f64(1.5),
        threshold: "1.75".into(),
    };
    assert_eq!(
        deciding(&GridEngine, &fit(vec![on(&["node1"], HostReason::LoadAlarm(load))])),
        "all.q@node1: np_load_avg is 0.25 as measured plus 1.5 of job_load_adjustments for new tasks, \
         against 1.75 (load_thresholds)"
    );
}

#[test]
fn a_waiting_job_gets_every_reason_with_the_deciding_one_first() {
    let funnel = vec![
        on(&["node3"], HostReason::Unavailable(QueueCondition::Disabled)),
        on(&["node1"], gpus(1, 0, 2, Origin::Host("node1".into()))),
    ];
    let job_reason = Some(JobReason::TooFewSlots { pe: "mpi".into(), wanted: 3, offered: 2 });
    let stuck_on = Some((JobId(1), Stuck::InError));
    let job = Waiting {
        hold_reasons: vec![HoldReason::Predecessor {
            job: JobId(2),
            name: "b".into(),
            condition: Condition::Ended,
            stuck_on,
        }],
        fit: Fit { job_reason, possible: true, remedy: Some(Remedy::Slots(2)), ..fit(funnel) },
        ahead: 9,
        first_ahead: vec![JobId(4), JobId(5)],
        ..Waiting::default()
    };
    assert_eq!(
        waiting(&GridEngine, &job),
        [
            "waits for job 2 (\"b\") to end, and job 1 before it is in the error state until \"qmod -cj 1\" or qdel",
            "needs 3 slots in parallel environment \"mpi\" and can get 2: wants gpu=1; \
             the most any of these hosts has free is 0 of 2 (complex_values of node1)",
            "on 1 other host: all.q@node3: disabled until \"qmod -e\"",
            "it would start now with 2 slots",
            "behind 9 jobs of higher priority: 4, 5 and 7 more",
        ]
    );
}

#[test]
fn a_torque_job_is_told_torques_terms_and_commands() {
    super::register();
    let funnel = vec![
        on(&["node4"], HostReason::ProjectBarred { project: None, by: Origin::Global }),
        on(&["node3"], HostReason::Unavailable(QueueCondition::Disabled)),
        on(&["node2"], HostReason::Unavailable(QueueCondition::Suspended)),
        on(&["node1"], gpus(1, 0, 2, Origin::Host("node1".into()))),
    ];
    let remedy = Some(Remedy::Request { complex: "h_rt".into(), value: "01:00:00".into() });
    let job = Waiting {
        hold_reasons: vec![HoldReason::RunningTasks { setting: "-tc".into(), limit: 2 }],
        fit: Fit { possible: true, remedy, ..fit(funnel) },
        ..Waiting::default()
    };
    assert_eq!(
        waiting(&Torque, &job),
        [
            "already has 2 tasks running, the most that its slot limit (-t %) allows",
            "wants gpus=1; the most any of these hosts has free is 0 of 2 (gpus of node1)",
            "on 1 other host: all.q@node2: suspended until \"gridmill qmod -usq\"",
            "on 1 other host: all.q@node3: disabled until \"pbsnodes -c\"",
            "on 1 other host: has no project, and needs one of the projects of the global host",
            "it would start now with -l walltime=01:00:00",
        ]
    );
}
