//! The stated limits: what is just within one is taken, and what is past it is refused by name. And the limits of jobs:
//! a healthy job is not killed, and one that is killed is told by which.

use crate::common::{Cluster, hold_memory};

#[test]
fn a_script_or_an_option_file_is_read_only_as_far_as_the_limit() {
    let cluster = Cluster::up();
    for endless in ["yes | qsub", "qsub /dev/zero", "qsub -@ /dev/zero -b y true"] {
        cluster.assert_refused(endless, "limit of 32 MiB");
    }
}

#[test]
fn an_environment_is_refused_only_if_no_program_could_be_given_it() {
    let cluster = Cluster::up();
    let submit = |count: usize, bytes: usize| {
        let variable = |number| format!("-v V{number:02}={}\n", "x".repeat(bytes - "V00=\0".len()));
        cluster.write("options", (0..count).map(variable).collect::<String>());
        "qsub -sync y -cwd -@ options -b y true"
    };
    cluster.ok(submit(8, 128 << 10));
    cluster.assert_refused(submit(1, (128 << 10) + 1), "limit of 128 KiB");
    cluster.assert_refused(submit(49, 128 << 10), "limit of 6 MiB");
}

#[test]
fn arrays_expressions_and_host_groups_have_limits() {
    let cluster = Cluster::up();
    cluster.ok("qsub -h -t 1-10000000 -b y true");
    cluster.assert_refused("qsub -h -t 1-2147483647 -b y true", "max_aj_tasks allows 10000000");

    let nested =
        |option: &str, depth| format!("qsub -h {option}'{}*{}' -b y true", "(".repeat(depth), ")".repeat(depth));
    for option in ["-l arch=", "-q ", "-q all.q@"] {
        cluster.ok(&nested(option, 64));
        cluster.assert_refused(&nested(option, 65), "limit of 64");
    }

    let group = |depth: u32| {
        let member = if depth == 1 { "NONE".into() } else { format!("@g{}", depth - 1) };
        format!("printf 'group_name @g{depth}\\nhostlist {member}\\n' >group && qconf -Ahgrp group")
    };
    cluster.ok(&(1..=32).map(group).collect::<Vec<_>>().join(" && "));
    cluster.assert_refused(&group(33), "limit of 32");
}

#[test]
fn recipients_are_few_and_are_neither_files_nor_commands() {
    let cluster = Cluster::up();
    cluster.ok("qsub -h -M '$USER@mail,first.last+tag@example.org' -b y true");
    for odd in ["./../etc/nologin", ".profile", "a/b", "+folder", "|tee"] {
        cluster.assert_refused(&format!("qsub -h -M '{odd}' -b y true"), "is no mail address");
    }
    cluster.assert_refused("qsub -h -M $(seq -s, -f u%g 101) -b y true", "limit of 100");
}

#[test]
fn an_empty_list_of_users_does_not_clear_the_usage_of_all() {
    Cluster::up().assert_refused("qconf -clearusage ''", "-clearusage");
}

#[test]
fn an_absurd_limit_ends_the_job_once_and_is_named() {
    let cluster = Cluster::up();
    cluster.write("job", "sleep 0.1\n");
    let requests =
        ["m_mem_free=4000", "h_rss=1", "h_vmem=4000", "s_vmem=16K", "h_vmem=1100K", "h_data=4000", "h_stack=4000"];
    for request in requests {
        cluster.ok(&format!("qsub -cwd -r y -l {request} job"));
    }
    cluster.drain();
    cluster.ok("qconf -mattr queue h_vmem 8000 all.q; qsub -cwd -r y job");
    cluster.drain();
    for (job, request) in (1..).zip(requests.into_iter().chain(["h_vmem=8000"])) {
        let name = request.split('=').next().unwrap();
        cluster.ok(&format!("gridmill why {job} | grep 'its limit {name}=.* is too small'"));
        assert_eq!(cluster.accounted(job, "jobnumber"), job.to_string(), "{request}");
    }
    assert_eq!(cluster.sh("qselect -qs E").out, "");
}

