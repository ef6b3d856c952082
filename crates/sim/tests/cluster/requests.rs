//! Requests and reports in orders that real processes seldom give.

use cluster::{ClientId, Effect, Input};
use gridmill_sim::rig::{Rig, owner};
use model::accounting::{ExitStatus, Failure};
use model::api::*;
use model::config::{AllocationRule, Edit, Kind, Object, ObjectKey, Slots};
use model::exec::{Exit, Hello, HostFacts, Load, Order, Report, StepCommand};
use model::job::{HostPart, JobSpec, Shape, SlotRange, StandardResource};
use model::{JobId, Span, Spelled, StepId};

use crate::rig;

#[test]
fn a_parallel_job_ends_although_a_host_with_one_of_its_steps_dies_unnoticed() {
    let (mut rig, mut spec) = (rig(&["one", "two"]), JobSpec { name: "wide".into(), ..JobSpec::default() });
    spec.lifecycle.steps_without_pe = true;
    spec.resources_mut().shape = Shape::Hosts(vec![HostPart { hosts: 2, slots: 1, ..HostPart::default() }]);
    let job = rig.submit("alice", spec).unwrap().job;
    let (&key, run) = rig.runs.first_key_value().unwrap();
    let host = run.allocation.parts[1].instance.host.clone();
    let order = StepOrder {
        job,
        task: None,
        host: host.clone(),
        payload: Default::default(),
        token: None,
        repeated_since: None,
    };
    rig.ask("alice", Request::StartStep(order)).unwrap();
    rig.finish(key);
    rig.run_until_idle();
    assert!(rig.cluster.job(job).is_some());
    rig.cluster.handle(Input::HostLost(host));
    assert!(rig.cluster.job(job).is_none());
}

#[test]
fn a_step_that_is_asked_for_again_starts_once() {
    let (mut rig, mut spec) = (rig(&["one"]), JobSpec { name: "job".into(), ..JobSpec::default() });
    spec.lifecycle.steps_without_pe = true;
    let job = rig.submit("alice", spec).unwrap().job;
    let order = StepOrder {
        job,
        task: None,
        host: "one".into(),
        payload: Default::default(),
        token: Some(7),
        repeated_since: Some(0),
    };
    let ask = |rig: &mut Rig| {
        rig.send(owner("alice"), Request::StartStep(order.clone()));
        let said = rig.run_until_idle().effects.into_iter().filter_map(|effect| match effect {
            Effect::Order(_, Order::Start { .. }) => Some("started".to_owned()),
            Effect::Respond(_, Response::Notice(Notice::StepEnded { status, .. })) => Some(format!("{status:?}")),
            Effect::Respond(_, Response::Refusal(refusal)) => Some(refusal.to_string()),
            _ => None,
        });
        said.collect::<String>()
    };
    assert_eq!([ask(&mut rig), ask(&mut rig)], ["started", ""]);
    let step = StepId { attempt: rig.runs[&(job, 1)].attempt, step: 1 };
    let exit = Exit::failed(step, rig.now, rig.now, Failure::Signalled);
    rig.report("one", Report::Exited(Exit { status: Some(ExitStatus::Code(3)), ..exit }.into()));
    rig.run_until_idle();
    assert_eq!(ask(&mut rig), "Some(Code(3))");
    assert!(rig.ask("bob", Request::WatchSteps(vec![step])).unwrap_err().to_string().contains("belongs to alice"));

    for step in 2..300 {
        rig.ask("alice", Request::StartStep(StepOrder { token: None, repeated_since: None, ..order.clone() })).unwrap();
        let step = StepId { attempt: rig.runs[&(job, 1)].attempt, step };
        rig.report("one", Report::Exited(Exit::failed(step, rig.now, rig.now, Failure::Signalled).into()));
    }
    assert!(ask(&mut rig).contains("no longer known"));
}

#[test]
fn an_owner_has_no_say_from_a_host_that_only_runs_jobs() {
    let mut rig = rig(&["one", "two"]);
    let mut queue = rig.cluster.config().queues["all.q"].clone();
    queue.owner_list.default = vec!["alice".into()];
    let edits = vec![Edit::Put(Object::Queue(queue.into())), Edit::Remove(ObjectKey::new(Kind::AdminHost, "two"))];
    rig.ask("root", Request::ChangeConfig { based_on: None, uids: Vec::new(), edits }).unwrap();
    let mut from_two = |request| {
        let caller = Caller { owner: owner("alice"), host: "two".into() }.into();
        rig.cluster.handle(Input::Request { client: ClientId(0), caller, request });
        format!("{:?}", rig.run_until_idle().effects)
    };
    let disable = |queue: &str| Request::ControlQueues { queues: vec![queue.into()], action: QueueAction::Disable };
    assert!(from_two(disable("all.q@one")).contains("is no submit host"));
    assert!(from_two(disable("all.q@two")).contains("Done"));
}

