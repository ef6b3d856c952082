use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::config::*;
use crate::{NameValue, Span, Spelled};

fn cell() -> Config {
    let mut config = Config::new_cell("head", "root");
    for (kind, name) in
        [(Kind::ExecHost, "node1"), (Kind::Project, "chips"), (Kind::User, "ann"), (Kind::Userset, "staff")]
    {
        config.put(Object::template(kind, name));
    }
    config
}

/// The object of that name, or a new one, with these lines set.
fn with(config: &Config, kind: Kind, name: &str, lines: &[&str]) -> Edit {
    let mut object = config.get(&ObjectKey::new(kind, name)).unwrap_or_else(|| Object::template(kind, name));
    let record = object.record_mut().unwrap();
    for (field, text) in lines.iter().map(|line| line.split_once(' ').unwrap()) {
        record.set(record.attribute(field).unwrap(), text).unwrap();
    }
    Edit::Put(object)
}

fn set(config: &mut Config, kind: Kind, name: &str, lines: &[&str]) -> Vec<String> {
    let edited = config.edited(vec![with(config, kind, name, lines)]).unwrap();
    *config = edited.config;
    edited.warnings
}

fn remove(kind: Kind, name: &str) -> Edit {
    Edit::Remove(ObjectKey::new(kind, name))
}

#[track_caller]
fn refuses(config: &Config, edit: Edit, words: &str) {
    let said = config.edited(vec![edit]).expect_err("it was accepted").to_string();
    assert!(said.contains(words), "{said}");
}

#[test]
fn a_new_cell_is_valid_and_warns_of_nothing() {
    let edited = Config::default().edited(cell().objects().map(Edit::Put).collect()).unwrap();
    assert_eq!((edited.config, edited.warnings), (cell(), Vec::new()));
}

#[test]
fn names_must_stand_for_something() {
    let config = cell();
    for (kind, name, line, words) in [
        (
            Kind::Queue,
            "all.q",
            "pe_list smp,[node1=mpj]",
            "pe_list: parallel environment \"mpj\" does not exist; did you mean \"mpi\"?",
        ),
        (Kind::Queue, "all.q", "slots 1,[@big=2]", "slots: host group \"@big\""),
        (Kind::Queue, "all.q", "load_thresholds heat=1", "complex \"heat\""),
        (Kind::Queue, "all.q", "complex_values h_vmem=lots", "h_vmem: \"lots\" is not a size"),
        (Kind::Queue, "all.q", "complex_values slots", "has no value"),
        (Kind::ExecHost, "node1", "complex_values slots=-1", "negative"),
        (Kind::Scheduler, "", "load_formula np_load_avg+arch", "\"arch\" is not a number"),
        (Kind::Scheduler, "", "job_load_adjustments heat=1", "complex \"heat\""),
        (Kind::Global, "", "auto_user_default_project none_such", "project \"none_such\""),
    ] {
        refuses(&config, with(&config, kind, name, &[line]), words);
    }
    refuses(&config, Edit::Add(Object::Manager("@bosses".into())), "userset \"bosses\"");
    assert!(config.edited(vec![with(&config, Kind::Queue, "all.q", &["hostlist future1"])]).is_ok());
}

#[test]
fn what_is_in_use_cannot_go_and_the_error_names_each_user() {
    let mut config = cell();
    set(&mut config, Kind::Queue, "all.q", &["user_lists NONE,[node1=staff]"]);
    set(&mut config, Kind::Project, "chips", &["xacl staff"]);
    set(&mut config, Kind::HostGroup, "@allhosts", &["hostlist node1"]);
    refuses(&config, remove(Kind::Userset, "staff"), "user_lists of queue \"all.q\", xacl of project \"chips\"");
    refuses(&config, remove(Kind::ExecHost, "node1"), "queue \"all.q\" (through @allhosts)");
    assert!(config.edited(vec![remove(Kind::ExecHost, "node1"), remove(Kind::Queue, "all.q")]).is_ok());
    for (kind, name) in
        [(Kind::ExecHost, "global"), (Kind::Manager, "root"), (Kind::Complex, "h_rt"), (Kind::Pe, "smp")]
    {
        refuses(&config, remove(kind, name), name);
    }
}