#[test]
fn workers_are_charged_for_what_they_hold_and_once_for_what_they_share() {
    let cluster = Cluster::up();
    // Twelve forks share 20 MB. Each has more than that as address space, and reports it as resident.
    cluster.write(
        "job",
        "x=$(head -c 20000000 /dev/zero | tr '\\0' x)\nulimit -v\n\
         for _ in $(seq 12); do (sleep 2; true) & done; wait\n",
    );
    cluster.ok("qsub -sync y -cwd -l h_vmem=200M job");
    assert_eq!(cluster.read("job.o1"), "204800\n");
}

#[test]
fn a_memory_kill_ends_the_whole_job_and_is_no_success() {
    let cluster = Cluster::up();
    cluster.write("job", format!("{}\nexit 0\n", hold_memory(100, "sleep 1000")));
    cluster.ok("qsub -cwd -t 1-8 -l m_mem_free=32M job");
    cluster.drain();
    assert_eq!(cluster.accounted(1, "failed"), ["37"; 8].join(" "));
    assert_eq!(cluster.accounted(1, "exit_status"), ["137"; 8].join(" "));
}

#[test]
fn a_job_that_asks_for_it_is_warned_of_any_memory_kill_and_has_its_notice() {
    let cluster = Cluster::up();
    let workers = format!("for _ in 1 2 3 4; do {} & done; wait", hold_memory(40, "sleep 1000"));
    cluster.write("job", format!("trap 'sleep 1; touch saved.$JOB_ID; exit 0' USR2\n{workers}\n"));
    let names = ["h_vmem", "m_mem_free", "h_rss"];
    for name in names {
        cluster.ok(&format!("qsub -cwd -notify -l {name}=100M job"));
    }
    cluster.drain();
    for (job, name) in (1..).zip(names) {
        cluster.ok(&format!("test -e saved.{job}"));
        cluster.assert_says(&format!("gridmill why {job}"), &format!("against its limit {name}=100M"));
        assert_eq!(cluster.accounted(job, "exit_status"), "137", "{name}");
    }
}

#[test]
fn why_names_the_limit_whose_signal_ended_a_job() {
    let cluster = Cluster::up();
    let workers = format!("for _ in 1 2 3 4; do {} & done; wait", hold_memory(40, "sleep 1000"));
    let jobs = [
        ("s_rt=1", "exec sleep 1000", "100"),
        ("s_cpu=1", "while :; do :; done", "100"),
        ("s_vmem=100M", &workers, "100"),
        ("h_fsize=4K", "exec head -c 9000 /dev/zero >big", "100"),
        ("h_fsize=4K", "head -c 9000 /dev/zero >large; exit $?", "0"),
        ("s_rt=2", "trap 'exit 7' USR1; while :; do sleep 0.05; done", "0"),
    ];
    for (job, (request, script, _)) in (1..).zip(jobs) {
        cluster.write(&format!("job{job}"), script);
        cluster.ok(&format!("qsub -cwd -l {request},h_core=0 job{job}"));
    }
    cluster.drain();
    for (job, (request, _, failed)) in (1..).zip(jobs) {
        let name = request.split('=').next().unwrap();
        cluster.assert_says(&format!("gridmill why {job}"), &format!("against its limit {name}="));
        assert_eq!(cluster.accounted(job, "failed"), failed, "{request}");
    }
}

#[test]
fn a_step_that_is_killed_at_a_limit_ends_its_job_and_why_shows_the_total() {
    let cluster = Cluster::up();
    cluster.write("hog", hold_memory(100, "sleep 1000"));
    cluster.write("job", "until test -e go; do sleep 0.05; done; qrsh -inherit -cwd $HOSTNAME sh hog; exit 0\n");
    cluster.ok("qconf -mattr pe control_slaves TRUE smp; qsub -cwd -pe smp 3 -l m_mem_free=16M job");
    cluster.until_state(1, "r");
    cluster.assert_says("gridmill why 1", "limits: m_mem_free=48M for 3 slots");
    cluster.ok("touch go");
    cluster.drain();
    cluster.assert_says("gridmill why 1", "limits: m_mem_free=48M for 3 slots");
    cluster.assert_says("gridmill why 1", &format!("in step 1 on {}", cluster.host));
    assert_eq!(cluster.json("gridmill why 1 --json")["endings"][0]["outcome"]["exit_status"], 137);
}
