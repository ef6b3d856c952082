//! `gridmill usage`, from the shepherd's samples to the store.

use crate::common::{Cluster, hold_memory, until};
use serde_json::{Value, json};

const MIB: u64 = 1 << 20;

fn series(cluster: &Cluster) -> Vec<Value> {
    cluster.json("gridmill usage 1 --json")["series"].as_array().unwrap().clone()
}

fn rss(sample: &Value) -> u64 {
    sample["peak_rss_bytes"].as_u64().unwrap()
}

#[test]
fn a_peak_that_has_passed_outlives_both_daemons_and_the_job() {
    let cluster = Cluster::up();
    let wait = |file: &str| format!("until [ -e {file} ]; do sleep 0.1; done");
    cluster
        .write("job", format!("(x=$(head -c 40000000 /dev/zero | tr '\\0' x); {})\n{}\n", wait("drop"), wait("end")));
    cluster.ok("qsub -cwd -N '=cmd|\"x\"' -l m_mem_free=1G,h_rt=1:0:0 job");
    until("the peak is sampled", || series(&cluster).last().is_some_and(|last| rss(last) > 38 * MIB));
    cluster.write("drop", "");
    let is_over = |last: &Value| rss(last) < 20 * MIB && last["time_s"].as_f64().unwrap() > 2.0;
    until("the peak is over", || series(&cluster).last().is_some_and(is_over));

    cluster.kill("execd");
    cluster.until("gridmill usage 1 | grep -q 'is not connected'");
    cluster.kill("master");
    cluster.ok("gridmill up");
    until("the shepherd is found again", || series(&cluster).iter().any(|sample| rss(sample) > 38 * MIB));
    cluster.write("end", "");
    cluster.drain();
    cluster.kill("master");
    cluster.ok("gridmill up");

    let (report, stored) = (cluster.json("gridmill usage 1 --json"), series(&cluster));
    assert_eq!(report["task"]["usage"]["max_rss_bytes"], stored.iter().map(rss).max().unwrap());
    assert_eq!(report["asked"], json!({ "rss_bytes": 1 << 30, "vmem_bytes": null, "wallclock_s": 3600 }));
    let text = cluster.ok("gridmill usage 1");
    assert!(
        text.contains("asked for 1.00G") && text.contains("╌ asked") && text.contains("Next time: -l m_mem_free="),
        "{text}"
    );
    let csv = cluster.ok("gridmill usage 1 --csv");
    assert_eq!(csv.lines().filter(|row| row.starts_with("1,1,\"'=cmd|\"\"x\"\"\",")).count(), stored.len(), "{csv}");
}

#[test]
fn an_array_has_a_spread_and_a_job_that_waits_has_nothing() {
    let cluster = Cluster::up();
    cluster.write("job", "head -c $((SGE_TASK_ID * 5000000)) /dev/zero >/dev/null\n");
    cluster.ok("qsub -cwd -sync y -t 1-5 job; qsub -h job");
    let spread = &cluster.json("gridmill usage 1 --json")["spread"];
    assert_eq!([&spread["tasks"], &spread["io_bytes"]["max_task"]], [5, 5]);
    // Each byte is read and written.
    assert_eq!((spread["io_bytes"]["median"].as_f64().unwrap() / 1e7).round(), 3.0);
    cluster.assert_says("gridmill usage 1", "(task 5)");
    assert_eq!(cluster.ok("gridmill usage 1 --csv | cut -d, -f2 | xargs"), "task 1 2 3 4 5");

    let one = cluster.json("gridmill usage 1.2 --json");
    assert_eq!([&one["task"]["task"], &one["spread"]], [&json!(2), &Value::Null]);
    cluster.assert_refused("gridmill usage 1.9", "has no tasks 9");
    assert!(cluster.ok("gridmill usage 2").ends_with("None of it has run."));
}

#[test]
fn a_job_succeeds_as_advised_though_no_sample_saw_its_peak() {
    let cluster = Cluster::up();
    cluster.write("job", "sleep 0.5; dd if=/dev/zero of=/dev/null bs=120M count=1 2>/dev/null\n");
    for request in ["m_mem_free=1G", "h_vmem=1G"] {
        let job = cluster.ok(&format!("qsub -terse -sync y -cwd -l {request} job | head -n 1"));
        let report = cluster.json(&format!("gridmill usage {job} --json"));
        for peak in ["max_rss_bytes", "max_vmem_bytes"] {
            assert!((120 * MIB..200 * MIB).contains(&report["task"]["usage"][peak].as_u64().unwrap()), "{report}");
        }
        let option = report["advice"][0]["option"].as_str().unwrap();
        assert!(["-l m_mem_free=160M", "-l m_mem_free=192M", "-l h_vmem=1G"].contains(&option), "{option}");
        cluster.ok(&format!("qsub -sync y -cwd {option} job"));
    }
}

#[test]
#[ignore = "needs root"]
fn advice_covers_a_peak_that_neither_a_sample_nor_one_process_shows() {
    let cluster = Cluster::up();
    cluster.write("job", "sleep 0.5; head -c 100M /dev/zero >/dev/shm/$JOB_NAME.$$; rm /dev/shm/$JOB_NAME.$$\n");
    cluster.ok("qsub -sync y -cwd -N gridmill-test job");
    let report = cluster.json("gridmill usage 1 --json");
    let option = report["advice"][0]["option"].as_str().unwrap();
    cluster.ok(&format!("qsub -sync y -cwd -N gridmill-test {option} job"));
}

#[test]
fn usage_and_advice_cover_a_jobs_steps() {
    let cluster = Cluster::up();
    cluster.write("hog", hold_memory(100, "true"));
    cluster.write("job", "qrsh -inherit -cwd $HOSTNAME sh hog && qrsh -inherit -cwd $HOSTNAME sh hog\n");
    cluster.ok("qconf -mattr pe control_slaves TRUE smp; qsub -sync y -cwd -pe smp 2 job");
    let report = cluster.json("gridmill usage 1 --json");
    assert!(report["task"]["usage"]["max_rss_bytes"].as_u64().unwrap() > 100 * MIB, "{report}");
    // The steps ran one after the other, so two slots need room for one.
    let option = report["advice"][0]["option"].as_str().unwrap();
    assert!(["-l m_mem_free=64M", "-l m_mem_free=80M"].contains(&option), "{option}");
    cluster.ok(&format!("qsub -sync y -cwd -pe smp 2 {option} job"));
}
