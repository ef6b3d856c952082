//! Requests and reports in orders that real processes seldom give.

use cluster::{Effect, Input, TimeZone};
use gridmill_sim::rig::Rig;
use model::api::{Alteration, DetailQuery, JobKey, JobRef, Reply, Request, Selection};
use model::config::{Config, Edit, Object};
use model::exec::{Hello, HostFacts, Load, Order, Report, Signal};
use model::job::{HostPart, JobSpec, Measure, Shape};
use model::{JobId, Setting, Span, Spelled, Timestamp};

fn rig(hosts: &[&str]) -> Rig {
    let mut config = Config::new_cell("head", "root");
    config.admin_hosts.extend(hosts.iter().map(|&host| host.into()));
    let mut rig = Rig::new(&config, TimeZone::UTC, Timestamp(0));
    for host in hosts {
        let load = Load { host: vec![Setting::new("np_load_avg", "0")], ..Load::default() };
        rig.connect(host, HostFacts { processors: 1, ..HostFacts::default() }, load);
    }
    rig.settle();
    rig
}

#[test]
fn a_parallel_job_ends_although_a_host_with_one_of_its_steps_dies_unnoticed() {
    let (mut rig, mut spec) = (rig(&["one", "two"]), JobSpec { name: "wide".into(), ..JobSpec::default() });
    spec.dialect = model::job::Dialect::Torque;
    spec.demand_mut().shape = Shape::Hosts(vec![HostPart { hosts: 2, slots: 1, ..HostPart::default() }]);
    let job = rig.submit("alice", spec).unwrap().job;
    let (&key, run) = rig.runs.first_key_value().unwrap();
    let host = run.allocation.parts[1].instance.host.clone();
    rig.ask("alice", Request::StartStep { job, task: None, host: host.clone(), payload: Default::default() }).unwrap();
    rig.finish(key);
    rig.settle();
    assert!(rig.cluster.job(job).is_some());
    rig.cluster.handle(Input::HostLost(host));
    assert!(rig.cluster.job(job).is_none());
}

#[test]
fn naming_jobs_again_and_again_does_not_multiply_them() {
    let mut rig = rig(&[]);
    (0..200).for_each(|_| drop(rig.submit("alice", JobSpec { name: "job".into(), ..JobSpec::default() }).unwrap()));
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
    spec.dialect = model::job::Dialect::Torque;
    spec.demand_mut().set_measure(Measure::RunTime, 96 * 3600);
    let job = rig.submit("alice", spec).unwrap().job;
    let spec = JobSpec { name: "renamed".into(), ..rig.cluster.job(job).unwrap().spec.clone() };
    rig.ask("alice", Request::Alter(Alteration { job, revision: 0, spec, payload: None, tasks: None }.into())).unwrap();
    let mut queue = rig.cluster.config().queues["all.q"].clone();
    queue.h_rt.default = Spelled::new(Span::from_seconds(60), "60");
    rig.ask("root", Request::ChangeConfig { based_on: None, edits: vec![Edit::Put(Object::Queue(queue.into()))] })
        .unwrap();

    let steps = vec![rig.runs[&(job, 1)].attempt.main_step()];
    let facts = HostFacts { processors: 1, ..HostFacts::default() };
    rig.report("one", Report::Hello(Hello { facts, load: Load::default(), steps, fresh: false }.into()));
    let signals = rig.settle().effects.into_iter().filter_map(|effect| match effect {
        Effect::Order(_, Order::Signal { signal, .. }) => Some(signal),
        _ => None,
    });
    assert_eq!(Vec::from_iter(signals), [Signal::Resume]);
}
