//! `qconf`, `gridmill config` and `gridmill doctor` against a real cluster.

use crate::common::Cluster;

#[test]
fn changes_made_at_once_are_all_kept_and_outlive_the_master() {
    let cluster = Cluster::up();
    cluster.ok("for n in 1 2 3 4 5 6 7 8; do qconf -aattr queue owner_list u$n all.q & done; wait");
    cluster.kill("master");
    cluster.ok("gridmill up");
    let owners = cluster.ok("qconf -sq all.q | sed -n 's/^owner_list *//p' | xargs -n 1 | sort | xargs");
    assert_eq!(owners, "u1 u2 u3 u4 u5 u6 u7 u8");
}

#[test]
fn an_edit_does_not_overwrite_a_change_made_meanwhile_and_is_not_lost() {
    let cluster = Cluster::up();
    cluster.write("editor", "#!/bin/sh\nqconf -mattr queue seq_no 7 all.q\nsed -i 's/^slots.*/slots 9/' \"$1\"\n");
    let ran = cluster.sh("TMPDIR=$PWD EDITOR=./editor qconf -mq all.q");
    assert!(ran.status == 1 && ran.err.contains("meanwhile"), "{ran:?}");
    assert!(cluster.read(ran.err.split_whitespace().last().unwrap()).contains("slots 9"));
    assert_eq!(cluster.ok("qconf -sq all.q | grep -E '^(seq_no|slots)' | xargs"), "seq_no 7 slots 4");
}

#[test]
fn the_doctor_passes_a_new_cell_and_its_mends_work() {
    let cluster = Cluster::up();
    // Whether a cgroup can be made depends on who runs the tests.
    let findings = || {
        let ran = cluster.sh("gridmill doctor --json");
        let report = ran.json();
        assert_eq!(report["containment"][0]["hosts"][0], cluster.host);
        let found =
            report["findings"].as_array().unwrap().iter().filter(|finding| finding["check"] != "host-uncontained");
        (ran.status, found.cloned().collect::<Vec<_>>())
    };
    assert_eq!(findings(), (0, Vec::new()));

    cluster.write("gpu", "name gpu\nshortcut gpu\nconsumable JOB\ndefault NONE\n");
    cluster.ok("qconf -Mce gpu && qsub -cwd -l gpu=1 -b y true");
    let (status, found) = findings();
    assert_eq!(status, 1);
    assert_eq!([&found[0]["check"], &found[1]["check"]], ["job-never-runs", "consumable-default-none"]);
    cluster.ok(&format!("qdel 1 && {}", found[1]["mend"].as_str().unwrap()));
    assert_eq!(findings(), (0, Vec::new()));
}

#[test]
fn each_mend_of_the_doctors_removes_its_finding() {
    let cluster = Cluster::up();
    let mend_of = |check: &str| {
        let report = cluster.json("gridmill doctor --json");
        let finding = report["findings"].as_array().unwrap().iter().find(|finding| finding["check"] == check);
        finding.map(|finding| finding["mend"].as_str().unwrap().to_owned())
    };
    let copy = |show: &str, edit: &str, load: &str| format!("qconf {show} | sed '{edit}' >copy && qconf {load} copy");
    let adjust = copy("-ssconf", "s/^job_load_adjustments.*/job_load_adjustments load_avg=5000/", "-Msconf");
    let traps = [
        ("memory-default-zero", "qconf -mattr complex consumable YES h_vmem".into()),
        ("memory-without-capacity", "true".into()),
        (
            "consumable-per-slot",
            "qconf -mattr complex consumable YES gpu; qconf -mattr queue complex_values gpu=1 all.q".into(),
        ),
        ("pe-in-no-queue", copy("-sp smp", "s/^pe_name.*/pe_name orte/", "-Ap")),
        ("load-caps-slots", adjust + " && qconf -mattr queue load_thresholds load_avg=9000 all.q"),
        ("host-oversubscribed", copy("-sq all.q", "s/^qname.*/qname low.q/; s/^slots.*/slots 5000/", "-Aq")),
        (
            "job-in-error",
            "qsub -cwd -o logs/out -b y true; until qstat | grep -q Eqw; do sleep 0.1; done; mkdir logs".into(),
        ),
    ];
    for (check, trap) in traps {
        cluster.ok(&trap);
        let mend = mend_of(check).unwrap_or_else(|| panic!("{check} is not found"));
        cluster.ok(&mend.replace("SIZE", "4G").replace("HOST", &cluster.host).replace("QUEUE", "all.q"));
        assert_eq!(mend_of(check), None);
    }
    cluster.ok("qsub -cwd -o more/out -b y true; qsub -cwd -hold_jid 2 -b y true");
    cluster.until_state(2, "Eqw");
    assert_eq!(mend_of("job-waits-on-error").unwrap(), "qmod -cj 2");
    cluster.kill("execd");
    crate::common::until("the host is missed", || mend_of("host-silent").is_some());
}

