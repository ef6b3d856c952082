//! What a job costs, in counts that no machine's speed can move: probes of hosts, changes to store, and allocations.

use allocation_counter::measure;
use cluster::{ClientId, Effect, Input};
use gridmill_sim::replay::Site;
use gridmill_sim::rig::{Rig, caller, owner};
use model::api::{Request, StatusQuery, Submission};
use model::config::{ExecHost, Object};
use model::exec::{HostFacts, Load};
use model::job::{JobSpec, ResourceSpec};
use model::{NameValue, Span, TaskRange, Timestamp};

/// Hosts of four slots and 2 GiB, named by their numbers.
fn site(hosts: u32) -> Site {
    let mut site = Site::pool(4);
    let facts = HostFacts { capacities: vec![NameValue::new("m_mem_free", "2G")], ..site.hosts[0].1.clone() };
    site.hosts = (0..hosts).map(|host| (format!("h{host}").into(), facts.clone(), Load::default())).collect();
    site.config.admin_hosts.extend(site.hosts.iter().map(|host| host.0.clone()));
    site
}

fn job(requests: &[(&str, &str)]) -> JobSpec {
    let hard = requests.iter().map(|&(name, value)| NameValue::new(name, value)).collect();
    JobSpec {
        name: "work".into(),
        resources: ResourceSpec { hard, ..ResourceSpec::default() }.into(),
        ..JobSpec::default()
    }
}

fn array(tasks: u32, requests: &[(&str, &str)]) -> JobSpec {
    JobSpec { array: Some(TaskRange { first: 1, last: tasks, step: 1 }), ..job(requests) }
}

fn send(rig: &mut Rig, spec: JobSpec) {
    rig.send(owner("ann"), Request::Submit(Box::new(Submission { spec, ..Submission::default() })));
}

/// Probes and allocations.
fn cost(rig: &mut Rig, work: impl FnOnce(&mut Rig)) -> (u64, u64) {
    let before = rig.cluster.scheduler_work();
    let allocations = measure(|| work(rig)).count_total;
    (rig.cluster.scheduler_work() - before, allocations)
}

#[test]
fn a_job_costs_the_same_behind_a_deep_queue() {
    let at_depth = |depth| {
        let mut rig = site(2).rig(Timestamp(0));
        for _ in 0..depth {
            send(&mut rig, job(&[("hostname", "h0")]));
        }
        rig.run_until_idle();
        cost(&mut rig, |rig| {
            for _ in 0..10 {
                let id = rig.submit("ann", job(&[("hostname", "h1")])).unwrap().job;
                assert!(rig.runs.contains_key(&(id, 1)));
                rig.finish((id, 1));
                assert!(rig.run_until_idle().changes.len() <= 4);
            }
        })
    };
    let (shallow, deep) = (at_depth(10), at_depth(5000));
    assert!(shallow.0 == deep.0 && deep.1 < 10 * 200, "{shallow:?} {deep:?}");
}

#[test]
fn a_host_that_one_class_finds_full_is_not_probed_by_the_others() {
    let with_classes = |classes: u32| {
        let mut rig = site(8).rig(Timestamp(0));
        let class = |seconds: u32| array(100, &[("m_mem_free", "1G"), ("h_rt", &seconds.to_string())]);
        for seconds in 1..=classes {
            send(&mut rig, class(seconds));
        }
        rig.run_until_idle();
        assert_eq!(rig.runs.len(), 16);
        let end_one = |rig: &mut Rig| {
            rig.finish(*rig.runs.keys().next().unwrap());
            rig.run_until_idle();
        };
        cost(&mut rig, |rig| {
            for _ in 0..20 {
                end_one(rig);
            }
        })
        .0
    };
    assert_eq!(with_classes(2), with_classes(300));
}

