//! What takes hours or months on a real cluster, on virtual time.

use gridmill_sim::replay::{Site, TracedJob, parallel, replay};
use gridmill_sim::rig::{Rig, owner};
use model::accounting::Usage;
use model::api::{Reply, Request, StatusQuery};
use model::change::Change;
use model::config::{
    AllocationRule, Complex, Consumable, Edit, EnforceUser, ExecHost, Object, Queue, ShareNode, Subordination,
};
use model::exec::{HostFacts, Load, Report};
use model::job::{JobSpec, ResourceSpec};
use model::{Name, NameValue, Span, TaskRange, Timestamp};

fn array(tasks: u32, slots: u32) -> JobSpec {
    let resources = ResourceSpec { shape: parallel("smp", slots), ..ResourceSpec::default() }.into();
    JobSpec {
        name: "work".into(),
        resources,
        array: Some(TaskRange { first: 1, last: tasks, step: 1 }),
        ..JobSpec::default()
    }
}

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_seconds(seconds)
}

/// Mean slots in use over an hour of 20-second tasks, on workstations whose load lags as the kernel's does.
fn slots_in_use(arrays: u32) -> f64 {
    let mut site = Site::pool(8);
    site.config.scheduler.job_load_adjustments = vec![NameValue::new("np_load_avg", "0.90")];
    for queue in site.config.queues.values_mut() {
        queue.load_thresholds.default = vec![NameValue::new("np_load_avg", "1.75")];
    }
    site.config.exec_hosts.remove("pool");
    let names: Vec<Name> = (0..8).map(|index| format!("w{index}").into()).collect();
    site.config.admin_hosts.extend(names.iter().cloned());
    let report = |load: f64| Load {
        host: vec![NameValue::new("num_proc", "8"), NameValue::new("np_load_avg", format!("{:.4}", load / 8.0))],
        ..Load::default()
    };
    site.hosts = names
        .iter()
        .map(|name| (name.clone(), HostFacts { processors: 8, ..HostFacts::default() }, report(0.0)))
        .collect();
    let mut rig = site.rig(at(0));
    for index in 0..arrays {
        rig.submit(&format!("user{index}"), array(100_000, 1)).unwrap();
    }

    let (mut loads, mut total) = ([0.0; 8], 0);
    for second in (5..=3600).step_by(5) {
        rig.set_time(at(second));
        for (name, load) in names.iter().zip(&mut loads) {
            let busy = rig.runs.values().filter(|run| run.allocation.master().host == *name).count();
            *load += (busy as f64 - *load) * (1.0 - (-5.0f64 / 300.0).exp());
            if second % 40 == 0 {
                rig.report(name, Report::Load(report(*load)));
            }
        }
        let over: Vec<_> = rig
            .runs
            .iter()
            .filter(|(_, run)| rig.now - run.started >= Span::from_seconds(20))
            .map(|(&key, _)| key)
            .collect();
        for key in over {
            rig.finish(key);
        }
        rig.run_until_idle();
        total += rig.runs.len();
    }
    total as f64 / 720.0
}

#[test]
fn short_tasks_leave_no_adjustment_behind() {
    let [one, two, five] = [1, 2, 5].map(slots_in_use);
    assert!(one > 56.0 && one <= two && two <= five, "{one} {two} {five}");
}

#[test]
fn a_ninety_day_job_never_steps_back() {
    let mut rig = Site::pool(4096).rig(at(0));
    let job = rig.submit("ann", array(1, 4096)).unwrap().job;
    let step = rig.runs[&(job, 1)].attempt.main_step();
    let listed = |rig: &mut Rig| {
        let query = StatusQuery { users: vec!["ann".into()], ..StatusQuery::default() };
        let Ok(Reply::Status(status)) = rig.ask("ann", Request::Status(Box::new(query))) else { panic!() };
        status.jobs[0].runs[0].total_usage().unwrap()
    };
    let mut before = Usage::default();
    for hour in 1..=90 * 24u64 {
        rig.set_time(at(hour as i64 * 3600));
        // Every seventh report is one that was overtaken on the way. The totals are odd, which an f64 would lose.
        let age = if hour % 7 == 0 { hour - 3 } else { hour };
        let usage = Usage {
            cpu_us: age * 3_600_000_000 * 4096 + 1,
            io_bytes: (age << 43) + 1,
            vmem_bytes: (hour % 5) << 40,
            ..Usage::default()
        };
        rig.report("pool", Report::Usage(vec![(step, usage)]));
        let now = listed(&mut rig);
        assert!(
            now.cpu_us >= before.cpu_us
                && now.io_bytes >= before.io_bytes
                && now.max_vmem_bytes >= before.max_vmem_bytes
        );
        before = now;
    }
    rig.finish((job, 1));
    let record = rig
        .run_until_idle()
        .changes
        .into_iter()
        .find_map(|change| if let Change::Account(record) = change { Some(record) } else { None })
        .unwrap();
    assert_eq!((record.usage.cpu_us, record.usage.io_bytes), (90 * 86_400_000_000 * 4096 + 1, (2160 << 43) + 1));
    assert!(record.usage.cpu_us > 1 << 53 && record.usage.io_bytes > 1 << 53);
}