#[test]
fn a_complex_keeps_a_definition_that_suits_its_uses() {
    let mut config = cell();
    set(&mut config, Kind::Complex, "rack", &["shortcut rk", "type STRING", "relop ==", "default NONE"]);
    set(&mut config, Kind::ExecHost, "node1", &["complex_values rk=east"]);
    assert_eq!(config.exec_hosts["node1"].complex_values, [NameValue::new("rack", "east")]);
    refuses(&config, remove(Kind::Complex, "rack"), "execution host \"node1\"");
    for (name, line, words) in [
        ("rack", "type INT", "does not suit execution host \"node1\""),
        ("rack", "consumable YES", "cannot be used up"),
        ("rack", "shortcut h", "already stands for \"hostname\""),
        ("rack", "relop EXCL", "== or !="),
        ("h_rt", "type INT", "stays TIME"),
        ("h_vmem", "default 1G", "only a consumable"),
        ("slots", "consumable JOB", "write YES"),
    ] {
        refuses(&config, with(&config, Kind::Complex, name, &[line]), words);
    }
}

#[test]
fn groups_and_subordinates_form_no_cycle_and_groups_nest_within_the_limit() {
    let mut config = cell();
    set(&mut config, Kind::HostGroup, "@g1", &[]);
    for level in 2..=MAX_NESTING {
        set(&mut config, Kind::HostGroup, &format!("@g{level}"), &[&format!("hostlist @g{}", level - 1)]);
    }
    refuses(&config, with(&config, Kind::HostGroup, "@g1", &["hostlist @g2"]), "@g1 -> @g2 -> @g1");
    refuses(&config, with(&config, Kind::HostGroup, "@g1", &["hostlist @allhosts"]), "deeper than the limit");
    set(&mut config, Kind::Queue, "fast.q", &["subordinate_list slots=2(all.q)"]);
    refuses(
        &config,
        with(&config, Kind::Queue, "all.q", &["subordinate_list slots=2(fast.q)"]),
        "all.q -> fast.q -> all.q",
    );
    refuses(&config, with(&config, Kind::Queue, "all.q", &["subordinate_list all.q=1"]), "all.q -> all.q");
    set(&mut config, Kind::Queue, "fast.q", &["subordinate_list all.q=1"]);
    set(&mut config, Kind::Queue, "all.q", &["subordinate_list fast.q=1"]);
}

#[test]
fn a_user_has_one_department() {
    let mut config = cell();
    set(&mut config, Kind::Userset, "physics", &["type DEPT", "entries ann"]);
    set(&mut config, Kind::Userset, "staff", &["entries ann"]);
    refuses(&config, with(&config, Kind::Userset, "staff", &["type ACL DEPT"]), "already in department \"physics\"");
}

#[test]
fn values_that_no_file_could_hold_are_refused() {
    let config = cell();
    let pe = Pe { pe_name: "mpi".into(), ..Pe::default() };
    let mut queue = Queue::named("all.q");
    queue.h_rt.default = Spelled::new(Span(-5), "60");
    for (object, words) in [
        (Object::Pe(Pe { allocation_rule: AllocationRule::PerHost(0), ..pe.clone() }), "allocation_rule"),
        (Object::Pe(Pe { qsort_args: Some("a\nslots 9".into()), ..pe.clone() }), "control character"),
        (Object::Pe(Pe { pe_name: "../mpi".into(), ..pe }), "pe_name"),
        (Object::Queue(Box::new(queue)), "h_rt"),
        (
            Object::Scheduler(Box::new(SchedulerConfig { weight_ticket: f64::NAN, ..Default::default() })),
            "weight_ticket",
        ),
        (Object::template(Kind::ExecHost, "Node1.example.org"), "lower case"),
        (Object::AdminHost("a b".into()), "not a host name"),
    ] {
        refuses(&config, Edit::Put(object), words);
    }
}

