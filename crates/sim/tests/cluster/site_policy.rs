//! The site's defaults and limits bind a job, whichever way it came.

use cluster::Effect;
use gridmill_sim::rig::{Rig, owner};
use model::NameValue;
use model::api::{Request, Submission};
use model::config::{Admission, ClusterAdmission, Consumable, Object, WHOLE_CLUSTER};
use model::exec::LimitKind;
use model::job::{JobSpec, Shape, SlotRange};

use crate::{job, put, rig, submit};

fn settings(list: &[(&str, &str)]) -> Vec<NameValue> {
    list.iter().map(|&(name, value)| NameValue::new(name, value)).collect()
}

fn asking(per_process_limits: bool, requests: &[(&str, &str)]) -> JobSpec {
    let mut spec = job();
    spec.lifecycle.per_process_limits = per_process_limits;
    spec.resources_mut().hard = settings(requests);
    spec
}

fn set_rules(rig: &mut Rig, queue: &str, rules: Admission) {
    let config = rig.cluster.config().clone();
    if queue == WHOLE_CLUSTER {
        let mut global = config.global.clone();
        global.admission = Some(ClusterAdmission { default_queue: None, rules }.into());
        put(rig, Object::Global(global.into()));
    } else {
        let mut queue = config.queues[queue].clone();
        queue.admission = Some(rules.into());
        put(rig, Object::Queue(queue.into()));
    }
}

fn with_most(hosts: &[&str], queue: &str, most: &[(&str, &str)]) -> Rig {
    let mut rig = rig(hosts);
    set_rules(&mut rig, queue, Admission { most: settings(most), ..Admission::default() });
    rig
}

/// The hard limit on the sum of the job's processes, as its host is told it.
fn limit(mut rig: Rig, spec: JobSpec, on: LimitKind) -> Option<u64> {
    rig.send(owner("alice"), Request::Submit(Box::new(Submission { spec, ..Submission::default() })));
    let mut effects = rig.run_until_idle().effects.into_iter();
    let launch = effects.find_map(|effect| if let Effect::Start(_, launch) = effect { Some(launch) } else { None });
    launch
        .unwrap()
        .limits
        .iter()
        .find(|limit| limit.on == on && limit.hard && !limit.per_process)
        .map(|limit| limit.value)
}

#[test]
fn the_clusters_default_is_filled_in() {
    for per_process in [false, true] {
        let mut rig = rig(&["a"]);
        let defaults = settings(&[("run_time", "60")]);
        set_rules(&mut rig, WHOLE_CLUSTER, Admission { defaults, ..Admission::default() });
        assert_eq!(limit(rig, asking(per_process, &[]), LimitKind::RunTime), Some(60));
    }
}

#[test]
fn a_job_that_asks_for_nothing_is_held_to_the_most_that_it_could_have_asked_for() {
    for per_process in [false, true] {
        for queue in [WHOLE_CLUSTER, "all.q"] {
            for (standard, on) in
                [("run_time", LimitKind::RunTime), ("memory", LimitKind::ReservedMemory), ("cpu", LimitKind::Cpu)]
            {
                let rig = with_most(&["a"], queue, &[(standard, "5000")]);
                assert_eq!(limit(rig, asking(per_process, &[]), on), Some(5000), "{queue} {standard}");
            }
        }
    }
}

#[test]
fn no_other_way_to_ask_gets_past_a_limit() {
    let mut rig = with_most(&["a"], WHOLE_CLUSTER, &[("run_time", "60"), ("memory", "1G")]);
    for (requests, cause) in [
        (&[("h_rt", "INFINITY")][..], "run_time"),
        (&[("m_mem_free", "2G")], "memory"),
        (&[("m_mem_free", "600M"), ("slots", "2")], "memory"),
    ] {
        let refusal = rig.submit("alice", asking(false, requests)).unwrap_err().to_string();
        assert!(refusal.contains(&format!("allows at most {cause}")), "{refusal}");
    }
}

