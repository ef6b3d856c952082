//! An edit is made in place. Every decision must be what it is when the whole site is compiled after each one.

use fastrand::Rng;
use gridmill_sim::replay::Site;
use gridmill_sim::rig::Rig;
use model::api::{DetailQuery, Request, Selection, StatusQuery};
use model::config::*;
use model::exec::{HostFacts, Load};
use model::job::{JobSpec, Shape, SlotRange};
use model::reservation::ReservationSpec;
use model::{Name, NameValue, ReservationId, Span, Timestamp};

const HOSTS: usize = 7;
const QUEUES: [&str; 3] = ["all.q", "a.q", "z.q"];
const USERS: [&str; 3] = ["ann", "ben", "cy"];

fn pick<T: Copy>(random: &mut Rng, all: &[T]) -> T {
    all[random.usize(..all.len())]
}

fn host(random: &mut Rng) -> Name {
    format!("h{}", random.usize(..HOSTS)).into()
}

fn set(mut object: Object, attribute: &str, text: &str) -> Object {
    let record = object.record_mut().unwrap();
    let attribute = record.attributes().iter().find(|known| known.name == attribute).unwrap();
    record.field_mut(attribute).unwrap().assign(text).unwrap();
    object
}

fn quota(random: &mut Rng) -> Object {
    let filter = |each, name: &str| Some(QuotaFilter { each, include: vec![name.into()], exclude: Vec::new() });
    let mut rule = match random.u8(..4) {
        0 => QuotaRule { hosts: filter(true, "*"), ..QuotaRule::default() },
        1 => QuotaRule { users: filter(false, "@staff"), ..QuotaRule::default() },
        2 => QuotaRule { users: filter(true, "*"), queues: filter(true, "*"), ..QuotaRule::default() },
        _ => QuotaRule { hosts: filter(false, "@some"), ..QuotaRule::default() },
    };
    let value = random.u8(2..6).to_string().into();
    rule.limits = vec![QuotaLimit { complex: "slots".into(), value, formula: None }];
    Object::QuotaSets(vec![QuotaSet { name: "q".into(), enabled: true, rules: vec![rule], ..QuotaSet::default() }])
}

/// It may well be refused.
fn edit(random: &mut Rng, config: &Config) -> Edit {
    let known = |kind, name: &str| config.get(&ObjectKey::new(kind, name)).unwrap_or(Object::template(kind, name));
    let queue = pick(random, &QUEUES);
    let host = host(random);
    let of_queue = [
        ("hostlist", "@allhosts"),
        ("hostlist", "@some h1"),
        ("slots", "2,[@some=3]"),
        ("slots", "4"),
        ("h_rt", "1000"),
        ("h_rt", "INFINITY,[h2=500]"),
        ("seq_no", "5"),
        ("priority", "3"),
        ("pe_list", "mpi"),
        ("user_lists", "staff"),
        ("user_lists", "NONE"),
        ("complex_values", "m_mem_free=4G"),
        ("complex_values", "NONE"),
        ("subordinate_list", "z.q=1"),
    ];
    let of_host = [
        ("complex_values", "slots=3"),
        ("complex_values", "m_mem_free=3G"),
        ("complex_values", "NONE"),
        ("xuser_lists", "staff"),
        ("xuser_lists", "NONE"),
    ];
    Edit::Put(match random.u8(..12) {
        0..5 => {
            let (attribute, text) = pick(random, &of_queue);
            set(known(Kind::Queue, queue), attribute, text)
        }
        5..7 => {
            let (attribute, text) = pick(random, &of_host);
            set(known(Kind::ExecHost, &host), attribute, text)
        }
        7 => set(known(Kind::HostGroup, pick(random, &["@some", "@allhosts"])), "hostlist", &format!("h0 {host}")),
        8 => set(known(Kind::Userset, "staff"), "entries", pick(random, &USERS)),
        9 => quota(random),
        10 => set(known(Kind::Pe, "mpi"), "slots", pick(random, &["3", "99"])),
        _ if random.bool() => return Edit::Remove(ObjectKey::new(Kind::Queue, queue)),
        _ => return Edit::Remove(ObjectKey::new(Kind::ExecHost, host)),
    })
}

fn job(random: &mut Rng) -> JobSpec {
    let mut spec = JobSpec { name: "work".into(), ..JobSpec::default() };
    let resources = spec.resources_mut();
    resources.request("h_rt", random.u32(100..2000));
    resources.request("m_mem_free", format!("{}M", random.u32(200..3000)));
    if random.u8(..4) == 0 {
        let slots = random.u32(2..7);
        resources.shape = Shape::Parallel { pe: "mpi".into(), slots: vec![SlotRange { min: slots, max: slots }] };
    }
    if random.u8(..4) == 0 {
        resources.hard_queues = vec![pick(random, &["*@@some", "all.q", "*@h3"]).into()];
    }
    spec
}