#[test]
fn a_value_that_would_not_do_what_it_seems_to_is_warned_of_or_refused() {
    let mut config = cell();
    for (kind, name, line, words) in [
        (Kind::Queue, "all.q", "complex_values h_rt=10", "set the queue's own h_rt"),
        (Kind::ExecHost, "node1", "complex_values mem_free=64G", "jobs reserve none of it"),
    ] {
        let warnings = set(&mut config, kind, name, &[line]).join("\n");
        assert!(warnings.contains(words), "{line}: {warnings}");
    }
    let numbered = with(&config, Kind::HostGroup, "@numbered", &["hostlist 10.77.0.11"]);
    refuses(&config, numbered, "10.77.0.11 is an address");
    for line in ["complex_values gpu=1(gpu0[device=/dev/nvidia0])", "complex_values gpu=2(gpu0:SCCcc gpu1:SccCC)"] {
        refuses(&config, with(&config, Kind::ExecHost, "node1", &[line]), "write its name alone");
    }
    let rules = ["users {*} to slots=1", "users {*} to h_vmem=1G"].map(|rule| QuotaRule::read(rule).unwrap()).into();
    let sets = Object::QuotaSets(vec![QuotaSet { name: "each".into(), rules, ..QuotaSet::default() }]);
    assert!(config.edited(vec![Edit::Put(sets)]).unwrap().warnings[0].contains("each/2 never applies"));
}

#[test]
fn a_resource_that_is_amended_under_its_name_and_its_shortcut_is_refused() {
    let mut host = ExecHost::default();
    let record: &mut dyn Record = &mut host;
    let change = Amendment { how: Amend::Modify, on: None, text: "mem_free=1G,mf=2G" };
    let problem = record.amend(record.attribute("complex_values").unwrap(), change, &cell()).unwrap_err();
    assert!(problem.contains("two values"), "{problem}");
}

#[test]
fn a_setting_without_effect_warns_when_it_changes() {
    let mut config = cell();
    let lines = ["schedule_interval 0:0:1", "params POLICY=short_first,MONITOR=1", "maxujobs 3"];
    let warnings = set(&mut config, Kind::Scheduler, "", &lines).join("\n");
    assert_eq!(warnings.lines().count(), 2);
    assert!(
        warnings.contains("schedule_interval is kept") && warnings.contains("params MONITOR is kept"),
        "{warnings}"
    );
    assert_eq!(set(&mut config, Kind::Scheduler, "", &["maxujobs 4"]), [""; 0]);
}

#[test]
fn a_weight_of_usage_that_is_not_counted_warns_unless_it_is_0() {
    let mut config = cell();
    let warnings = set(&mut config, Kind::Scheduler, "", &["usage_weight_list wallclock=1,cpu=1,gpu=0"]);
    assert!(warnings.len() == 1 && warnings[0].contains("usage_weight_list wallclock is kept"), "{warnings:?}");
    assert_eq!(set(&mut config, Kind::Scheduler, "", &["maxujobs 4"]), [""; 0]);
}

#[test]
fn quota_rules_name_complexes_and_work_formulas_out_per_host() {
    let quota = |rule| {
        let set = QuotaSet { name: "cap".into(), rules: vec![QuotaRule::read(rule).unwrap()], ..QuotaSet::default() };
        Edit::Put(Object::QuotaSets(vec![set]))
    };
    let config = cell();
    refuses(&config, quota("to heat=1"), "cap/1: complex \"heat\"");
    refuses(&config, quota("to slots=$num_proc"), "hosts {*}");
    refuses(&config, quota("hosts {*} to slots=$cores*2"), "\"cores\"");
    let edited = config.edited(vec![quota("users @stuff to mf=1G")]).unwrap();
    assert_eq!(edited.config.quota_sets[0].rules[0].limits[0].complex, "mem_free");
    assert!(edited.warnings[0].contains("cap/1: mem_free is not consumable"));
    assert!(edited.warnings[1].contains("did you mean \"staff\""));
}

