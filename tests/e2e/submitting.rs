//! Submitting, altering and following jobs, with the real binary.

use crate::common::Cluster;
use serde_json::{Value, json};

#[test]
fn options_are_layered_and_a_windows_script_runs_with_a_warning() {
    let cluster = Cluster::up();
    cluster.write(".sge_request", "-N weakest -v A=file,B=file,C=file -j y\n");
    cluster
        .write("job.sh", "#!/bin/sh\r\n#$ -cwd -N script -v B=script,C=script\r\necho $JOB_NAME $A $B $C \"$1\"\r\n");
    let ran = cluster.sh("C=inherited qsub -terse -sync y -v C=line -V job.sh 'x  y'");
    assert_eq!((ran.status, &*ran.out), (0, "1\n"));
    assert!(ran.err.contains("CRLF"), "{ran:?}");
    assert_eq!(cluster.read("script.o1"), "script file script line x  y\n");
}

#[test]
fn sync_fails_when_its_job_is_deleted_and_deletes_it_when_interrupted() {
    let cluster = Cluster::up();
    let mut waiter = cluster.command("exec qsub -sync y -h -b y true").spawn().unwrap();
    cluster.until_state(1, "hqw");
    cluster.ok("qdel 1");
    assert_eq!(waiter.wait().unwrap().code(), Some(1));

    let mut waiter = cluster.command("exec qsub -sync y -cwd -b y sleep 600").spawn().unwrap();
    cluster.until_state(2, "r");
    cluster.ok(&format!("kill -TERM {}", waiter.id()));
    assert_eq!(waiter.wait().unwrap().code(), Some(1));
    cluster.drain();
}

#[test]
fn a_refused_alteration_does_not_release_the_job() {
    let cluster = Cluster::up();
    cluster.ok("qsub -h -cwd -l h_rt=60,h_fsize=1G -b y echo old");
    assert_eq!(cluster.sh("qalter -l nonsense=1 -h U 1").status, 1);
    assert_eq!(cluster.state(1), "hqw");
    cluster.ok("qalter -mods l_hard h_rt 90 -o out 1 -- new");
    cluster.assert_says("qstat -j 1", "h_fsize=1G,h_rt=90");
    cluster.ok("qresub 1 && gridmill wait 2");
    assert_eq!((&*cluster.read("out"), &*cluster.state(1)), ("new\n", "hqw"));
}

#[test]
fn only_the_failed_tasks_are_retried() {
    let cluster = Cluster::up();
    cluster
        .write("job.sh", "echo $JOB_ID.$SGE_TASK_ID >>ran; [ -e mended ] || [ $((SGE_TASK_ID % 3)) != 0 ] || exit 4");
    cluster.ok("qsub -cwd -j y -o /dev/null -t 1-7 -N sweep job.sh && qsub -cwd -hold_ok 1 -b y touch merged");
    let waited = cluster.sh("gridmill wait --json sweep");
    let tasks = json!([{"first": 3, "last": 3, "step": 1}, {"first": 6, "last": 6, "step": 1}]);
    let failures = json!([{"tasks": tasks, "message": "exited with status 4"}]);
    let expected =
        json!({"id": 1, "name": "sweep", "succeeded": 5, "failed": 2, "unfinished": 0, "failures": failures});
    assert_eq!((waited.status, &waited.json()["jobs"][0]), (1, &expected));
    assert_eq!(cluster.ok("gridmill wait 1.4-5"), "job 1 (sweep): 2 tasks succeeded, 0 failed");
    let dependant = cluster.sh("gridmill wait 2");
    assert!(dependant.status == 1 && dependant.out.contains("did not succeed"), "{dependant:?}");

    assert_eq!(cluster.json("touch mended; gridmill retry --json 1 -- -N again")["id"], 3);
    assert_eq!(cluster.ok("gridmill wait 3"), "job 3 (again): 2 tasks succeeded, 0 failed");
    assert_eq!(cluster.ok("grep '^3' ran | sort | xargs"), "3.3 3.6");
    assert_eq!(cluster.json("gridmill retry --json 3")["id"], Value::Null);
}

