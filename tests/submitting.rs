//! Submitting, altering and following jobs, with the real binary.

mod common;

use common::Cluster;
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
fn a_job_that_can_never_run_is_warned_of_or_refused() {
    let cluster = Cluster::up();
    let warned = cluster.sh("qsub -terse -l arch=abacus -b y true");
    assert!(warned.out == "1\n" && warned.err.contains("arch"), "{warned:?}");
    let refused = cluster.sh("qsub -w e -l arch=abacus -b y true");
    assert!(refused.status == 1 && refused.out.is_empty() && refused.err.contains("no suitable queues"), "{refused:?}");
    assert_eq!(cluster.sh("qalter -w p 1").status, 1);
    assert_eq!(cluster.ok("qalter -w v -l h_rt=60 1"), "verification: found suitable queue(s)");
    assert_eq!(cluster.state(1), "qw");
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
    cluster.assert_says(&format!("'{}' check odd.sh", common::BINARY), "warning: odd.sh:2:");
    let ran = cluster.sh(&format!("'{}' check --json odd.sh bad.sh", common::BINARY));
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

#[test]
fn a_reservation_is_booked_listed_and_cancelled() {
    let cluster = Cluster::up();
    cluster.ok("qconf -mattr queue qtype BATCH all.q");
    cluster.assert_refused("qrsub -now y -d 60", "no suitable queues");
    cluster.ok("qrsub -N 'a<b' -a 209001011200 -d 1:00:00 -pe smp 4");
    assert_eq!(cluster.sh("qrsub -w v -a 209001011230 -d 60").status, 1);
    cluster.assert_says("qrstat -xml -ar 1", "<name>a&lt;b</name>");
    assert!(cluster.ok("qmod -d all.q; qrstat -explain").ends_with("is disabled"));
    cluster.ok("qrdel 'a*'");
    assert_eq!(cluster.ok("qrstat"), "");
}

#[test]
fn success_is_awaited_of_the_latest_finished_job_of_a_name() {
    let cluster = Cluster::up();
    assert_eq!(cluster.sh("qsub -hold_ok step -b y true").status, 1);
    cluster.sh("qsub -sync y -cwd -N step -b y false");
    cluster.ok("qsub -cwd -hold_ok step -b y touch after_failure");
    cluster.ok("qsub -sync y -cwd -N step -b y true && qsub -sync y -cwd -hold_ok 'st*' -b y touch after_success");
    cluster.drain();
    assert_eq!(cluster.ok("ls after_*"), "after_success");
}