/// Each user's part of a month's slot-seconds, when all are backlogged with jobs of different lengths and widths.
fn month_of_backlog(site: &Site) -> Vec<f64> {
    let users = [("ann", 1, 7200), ("ben", 4, 30_000), ("cy", 1, 43_200), ("dee", 2, 14_400)];
    let mut rig = site.rig(at(0));
    let jobs = users.map(|(user, slots, _)| rig.submit(user, array(1_000_000, slots)).unwrap().job);
    let user_of = |job| jobs.iter().position(|&known| known == job).unwrap();
    let mut used = [0.0; 4];
    for second in (1200..=30 * 86_400).step_by(1200) {
        rig.set_time(at(second));
        for (key, run) in rig.runs.clone() {
            used[user_of(key.0)] += f64::from(run.allocation.slots());
            if (rig.now - run.started).seconds() >= users[user_of(key.0)].2 {
                rig.finish(key);
            }
        }
        rig.run_until_idle();
    }
    used.iter().map(|part| 100.0 * part / used.iter().sum::<f64>()).collect()
}

#[test]
fn a_month_of_backlog_follows_the_shares() {
    let mut site = Site::pool(100);
    site.config.scheduler.weight_ticket = 0.01;
    site.config.global.enforce_user = EnforceUser::Auto;
    let assert_near = |parts: Vec<f64>, shares: [f64; 4]| {
        println!("{parts:.2?} for {shares:?}");
        assert!(parts.iter().zip(shares).all(|(part, share)| (part - share).abs() < 2.0));
    };
    assert_near(month_of_backlog(&site), [25.0; 4]);

    let node = |name: &str, shares, children| ShareNode { name: name.into(), shares, children, label: 0 };
    let physics = node("physics", 60, vec![node("ann", 5, vec![]), node("ben", 1, vec![])]);
    for name in ["ann", "ben"] {
        site.config.put(Object::User(model::config::User { name: name.into(), ..Default::default() }));
    }
    site.config.put(Object::ShareTree(node(
        "Root",
        1,
        vec![physics, node("rest", 40, vec![node("default", 1, vec![])])],
    )));
    (site.config.scheduler.weight_tickets_functional, site.config.scheduler.weight_tickets_share) = (0, 10_000);
    assert_near(month_of_backlog(&site), [50.0, 10.0, 20.0, 20.0]);
}

#[test]
fn a_wide_job_is_not_starved_by_jobs_with_no_time_limit() {
    let wide_has_run = |policy: &str| {
        let mut site = Site::pool(8);
        site.set_policy(policy);
        let mut rig = site.rig(at(0));
        rig.submit("ann", array(8, 1)).unwrap();
        let wide = rig.submit("ben", array(1, 6)).unwrap().job;
        rig.submit("ann", array(1000, 1)).unwrap();
        for minute in 1..20 {
            rig.set_time(at(minute * 60));
            let oldest = rig.runs.iter().min_by_key(|(_, run)| run.started).map(|(&key, _)| key).unwrap();
            rig.finish(oldest);
            rig.run_until_idle();
        }
        rig.started.iter().any(|run| run.attempt.job == wide)
    };
    assert_eq!([wide_has_run("easy"), wide_has_run("none")], [true, false]);
}

