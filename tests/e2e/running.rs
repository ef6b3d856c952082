//! How a job runs: its shell, its TMPDIR, its usage and its limits. These hold with cgroups and without.

use crate::common::{Cluster, is_gone};

const BURN: &str = "while :; do :; done";

#[test]
fn the_first_line_picks_the_interpreter_then_dash_s_then_sh() {
    let cluster = Cluster::up();
    cluster.write("other-shell", "#!/bin/sh\necho other\n");
    cluster.write("awk.job", "#!/usr/bin/awk -f\nBEGIN { print \"awk\" }\n");
    cluster.write("plain.job", "echo sh\n");
    for words in ["-S $PWD/other-shell awk.job", "-S $PWD/other-shell plain.job", "plain.job"] {
        cluster.ok(&format!("qsub -sync y -cwd -j y -o said {words}"));
    }
    assert_eq!(cluster.read("said"), "awk\nother\nsh\n");
}

#[test]
fn a_tmpdir_is_never_one_that_was_there() {
    let cluster = Cluster::up();
    cluster.ok("mkdir kept; touch kept/file; ln -s $PWD/kept ../tmp/1.1.all.q");
    cluster.write("job", "echo $TMPDIR; ln -s $PWD/kept $TMPDIR/link; mkdir -p $TMPDIR/a/b; chmod 0 $TMPDIR/a\n");
    cluster.ok("qsub -sync y -cwd job && qsub -sync y -cwd job");
    assert!(cluster.read("job.o1").contains("/tmp/1.1.all.q.") && cluster.read("job.o2").ends_with("/tmp/2.1.all.q\n"));
    assert_eq!(cluster.ok("ls ../tmp; ls kept"), "1.1.all.q\nfile");
}

#[test]
fn a_daemonised_child_is_counted_and_ends_with_the_job() {
    let cluster = Cluster::up();
    let orphan = format!("(setsid sh -c '(ulimit -t 1; {BURN}); echo $$ >pid; exec sleep 1000' >/dev/null 2>&1 &)");
    cluster.write(
        "job",
        format!("{orphan}\nhead -c 5000000 /dev/zero >/dev/null\nuntil test -s pid; do sleep 0.05; done\n"),
    );
    cluster.ok("qsub -sync y -cwd job");
    assert!(is_gone(&cluster.read("pid")));
    let usage = cluster.client().records_of(model::JobId(1)).unwrap()[0].usage;
    assert!(usage.cpu_us > 800_000 && usage.io_bytes >= 10_000_000 && usage.max_vmem_bytes > 0, "{usage:?}");
}

#[test]
fn each_hard_limit_kills_and_says_so() {
    let cluster = Cluster::up();
    // No single process passes the limit in the last three: only the sum over the job does.
    let hold = "awk 'BEGIN { s = \"x\"; for (i = 0; i < 24; i++) s = s s; system(\"sleep 1000\") }' &";
    let jobs = [
        ("h_rt=1", "sleep 1000".into()),
        ("h_cpu=2", format!("for i in $(seq 100); do (ulimit -t 1; {BURN}); done")),
        ("h_vmem=150M", format!("for i in $(seq 12); do {hold} done; wait")),
        ("m_mem_free=64M", format!("for i in $(seq 12); do {hold} done; wait")),
    ];
    for (job, (limit, script)) in (1..).zip(&jobs) {
        cluster.write(&format!("job{job}"), script);
        cluster.ok(&format!("qsub -cwd -N job -l {limit} job{job}"));
    }
    cluster.drain();
    for (job, (limit, _)) in (1..).zip(jobs) {
        let name = limit.split('=').next().unwrap();
        assert_eq!(
            (cluster.accounted(job, "failed"), cluster.accounted(job, "exit_status")),
            ("37".into(), "137".into()),
            "{limit}"
        );
        assert!(cluster.read(format!("job.e{job}")).contains(&format!("against its limit {name}=")), "{limit}");
        cluster.assert_says(&format!("gridmill why {job}"), name);
    }
}

#[test]
fn reserved_memory_is_debited_and_page_cache_is_not_charged() {
    let cluster = Cluster::up();
    cluster.offer("m_mem_free=100M");
    cluster.ok("qsub -cwd -l m_mem_free=60M -b y 'until test -e go; do sleep 0.05; done; dd if=/dev/zero of=big bs=1M count=100 oflag=sync'");
    cluster.ok("qsub -cwd -l m_mem_free=60M -b y true");
    cluster.until_state(1, "r");
    assert!(cluster.state(2) == "qw" && cluster.ok("gridmill why 2").contains("m_mem_free"));
    // On tmpfs, a file is memory in use.
    if cluster.ok("stat -f -c %T .") == "tmpfs" {
        cluster.ok("ln -s /dev/null big");
    }
    cluster.ok("touch go; gridmill wait 1 2");
}