#[test]
fn the_share_tree_holds_known_leaves_once() {
    let node = |name: &str, children| ShareNode { name: name.into(), shares: 1, children, label: 0 };
    let tree = |children| Edit::Put(Object::ShareTree(node("Root", children)));
    let ann = || node("ann", Vec::new());
    let config = cell();
    refuses(&config, tree(vec![node("lab", vec![node("bo", Vec::new())])]), "/lab/bo");
    refuses(&config, tree(vec![node("lab", vec![ann()]), ann()]), "already has a node");
    refuses(&config, tree(vec![(0..MAX_NESTING).fold(ann(), |child, _| node("lab", vec![child]))]), "deeper");
    let config = config.edited(vec![tree(vec![node("chips", vec![ann()]), ann()])]).unwrap().config;
    refuses(&config, remove(Kind::User, "ann"), "the share tree, as /chips/ann");
    refuses(&config, remove(Kind::Project, "chips"), "the share tree");
}

#[test]
fn calendars_are_read_into_days_and_seconds() {
    let mut config = cell();
    set(&mut config, Kind::Calendar, "night", &["year 2.jan.1970-3.1.1970=on", "week fri-mon=20:30-6=suspended 12-13"]);
    let Calendar { year, week, .. } = &config.calendars["night"];
    let entry = |days: &[_], times: &[_], state| CalendarEntry { days: days.into(), times: times.into(), state };
    assert_eq!(year.value, [entry(&[(1, 2)], &[], CalendarState::On)]);
    let weekend = entry(&[(4, 6), (0, 0)], &[(73800, 21600)], CalendarState::Suspended);
    assert_eq!(week.value, [weekend, entry(&[], &[(43200, 46800)], CalendarState::Off)]);
    for (attribute, bad) in
        [(1, "mon"), (1, "30.2.2030"), (2, "1.1.2030"), (2, "mon=25-26"), (2, "mon=closed"), (2, "=")]
    {
        assert!(Calendar::default().as_record_mut().set(&Calendar::ATTRIBUTES[attribute], bad).is_err(), "{bad}");
    }
}

#[test]
fn lists_and_overrides_are_amended_in_place() {
    let (config, mut queue) = (cell(), Queue::named("q"));
    let mut amend = |field, how, on: Option<&str>, text| {
        let (record, on) = (queue.as_record_mut(), on.map(Into::into));
        let attribute = record.attribute(field).unwrap();
        record
            .amend(attribute, Amendment { how, on: on.as_ref(), text }, &config)
            .map(|_| record.shown(attribute).unwrap())
    };
    assert_eq!(amend("slots", Amend::Modify, Some("n1"), "4").unwrap(), "1,[n1=4]");
    assert_eq!(amend("slots", Amend::Add, None, "[@big=8]").unwrap(), "1,[@big=8],[n1=4]");
    assert_eq!(amend("slots", Amend::Delete, None, "[N1.example.org=4]").unwrap(), "1,[@big=8]");
    assert!(amend("slots", Amend::Delete, None, "1").is_err());
    assert_eq!(amend("load_thresholds", Amend::Add, None, "nla=9,mf=1G").unwrap(), "np_load_avg=1.75,mem_free=1G");
    assert_eq!(amend("load_thresholds", Amend::Modify, None, "mf=2G").unwrap(), "np_load_avg=1.75,mem_free=2G");
    assert_eq!(amend("load_thresholds", Amend::Delete, None, "nla").unwrap(), "mem_free=2G");
    assert_eq!(amend("subordinate_list", Amend::Add, None, "a=2 b").unwrap(), "a=2, b");
    assert_eq!(amend("subordinate_list", Amend::Delete, None, "a,b").unwrap(), "NONE");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_text_panics_and_what_is_accepted_reads_back(text in r"([a-c0-9=,:@$*+.() \[\]#é-]|mon|on|NONE|slots=|1\.1\.2030){0,9}") {
        use Kind::*;
        for kind in [Complex, ExecHost, Queue, Pe, Userset, Calendar, Checkpoint, HostConfig, Scheduler] {
            let mut object = Object::template(kind, "x");
            let Some(record) = object.record_mut() else { continue };
            for attribute in record.attributes() {
                if record.set(attribute, text.trim()).is_ok() {
                    let (shown, standard) = (record.shown(attribute).unwrap(), record.standard(attribute));
                    prop_assert_eq!(record.set(attribute, &shown), Ok(()));
                    prop_assert_eq!(record.standard(attribute), standard);
                }
            }
        }
        let _ = QuotaRule::read(&text);
    }
}