#[test]
fn waiting_gives_up_at_its_timeout_and_refuses_an_unknown_job() {
    let cluster = Cluster::up();
    let ran = cluster.sh("qsub -h -t 1-3 -b y true >/dev/null; gridmill wait --timeout 0 1");
    assert_eq!((ran.status, &*ran.out), (124, "job 1 (true): 0 tasks succeeded, 0 failed, 3 left\n"));
    let unknown = cluster.sh("gridmill wait 99");
    assert!(unknown.status == 1 && unknown.err.contains("99"), "{unknown:?}");
}

#[test]
fn the_log_tells_a_jobs_life_in_order() {
    let cluster = Cluster::up();
    cluster.write("job.sh", "[ -e tried ] || { touch tried; exit 99; }");
    cluster.ok("qsub -h -cwd job.sh && qalter -N renamed 1 && qrls 1 && gridmill wait 1");
    let log = cluster.json("gridmill log --json 1");
    let events = log["events"].as_array().unwrap().iter().map(|entry| entry["event"].as_str().unwrap());
    let events: Vec<_> = events.filter(|&event| event != "requeued").collect();
    assert_eq!(events, ["submitted", "altered", "released", "started", "ended", "started", "ended"]);
    cluster.assert_says("gridmill log renamed | tail -n 1", "succeeded");
    cluster.assert_refused("gridmill log 1.2-5", "has no tasks 2-5");
}

#[test]
fn checking_needs_no_cluster_and_fails_only_on_errors() {
    let cluster = Cluster::unstarted();
    cluster.write("odd.sh", "#!/bin/sh\n#$ -tc 2\n");
    cluster.write("bad.sh", "#!/bin/sh\n#$ -cdw\n");
    cluster.assert_says(&format!("'{}' check odd.sh", crate::common::BINARY), "warning: odd.sh:2:");
    let ran = cluster.sh(&format!("'{}' check --json odd.sh bad.sh", crate::common::BINARY));
    assert_eq!((ran.status, &ran.json()["files"][1]["errors"][0]["line"]), (1, &json!(2)));
}

#[test]
fn a_stuck_or_crashing_server_verifier_harms_only_its_own_submission() {
    let cluster = Cluster::up();
    let work = cluster.work().display().to_string();
    cluster.write(
        "jsv",
        format!(
            r#"#!/bin/sh
            jsv_on_start() {{ :; }}
            jsv_on_verify() {{
              case $(jsv_get_param N) in
                crash) exit 1 ;;
                slow) touch '{work}/stuck'; until [ -e '{work}/go' ] || [ ! -d '{work}' ]; do sleep 0.05; done ;;
              esac
              jsv_set_param A "checked${{SECRET-}}"; jsv_correct
            }}
            . "$SGE_ROOT/util/resources/jsv/jsv_include.sh"; jsv_main"#
        ),
    );
    let said = cluster.ok(
        "qconf -sconf | sed -e \"s|^jsv_url.*|jsv_url $PWD/jsv|\" -e 's/^qmaster_params.*/qmaster_params jsv_timeout=600/' \
         >global && qconf -Mconf global 2>&1",
    );
    assert!(!said.contains("no effect"), "{said}");
    let mut slow = cluster.command("qsub -h -N slow -b y true").spawn().unwrap();
    cluster.until("test -e stuck");
    let crashed = cluster.sh("qsub -N crash -b y true");
    assert!(crashed.status == 1 && crashed.err.contains("JSV"), "{crashed:?}");
    assert_eq!(cluster.ok("SECRET=1 qsub -V -terse -h -b y true"), "1");
    assert_eq!(cluster.ok("qstat -j 1 | awk '/^account/ { print $2 }'"), "checked");
    cluster.ok("qalter -o allowed 1");
    cluster.assert_refused("qalter -v A=b 1", "jsv_allowed_mod");
    cluster.ok("touch go");
    assert!(slow.wait().unwrap().success());
}

const TORQUE: &str = "eval \"$(gridmill env --torque)\";";