#[test]
fn short_first_learns_whose_jobs_are_short() {
    let job = |user: &str, submitted, run| TracedJob {
        owner: owner(user),
        submitted: at(submitted),
        run: Span::from_seconds(run),
        resources: ResourceSpec { hard: vec![NameValue::new("h_rt", "10000")], ..ResourceSpec::default() },
    };
    // Both ask for the same time. When the slot comes free at 15010, the slow user has waited longer.
    let jobs = [
        job("quick", 0, 10),
        job("slow", 10, 10_000),
        job("slow", 10_010, 5000),
        job("slow", 10_020, 5000),
        job("quick", 10_030, 10),
    ];
    let wait_of_quick = |policy| {
        let mut site = Site::pool(1);
        site.set_policy(policy);
        replay(&site, &jobs, |_| {}).users["quick"].figures.max_wait_s
    };
    assert_eq!((wait_of_quick("easy"), wait_of_quick("short_first")), (9980.0, 4980.0));
}

#[test]
fn a_name_in_an_order_means_the_callers_own_jobs_even_for_a_manager() {
    use model::api::{JobAction, JobKey, JobRef, Selection};
    let mut rig = Site::pool(4).rig(at(0));
    let [_, anns] = ["root", "ann"].map(|user| rig.submit(user, array(1, 8)).unwrap().job);
    let jobs = vec![JobRef { key: JobKey::Name("work".into()), tasks: None }];
    let selection = Selection { jobs, users: Vec::new() };
    rig.ask("root", Request::ControlJobs { selection, action: JobAction::Delete { force: false } }).unwrap();
    let query = StatusQuery { users: vec!["*".into()], ..StatusQuery::default() };
    let Ok(Reply::Status(status)) = rig.ask("root", Request::Status(Box::new(query))) else { panic!("no status") };
    assert_eq!(Vec::from_iter(status.jobs.iter().map(|view| view.job.id)), [anns]);
}

#[test]
fn room_is_kept_for_a_parallel_job_that_fits_only_if_its_hosts_are_taken_in_another_order() {
    let mut site = Site::pool(8);
    site.set_policy("easy");
    for pe in site.config.pes.values_mut() {
        pe.allocation_rule = AllocationRule::FillUp;
        pe.slots = 100;
    }
    let (name, consumable) = (Name::from("licence"), Consumable::PerHost);
    site.config.put(Object::Complex(Complex { shortcut: name.clone(), name, consumable, ..Complex::default() }));
    let one_licence = vec![NameValue::new("licence", "1")];
    let global = ExecHost { hostname: "global".into(), complex_values: one_licence.clone(), ..ExecHost::default() };
    site.config.put(Object::ExecHost(global));
    site.config.admin_hosts.insert("a".into());
    site.hosts.push(("a".into(), HostFacts { processors: 4, ..HostFacts::default() }, Load::default()));
    let mut rig = site.rig(at(0));
    let mut submit = |slots, hard| {
        let resources = ResourceSpec { shape: parallel("smp", slots), hard, ..ResourceSpec::default() }.into();
        rig.submit("ann", JobSpec { name: "work".into(), resources, ..JobSpec::default() }).unwrap().job
    };
    let on_pool = |seconds| vec![NameValue::new("hostname", "pool"), NameValue::new("h_rt", seconds)];
    submit(4, on_pool("100"));
    submit(8, one_licence);
    let too_long_to_backfill = submit(1, on_pool("1000"));
    assert!(rig.runs.len() == 1 && !rig.runs.contains_key(&(too_long_to_backfill, 1)));
}

#[test]
fn a_task_goes_on_when_its_queue_is_no_longer_a_subordinate() {
    let mut site = Site::pool(1);
    let plain = Queue { qname: "urgent.q".into(), ..site.config.queues["all.q"].clone() };
    let mut above = plain.clone();
    above.subordinate_list.default = Subordination::Queues(vec![("all.q".into(), None)]);
    site.config.put(Object::Queue(above.into()));
    let mut rig = site.rig(at(0));
    let [low, _] = ["all.q", "urgent.q"].map(|queue| {
        let resources = ResourceSpec { hard_queues: vec![queue.into()], ..ResourceSpec::default() }.into();
        rig.submit("ann", JobSpec { name: "work".into(), resources, ..JobSpec::default() }).unwrap().job
    });
    assert!(rig.runs[&(low, 1)].suspension.queue);
    let edits = vec![Edit::Replace(Object::Queue(plain.into()))];
    rig.ask("root", Request::ChangeConfig { based_on: None, uids: Vec::new(), edits }).unwrap();
    assert!(!rig.runs[&(low, 1)].suspension.any());
}