#[test]
fn a_range_of_slots_stops_at_the_limit_on_slots_or_hosts() {
    for standard in ["slots", "hosts"] {
        let mut rig = with_most(&["a", "b", "c"], WHOLE_CLUSTER, &[(standard, "2")]);
        let mut spec = job();
        spec.resources_mut().shape = Shape::Parallel { pe: "mpi".into(), slots: vec![SlotRange { min: 1, max: 100 }] };
        let id = submit(&mut rig, spec);
        assert_eq!(rig.runs[&(id, 1)].allocation.slots(), 2, "{standard}");
    }
}

#[test]
fn memory_that_is_set_aside_bounds_the_sum_however_it_was_asked_for() {
    for per_process in [false, true] {
        let mut rig = rig(&["a"]);
        let mut complex = rig.cluster.config().complexes["h_vmem"].clone();
        complex.consumable = Consumable::PerSlot;
        put(&mut rig, Object::Complex(complex));
        assert_eq!(limit(rig, asking(per_process, &[("h_vmem", "100M")]), LimitKind::Vmem), Some(100 << 20));
    }
    assert_eq!(limit(rig(&["a"]), asking(true, &[("h_vmem", "100M")]), LimitKind::Vmem), None);
}

#[test]
fn a_range_of_slots_stops_at_the_limit_on_memory() {
    let mut rig = with_most(&["a", "b", "c"], WHOLE_CLUSTER, &[("vmem", "2G")]);
    let mut spec = asking(false, &[("h_vmem", "1G")]);
    spec.resources_mut().shape = Shape::Parallel { pe: "mpi".into(), slots: vec![SlotRange { min: 1, max: 100 }] };
    let id = submit(&mut rig, spec);
    assert_eq!(rig.runs[&(id, 1)].allocation.slots(), 2);
}

#[test]
fn a_queues_default_binds_a_job_that_did_not_name_the_queue() {
    let mut rig = rig(&["a"]);
    set_rules(&mut rig, "all.q", Admission { defaults: settings(&[("run_time", "60")]), ..Admission::default() });
    assert_eq!(limit(rig, job(), LimitKind::RunTime), Some(60));
}

#[test]
fn a_reservation_is_held_to_the_rules_of_the_queue_that_it_names() {
    let mut rig = rig(&["a"]);
    set_rules(&mut rig, "all.q", Admission { users: vec!["bob".into()], ..Admission::default() });
    crate::edit(&mut rig, model::config::Kind::Userset, "arusers", "entries", "alice");
    let mut spec =
        model::reservation::ReservationSpec { end: model::Timestamp::from_seconds(60), ..Default::default() };
    std::sync::Arc::make_mut(&mut spec.resources).hard_queues = vec!["all.q".into()];
    let mut reserve = |user| rig.ask(user, Request::Reserve { spec: spec.clone().into(), verify_only: true });
    assert_eq!(reserve("alice").unwrap_err().to_string(), "queue all.q does not admit the user alice");
    assert!(reserve("root").is_ok());
}

#[test]
fn a_full_queue_takes_jobs_again_as_they_end_and_when_its_limit_is_raised() {
    let mut rig = rig(&["a"]);
    let first = submit(&mut rig, job());
    set_rules(&mut rig, "all.q", Admission { max_user_tasks: Some(2), ..Admission::default() });
    submit(&mut rig, job());
    assert!(rig.submit("alice", job()).unwrap_err().to_string().contains("holds at most 2 jobs of one user"));
    assert!(rig.submit("bob", job()).is_ok());
    rig.finish((first, 1));
    submit(&mut rig, job());
    assert!(rig.submit("alice", job()).is_err());
    set_rules(&mut rig, "all.q", Admission { max_tasks: Some(4), ..Admission::default() });
    submit(&mut rig, job());
    assert!(rig.submit("bob", job()).is_err());
}