#[test]
fn a_reservation_for_a_job_that_waits_for_a_licence_does_not_walk_past_all_that_runs() {
    let with_hosts = |hosts| {
        let mut site = site(hosts);
        site.set_policy("easy");
        let complex_values = vec![NameValue::new("m_mem_free", "1G")];
        site.config.put(Object::ExecHost(ExecHost {
            hostname: "global".into(),
            complex_values,
            ..ExecHost::default()
        }));
        let mut rig = site.rig(Timestamp(0));
        send(&mut rig, array(2, &[("m_mem_free", "1G"), ("h_rt", "100000")]));
        for _ in 0..3 * hosts {
            rig.set_time(rig.now + Span(1));
            rig.submit("ann", job(&[("h_rt", "100")])).unwrap();
        }
        let started = cost(&mut rig, |rig| drop(rig.submit("ann", job(&[("h_rt", "100")]))));
        assert_eq!(rig.runs.len() as u32, 3 * hosts + 2);
        started
    };
    let (few, many) = (with_hosts(30), with_hosts(300));
    assert!(few.0 == many.0 && many.1 < few.1 + 5, "{few:?} {many:?}");
}

#[test]
fn a_job_that_no_end_can_help_does_not_walk_past_all_that_runs() {
    let with_running = |tasks| {
        let mut site = site(30);
        site.set_policy("easy");
        let mut rig = site.rig(Timestamp(0));
        rig.submit("ann", job(&[("slots", "5")])).unwrap();
        for _ in 0..tasks {
            rig.set_time(rig.now + Span(1));
            rig.submit("ann", job(&[("h_rt", "100")])).unwrap();
        }
        let started = cost(&mut rig, |rig| drop(rig.submit("ann", job(&[("h_rt", "100")]))));
        assert_eq!(rig.runs.len(), tasks + 1);
        started
    };
    let (few, many) = (with_running(3), with_running(100));
    assert!(many.0 <= few.0 && many.1 < few.1 + 5, "{few:?} {many:?}");
}

#[test]
fn a_waiting_job_takes_under_750_bytes_and_an_array_no_more_for_its_size() {
    let mut rig = site(0).rig(Timestamp(0));
    let mut kept = |jobs: i64, spec: JobSpec| {
        let submit = || {
            for _ in 0..jobs {
                rig.submit("ann", spec.clone()).unwrap();
            }
        };
        measure(submit).bytes_current / jobs
    };
    let sizes = [kept(2000, job(&[])), kept(200, array(1_000_000, &[]))];
    assert!(sizes.iter().all(|&bytes| bytes < 750), "{sizes:?}");
}

#[test]
fn a_waiting_job_with_a_request_of_its_own_takes_under_1500_bytes() {
    const JOBS: i64 = 20_000;
    let mut rig = site(0).rig(Timestamp(0));
    let mut submit = |first: i64| {
        for index in first..first + JOBS {
            let (memory, time) = (format!("{}M", 100 + index), (600 + index).to_string());
            send(&mut rig, job(&[("m_mem_free", &memory), ("h_rt", &time)]));
            if index % 100 == 99 {
                rig.run_until_idle();
            }
        }
    };
    // The first jobs fill the caches, whose size is bounded.
    submit(0);
    let bytes = measure(|| submit(JOBS)).bytes_current / JOBS;
    assert!(bytes < 1500, "{bytes}");
}

#[test]
fn a_submission_does_not_wait_behind_all_who_list() {
    let mut rig = site(0).rig(Timestamp(0));
    for _ in 0..2000 {
        send(&mut rig, job(&[]));
    }
    rig.run_until_idle();
    for client in (1..=20).map(ClientId) {
        let request = Request::Status(Box::new(StatusQuery { users: vec!["ann".into()], ..StatusQuery::default() }));
        rig.cluster.handle(Input::Request { client, caller: caller(owner("ann")), request });
    }
    send(&mut rig, job(&[]));
    let answered = |effects: Vec<Effect>| {
        Vec::from_iter(effects.iter().filter_map(|it| if let Effect::Respond(to, _) = it { Some(to.0) } else { None }))
    };
    assert_eq!(answered(rig.cluster.finish_batch().effects), [0]);
    send(&mut rig, job(&[]));
    assert_eq!(answered(rig.cluster.finish_batch().effects), [0, 1]);
    assert_eq!(answered(rig.run_until_idle().effects), Vec::from_iter(2..=20));
}