#[test]
fn what_a_request_says_twice_or_in_vain_is_warned_of() {
    let cluster = Cluster::up();
    cluster.write("job", "#$ -N script -l h_rt=5\n#PBS -l walltime=5\ntrue\n");
    cluster.write("twice", "#$ -o a.log\n#$ -o b.log\ntrue\n");
    let torque = |options: &str| format!("{TORQUE} qsub -h {options} job");
    let warned = [
        ("qsub -h twice".into(), "twice, line 2: -o: this replaces \"a.log\""),
        ("qsub -h -l h_rt=1,h_rt=2 job".into(), "h_rt=2 replaces \"h_rt=1\""),
        ("qsub -h -l mem_total=1M,mt=2M job".into(), "mt=2M replaces mem_total=1M"),
        ("qsub -h -l mf=1M job".into(), "mem_free reserves nothing"),
        ("qalter -l virtual_free=1M 1".into(), "virtual_free reserves nothing"),
        ("qrsub -a 209001011200 -d 60 -l mf=1M".into(), "mem_free reserves nothing"),
        ("qsub -h -tc 2 job".into(), "-tc has no effect"),
        ("qsub -h -j y -e errors job".into(), "-e has no effect"),
        ("qsub -h -hold_jid 1, job".into(), "empty entry"),
        (torque("-l walltime=1,walltime=2"), "replaces \"walltime=1\""),
        ("qsub -h -hold_jid 1-3 job".into(), "taken for a job's name"),
        (torque("-l select=1:mem=1mb,mem=2mb"), "both by itself and within select"),
        ("qsub -h -hold_jid 1_2 job".into(), "a task is written 7.2"),
        ("qsub -h -v A=1,A=2 job".into(), "A=2 replaces \"A=1\""),
        ("qsub -h -v A=1 -v A=2 job".into(), "A=2 replaces \"A=1\""),
        ("qsub -h -ac a=1,a=2 job".into(), "a=2 replaces \"a=1\""),
        (torque("-v A=1,A=2"), "A=2 replaces \"A=1\""),
        (torque("-S /bin/bash@nosuch"), "nosuch is no execution host"),
        ("qalter -o nosuch:/log 1".into(), "nosuch is no execution host"),
        (torque("-N one -N other"), "replaces \"one\""),
        (torque("-W group_list=$(id -gn),other"), "other has no effect"),
        (torque("-l nodes=1:gpus=1:exclusive_process"), "exclusive_process has no effect"),
    ];
    for (command, words) in warned {
        let ran = cluster.sh(&command);
        assert!(ran.err.contains(words), "{command}: {ran:?}");
    }
    for command in ["qsub -h -N line -l h_rt=9,mem_total=1M -j y -j yes -m b -m e job".into(), torque("-l walltime=9")]
    {
        assert_eq!(cluster.sh(&command).err, "", "{command}");
    }
    cluster.assert_refused(&torque("-l nodes=1:ppn=1:ppn=2"), "contradicts");
    for later in ["-jc big", "-masterl h_rt=1", "-par 2", "-scope master"] {
        cluster.assert_refused(&format!("qsub {later} job"), "is not supported");
    }
    cluster.assert_refused("qsub -l 'gpu=1(gpu0)' job", "cannot be chosen");
    let id = cluster.ok(&torque("-W depend=afterok:1 -W depend=afterany:2"));
    cluster.assert_says(&format!("{TORQUE} qstat -f -1 {id} | grep 'depend =' | grep afterok:1"), "afterany:2");
}

#[test]
fn a_request_for_a_load_sensors_value_is_told_that_it_reserves_nothing() {
    let cluster = Cluster::up();
    cluster.define_complex("scratch scratch MEMORY <= YES NO 0 0");
    cluster.write("sensor", "#!/bin/sh\nwhile read -r _; do printf 'begin\\nglobal:scratch:1G\\nend\\n'; done\n");
    cluster.set_global("load_report_time", "1");
    cluster.set_global("load_sensor", "$PWD/sensor");
    cluster.until("qsub -h -l scratch=1M -b y true 2>&1 | grep -q 'scratch reserves nothing'");
}