/// Returns all that was answered.
fn step(rig: &mut Rig, random: &mut Rng) -> String {
    rig.set_time(rig.now + Span::from_seconds(random.i64(0..30)));
    let answer = match random.u8(..16) {
        0..5 => format!("{:?}", rig.submit(pick(random, &USERS), job(random))),
        5..8 => {
            let keys = Vec::from_iter(rig.runs.keys().copied());
            if let Some(&key) = random.choice(&keys) {
                rig.finish(key);
            }
            String::new()
        }
        8..10 => {
            let capacities = vec![NameValue::new("m_mem_free", pick(random, &["4G", "8G"]))];
            let facts = HostFacts { processors: pick(random, &[2, 4]), capacities, ..HostFacts::default() };
            rig.connect(&host(random), facts, Load::default());
            String::new()
        }
        10 => {
            let start = rig.now + Span::from_seconds(200);
            let spec = ReservationSpec { start, end: start + Span::from_seconds(300), ..ReservationSpec::default() };
            let reserve = Request::Reserve { spec: spec.into(), verify_only: false };
            let delete = Request::DeleteReservation(ReservationId(random.u32(1..4).into()));
            format!("{:?}", rig.ask("root", if random.bool() { reserve } else { delete }))
        }
        _ => {
            let edits = vec![edit(random, rig.cluster.config())];
            format!("{:?}", rig.ask("root", Request::ChangeConfig { based_on: None, edits, uids: Vec::new() }))
        }
    };
    rig.run_until_idle();
    answer
}

fn all_that_shows(rig: &mut Rig) -> String {
    let status =
        StatusQuery { users: vec!["*".into()], queues: true, resources: Some(Vec::new()), ..Default::default() };
    let selection = Selection { users: vec!["*".into()], ..Selection::default() };
    let details = DetailQuery { selection, reasons: true, ..DetailQuery::default() };
    let questions = [Request::Status(status.into()), Request::Quotas, Request::Detail(details)];
    format!("{:?}", questions.map(|question| rig.ask("root", question)))
}

fn rig() -> Rig {
    let mut site = Site::pool(1);
    site.hosts.clear();
    site.config = Config::new_cell("head", "root");
    site.set_policy("easy");
    site.config.admin_hosts.extend((0..HOSTS).map(|host| format!("h{host}")));
    let queue = site.config.get(&ObjectKey::new(Kind::Queue, "all.q")).unwrap();
    site.config.put(set(queue, "load_thresholds", "NONE"));
    site.rig(Timestamp::from_seconds(1_000_000))
}

#[track_caller]
fn assert_same(in_place: &str, compiled: &str, place: std::fmt::Arguments) {
    if let Some(at) = in_place.bytes().zip(compiled.bytes()).position(|(a, b)| a != b) {
        let around = |text: &str| text[at.saturating_sub(600)..text.len().min(at + 400)].to_owned();
        panic!("{place}:\nin place: {}\n\ncompiled: {}", around(in_place), around(compiled));
    }
    assert_eq!(in_place.len(), compiled.len(), "{place}");
}

#[test]
fn edits_in_place_decide_as_a_whole_compilation_does() {
    let mut started = 0;
    for seed in 0..40 {
        let mut in_place = (rig(), Rng::with_seed(seed));
        let mut compiled = (rig(), Rng::with_seed(seed));
        for number in 0..100 {
            let answers = [&mut in_place, &mut compiled].map(|(rig, random)| step(rig, random));
            assert_same(&answers[0], &answers[1], format_args!("seed {seed}, the answer to step {number}"));
            compiled.0.cluster.compile_again();
            compiled.0.run_until_idle();
            let shown = [&mut in_place.0, &mut compiled.0].map(all_that_shows);
            assert_same(&shown[0], &shown[1], format_args!("seed {seed}, after step {number}"));
        }
        started += in_place.0.started.len();
    }
    assert!(started > 400, "only {started} tasks have started");
}

#[test]
fn a_host_that_is_removed_and_added_again_gets_the_quota_that_its_new_size_gives() {
    let mut rig = rig();
    let change = |rig: &mut Rig, edits| {
        rig.ask("root", Request::ChangeConfig { based_on: None, edits, uids: Vec::new() }).unwrap();
    };
    let connect = |rig: &mut Rig, processors: u32| {
        let load = Load { host: vec![NameValue::new("num_proc", processors.to_string())], ..Load::default() };
        rig.connect("h1", HostFacts { processors, ..HostFacts::default() }, load);
        rig.run_until_idle();
    };
    let hosts = Some(QuotaFilter { each: true, include: vec!["*".into()], exclude: Vec::new() });
    let rule = QuotaRule { hosts, limits: Notation::read("slots=$num_proc").unwrap(), ..QuotaRule::default() };
    let quota = QuotaSet { name: "q".into(), enabled: true, rules: vec![rule], ..QuotaSet::default() };
    change(&mut rig, vec![Edit::Put(Object::QuotaSets(vec![quota]))]);
    connect(&mut rig, 1);
    let work = JobSpec { name: "work".into(), ..JobSpec::default() };
    let first = rig.submit("ann", work.clone()).unwrap().job;
    rig.finish((first, 1));

    let all_hosts = |list| Edit::Put(set(Object::template(Kind::HostGroup, ALL_HOSTS), "hostlist", list));
    change(&mut rig, vec![all_hosts("NONE"), Edit::Remove(ObjectKey::new(Kind::ExecHost, "h1"))]);
    change(&mut rig, vec![Edit::Put(Object::template(Kind::ExecHost, "h1")), all_hosts("h1")]);
    connect(&mut rig, 3);
    for _ in 0..4 {
        rig.submit("ann", work.clone()).unwrap();
    }
    assert_eq!(rig.runs.len(), 3);
}