#[test]
fn the_odd_slot_of_a_round_robin_goes_to_the_first_host_wherever_the_script_runs() {
    let (mut rig, mut spec) = (rig(&["a", "b"]), JobSpec { name: "wide".into(), ..JobSpec::default() });
    let (mut queue, mut pe) = (rig.cluster.config().queues["all.q"].clone(), rig.cluster.config().pes["mpi"].clone());
    (queue.slots.default, pe.allocation_rule) = (Slots::Count(4), AllocationRule::RoundRobin);
    let edits = vec![Edit::Put(Object::Queue(queue.into())), Edit::Put(Object::Pe(pe))];
    rig.ask("root", Request::ChangeConfig { based_on: None, uids: Vec::new(), edits }).unwrap();
    spec.resources_mut().shape = Shape::Parallel { pe: "mpi".into(), slots: vec![SlotRange { min: 3, max: 3 }] };
    spec.resources_mut().master_queues = vec!["all.q@b".into()];
    let job = rig.submit("alice", spec).unwrap().job;
    let allocation = &rig.runs[&(job, 1)].allocation;
    assert_eq!((allocation.master().host.as_str(), allocation.slots_on("a")), ("b", 2));
}

#[test]
fn naming_jobs_again_and_again_does_not_multiply_them() {
    let mut rig = rig(&[]);
    for _ in 0..200 {
        rig.submit("alice", JobSpec { name: "job".into(), ..JobSpec::default() }).unwrap();
    }
    let mut ask = |key: JobKey, times| {
        let selection = Selection { jobs: vec![JobRef { key, tasks: None }; times], ..Selection::default() };
        match rig.ask("alice", Request::Detail(DetailQuery { selection, ..DetailQuery::default() })) {
            Ok(Reply::Detail(details)) => details,
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(ask(JobKey::Id(JobId(7)), 1000).jobs.len(), 1);
    assert_eq!(ask(JobKey::Name("*".into()), 1000).jobs.len(), 200);
    assert!(ask(JobKey::Name("*".into()), 50_001).missing[0].to_string().contains("limit of 50000 among 200 jobs"));
}

#[test]
fn a_queues_limit_that_is_lowered_later_does_not_reach_a_renamed_job() {
    let (mut rig, mut spec) = (rig(&["one"]), JobSpec { name: "long".into(), ..JobSpec::default() });
    spec.lifecycle.live_time_limit = true;
    spec.resources_mut().set_amount(StandardResource::RunTime, 96 * 3600);
    let job = rig.submit("alice", spec).unwrap().job;
    let spec = JobSpec { name: "renamed".into(), ..rig.cluster.job(job).unwrap().spec.clone() };
    rig.ask(
        "alice",
        Request::Alter(Alteration { job, revision: 0, spec, payload: None, tasks: None, namesakes: Vec::new() }.into()),
    )
    .unwrap();
    let mut queue = rig.cluster.config().queues["all.q"].clone();
    queue.h_rt.default = Spelled::new(Span::from_seconds(60), "60");
    rig.ask(
        "root",
        Request::ChangeConfig { based_on: None, uids: Vec::new(), edits: vec![Edit::Put(Object::Queue(queue.into()))] },
    )
    .unwrap();

    let steps = vec![rig.runs[&(job, 1)].attempt.main_step()];
    let facts = HostFacts { processors: 1, ..HostFacts::default() };
    rig.report("one", Report::Hello(Hello { facts, load: Load::default(), steps, fresh: false }.into()));
    let signals = rig.run_until_idle().effects.into_iter().filter_map(|effect| match effect {
        Effect::Order(_, Order::Signal { signal, .. }) => Some(signal),
        _ => None,
    });
    assert_eq!(Vec::<StepCommand>::from_iter(signals), []);
}

#[test]
fn a_step_that_the_kernel_kills_for_memory_fails_its_task() {
    let mut rig = rig(&["one"]);
    let mut spec = crate::job();
    spec.lifecycle.steps_without_pe = true;
    let job = crate::submit(&mut rig, spec);
    let order = StepOrder {
        job,
        task: None,
        host: "one".into(),
        payload: Default::default(),
        token: None,
        repeated_since: None,
    };
    let Ok(Reply::StartStep(step)) = rig.ask("alice", Request::StartStep(order)) else { panic!("no step") };
    rig.report("one", Report::Exited(Exit::failed(step, rig.now, rig.now, Failure::OutOfMemory).into()));
    let kills = |effect: &Effect| matches!(effect, Effect::Order(_, Order::Signal { signal: StepCommand::Kill, .. }));
    assert!(rig.run_until_idle().effects.iter().any(kills));

    rig.finish((job, 1));
    let record = rig.run_until_idle().changes.into_iter().find_map(|change| match change {
        model::change::Change::Account(record) => Some(record),
        _ => None,
    });
    assert_eq!(record.unwrap().failure, Some(Failure::OutOfMemory));
}

#[test]
fn waiting_and_running_jobs_follow_a_parallel_environment_that_changes() {
    let mut rig = rig(&["one", "two"]);
    let mut spec = crate::job();
    spec.resources_mut().shape = Shape::Parallel { pe: "smp".into(), slots: vec![SlotRange { min: 2, max: 2 }] };
    let first = crate::submit(&mut rig, spec.clone());
    let second = crate::submit(&mut rig, spec);
    assert!(rig.runs.is_empty());
    crate::edit(&mut rig, Kind::Pe, "smp", "allocation_rule", "$fill_up");
    assert_eq!(Vec::from_iter(rig.runs.keys().copied()), [(first, 1)]);
    crate::edit(&mut rig, Kind::Pe, "smp", "allocation_rule", "$round_robin");
    assert_eq!(Vec::from_iter(rig.runs.keys().copied()), [(first, 1)]);
    rig.finish((first, 1));
    rig.run_until_idle();
    assert_eq!(Vec::from_iter(rig.runs.keys().copied()), [(second, 1)]);
}