#[test]
fn settings_that_would_do_nothing_are_named() {
    let cluster = Cluster::up();
    cluster.write("quota", "{\n name memory\n enabled true\n limit users * to mem_free=1G\n}\n");
    cluster.assert_says("qconf -Arqs quota 2>&1", "memory/1: mem_free is not consumable");

    assert!(cluster.set_global("administrator_mail", "-foo").err.contains("\"-foo\" is no mail address"));
    cluster.set_global("mailer", "/no/mailer");
    cluster.set_global("administrator_mail", "admin@example.org");
    cluster.until("gridmill doctor | grep -q 'the mailer /no/mailer is no program'");
    cluster.set_global("mailer", "true");
    cluster.until("! gridmill doctor | grep -q mailer");

    let torque = "eval \"$(gridmill env --torque)\";";
    let twice = format!("{torque} qmgr -c 'set server resources_max.walltime=5,resources_max.walltime=10'");
    cluster.assert_refused(&twice, "resources_max.walltime is given two values");
    cluster.assert_says(&format!("{torque} setres -u dave@ad.example.org -d 1:00 ALL"), "'dave_ad.example.org.0'");
}

#[test]
fn a_sensors_line_that_is_left_out_is_logged_once() {
    let cluster = Cluster::up();
    let report = "begin\\nlocalhost:seats:1\\nseats 2\\nend\\n";
    cluster.write("sensor", format!("#!/bin/sh\nwhile read -r _; do printf '{report}'; echo >>\"$0.runs\"; done\n"));
    cluster.set_global("load_report_time", "1");
    cluster.set_global("load_sensor", "$PWD/sensor");
    cluster.until("test $(wc -l <sensor.runs) -ge 3");
    for words in ["localhost is neither", "not of the form host:name:value"] {
        assert_eq!(cluster.ok(&format!("cat \"$GRIDMILL_ROOT\"/hosts/*/execd.log | grep -c '{words}'")), "1");
    }
}

#[test]
fn own_settings_are_set_by_key_logged_exported_and_shown_by_qconf() {
    let cluster = Cluster::up();
    cluster.ok("gridmill config export before && gridmill config set policy=short_first keep_history_days=90");
    cluster.assert_says("qconf -ssconf", "POLICY=short_first");
    cluster.assert_says("gridmill config log -n 1", "KEEP_HISTORY_DAYS=90");
    assert_eq!(cluster.json("gridmill config get policy --json")["settings"][0]["value"], "short_first");
    cluster.assert_refused("gridmill config set policy=easy max_wiat=1h", "did you mean \"max_wait\"?");
    cluster.assert_refused("gridmill config set policy", "KEY=VALUE");
    assert_eq!(cluster.set_master_params("none").status, 0);
    assert_eq!(cluster.ok("gridmill config get keep_history_days"), "infinity");

    cluster.ok("gridmill config set max_tasks=1 --queue all.q && gridmill config set properties=ib --host @allhosts");
    cluster.assert_says("gridmill config log -n 2", "added admission rules all.q");
    cluster.assert_says("gridmill config log -n 2 --json", "\"intake\"");
    cluster.ok("qconf -sq all.q | sed 's/^seq_no.*/seq_no 4/' >queue && qconf -Mq queue && qsub -h -q all.q -b y true");
    cluster.assert_refused("qsub -h -q all.q -b y true", "at most 1 jobs");

    let all = "gridmill config get; gridmill config get --queue all.q; gridmill config get --host @allhosts";
    let set = cluster.ok(all);
    assert!(set.contains(&format!("{} properties=ib", cluster.host)), "{set}");
    cluster.ok("gridmill config export after && gridmill config apply before");
    assert_eq!(cluster.ok("gridmill config get policy; gridmill config get max_tasks --queue all.q"), "easy\nNONE");
    cluster.ok("gridmill config apply after && gridmill down && gridmill up");
    assert_eq!(cluster.ok(all), set);
}

#[test]
fn a_namesake_in_the_value_of_an_attribute_is_refused() {
    let cluster = Cluster::up();
    cluster.ok("gridmill host invite n1.a.example.org; qconf -aattr hostgroup hostlist n1.a.example.org @allhosts");
    for edit in
        ["-dattr hostgroup hostlist n1.b.example.org @allhosts", "-aattr queue slots '[n1.b.example.org=7]' all.q"]
    {
        let ran = cluster.sh(&format!("qconf {edit}"));
        assert!(ran.status == 1 && ran.err.contains("n1.a.example.org"), "{ran:#?}");
    }
}