#[test]
fn methods_stand_in_for_signals() {
    let cluster = Cluster::up();
    cluster.write("method", "#!/bin/sh\necho $1 $2 >>log; kill -$1 -$3\n");
    for (method, signal) in [("suspend", "STOP"), ("resume", "CONT"), ("terminate", "TERM")] {
        cluster
            .ok(&format!("qconf -mattr queue {method}_method \"$PWD/method {signal} \\$job_name \\$job_pid\" all.q"));
    }
    cluster.ok("qsub -cwd -N 'a;b' -b y 'echo $$ >pid; exec sleep 1000'");
    cluster.until("test -s pid");
    cluster.ok("qmod -sj 1");
    cluster.until("grep -q '^State:.T' /proc/$(cat pid)/status");
    cluster.ok("qmod -usj 1");
    cluster.until("grep -q '^State:.S' /proc/$(cat pid)/status");
    cluster.ok("qdel 1");
    cluster.drain();
    assert_eq!(
        (cluster.read("log").as_str(), cluster.accounted(1, "exit_status").as_str()),
        ("STOP a;b\nCONT a;b\nTERM a;b\n", "143")
    );
}

#[test]
fn mail_is_one_subject_and_one_address() {
    let cluster = Cluster::up();
    cluster.write(
        "mailer",
        format!(
            "#!/bin/sh\ncd {}; cat >>bodies; printf '[%s]' \"$@\" >>calls; echo >>calls\n",
            cluster.work().display()
        ),
    );
    assert_eq!(cluster.set_global("mailer", "$PWD/mailer").status, 0);
    cluster.assert_refused("qsub -m e -M -oQ/tmp -b y true", "-oQ/tmp");
    cluster.ok("qsub -cwd -m e -M ann@example.org -N '$(id);-s' -b y exit 3");
    cluster.until("test $(wc -l <calls) = 1");
    assert_eq!(cluster.read("calls"), "[-s][Job 1 ($(id);-s) Complete][ann@example.org]\n");
    assert!(cluster.read("bodies").contains("Exit Status      = 3"));

    cluster.set_global("administrator_mail", "admin@example.org");
    cluster.ok("qconf -mattr queue prolog /bin/false all.q; qsub -cwd -N other -b y true");
    cluster.until("test $(wc -l <calls) = 2");
    assert!(cluster.read("calls").ends_with("[-s][Job 2 (other) Set its queue in error state][admin@example.org]\n"));
    assert!(cluster.read("bodies").contains("the prolog ended with status 1"));
}

#[test]
fn what_scripts_read_of_arrays_and_reruns_is_as_in_grid_engine() {
    let cluster = Cluster::up();
    cluster.ok("qsub -cwd -r y -t 1-2 -b y sleep 300");
    cluster.until_state(1, "r");
    assert_eq!(
        cluster.ok("qmod -sj 1 | cut -d' ' -f3- | xargs"),
        "suspended job-array task 1.1 suspended job-array task 1.2"
    );
    assert_eq!(cluster.ok("qmod -usj 1 >/dev/null; qmod -cj 1"), "Job 1 is not in error state");
    assert_eq!(cluster.ok("qrls 1.9"), "");
    cluster.ok("qmod -rj 1.1");
    cluster.until("qacct -j 1");
    assert_eq!([cluster.accounted(1, "failed"), cluster.accounted(1, "exit_status")], ["25", "0"]);
    cluster.assert_says("qresub -h n 1", "Your job-array 2");
}

#[test]
fn a_binary_job_has_a_login_shell_where_a_script_would() {
    let cluster = Cluster::up();
    assert_eq!(cluster.set_global("login_shells", "sh").status, 0);
    let name = "rm -f out; qsub -sync y -cwd -o out -S /bin/sh -b y 'echo $0' >/dev/null; tail -n 1 out";
    assert_eq!(cluster.ok(name), "/bin/sh");
    cluster.ok("qconf -mattr queue shell_start_mode posix_compliant all.q");
    assert_eq!(cluster.ok(name), "-sh");
    assert_eq!(cluster.ok("qrsh -v QRSH_WRAPPER=/bin/echo true x"), "true x");
}
