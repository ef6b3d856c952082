//! What only root can show. Run with `cargo test --workspace --test as_root -- --ignored`.

use crate::common::{Cluster, as_nobody, on};
use model::api::{DetailQuery, Submission};

#[test]
#[ignore = "needs root"]
fn a_job_runs_as_its_owner_in_a_cgroup_of_its_own() {
    let cluster = Cluster::up();
    cluster.write("job", "id -un; stat -c %U $TMPDIR; grep '^0::' /proc/self/cgroup\n");
    assert_eq!(as_nobody(&cluster, "./gm qsub -sync y -cwd job").status, 0);
    let said = cluster.read("job.o1");
    assert!(said.starts_with("nobody\nnobody\n") && said.ends_with("/job-1.1.0.0\n"), "{said}");
    assert_eq!(cluster.ok("stat -c %U job.o1") + " " + &cluster.accounted(1, "owner"), "nobody nobody");
}

#[test]
#[ignore = "needs root"]
fn shared_memory_that_a_job_leaves_is_not_charged_to_the_next() {
    let (cluster, shared) = (Cluster::up(), tempfile::tempdir_in("/dev/shm").unwrap());
    cluster.ok("qsub -sync y -cwd -b y true");
    cluster.ok(&format!("qsub -sync y -cwd -b y 'head -c 64M /dev/zero >{}/left'", shared.path().display()));
    cluster.ok("qsub -sync y -cwd -b y true");
    cluster.write("job", format!("cat /proc/self/cgroup >cgroups; {}", crate::common::WAITS));
    cluster.ok("qsub -cwd job");
    let mut client = cluster.client();
    let mut usage = None;
    crate::common::until("its memory is reported", || {
        let runs = client.job(model::JobId(4), Default::default()).unwrap().view.runs;
        usage = runs.first().and_then(|run| run.usage.clone());
        usage.is_some()
    });
    assert!(usage.unwrap().max_rss_bytes < 32 << 20);
    assert_eq!(cluster.ok("grep -o 'job-.*' cgroups | sort -u"), "job-4.1.0.0");
}

#[test]
#[ignore = "needs root"]
fn a_user_gains_nothing_from_links_variables_or_claims() {
    let cluster = Cluster::up();
    cluster.ok("echo secret >precious; chmod 600 precious; ln -s precious trap; qsub -h -v TOKEN=hush -b y true");
    as_nobody(&cluster, "./gm qsub -cwd -o trap -b y echo overwritten");
    cluster.until_state(2, "Eqw");
    assert_eq!(cluster.read("precious"), "secret\n");
    assert!(!as_nobody(&cluster, "./gm qstat -j 1").out.contains("hush"));
    assert!(as_nobody(&cluster, "./gm qdel 1").status != 0 && as_nobody(&cluster, "./gm qconf -am nobody").status != 0);

    cluster.write(
        "prolog",
        "#!/bin/sh\necho \"$(id -un) ${PRELOAD-clean} $PATH\" >$SGE_CWD_PATH$PBS_O_INITDIR/prolog.saw\n",
    );
    cluster.ok("qconf -mattr queue prolog root@$PWD/prolog all.q");
    assert_eq!(as_nobody(&cluster, "./gm qsub -sync y -cwd -v PRELOAD=evil,PATH=/evil:/bin -b y true").status, 0);
    let saw = cluster.read("prolog.saw");
    assert!(saw.starts_with("root clean ") && !saw.contains("evil") && !saw.contains("all.q"), "{saw}");

    cluster.ok("rm prolog.saw; mkdir torque; ln -s ../gm torque/qsub; echo true >job");
    as_nobody(&cluster, "torque/qsub -W block=true -W umask=000 -d $PWD -o /dev/null -j oe job");
    assert_eq!(cluster.ok("stat -c '%U %a' prolog.saw"), "root 644");
}

#[test]
#[ignore = "needs root"]
fn a_squatter_on_the_socket_is_not_believed() {
    let (victim, squatter) = (Cluster::unstarted(), Cluster::unstarted());
    victim.ok(&format!("'{}' init --master {}", crate::common::BINARY, victim.host));
    squatter.ok(&format!(
        "cp '{}' gm; chown nobody ..; setpriv --reuid nobody --regid 65534 --clear-groups ./gm up",
        crate::common::BINARY
    ));
    std::fs::create_dir_all(victim.cell.host(&victim.host)).unwrap();
    std::os::unix::fs::symlink(squatter.cell.master_socket(&victim.host), victim.cell.master_socket(&victim.host))
        .unwrap();
    assert!(victim.sh("qsub -b y true").err.contains("does not own"));
}

#[test]
#[ignore = "needs root"]
fn five_thousand_jobs_fill_the_good_hosts_beside_one_that_fails_every_start() {
    let cluster = Cluster::unstarted();
    cluster.ok(&format!(
        "'{}' init --master {} --listen 127.0.0.1; gridmill up; qconf -ah bad,good1,good2",
        crate::common::BINARY,
        cluster.host
    ));
    let start = |host| cluster.command(&on(Some(host), &format!("exec gridmill execd 2>{host}.log"))).spawn().unwrap();
    let execds = ["bad", "good1", "good2"].map(start);
    cluster.until("test $(qselect | wc -l) = 4");
    cluster.ok(&format!("qconf -mattr queue slots 2500 all.q; qconf -mattr queue slots 0 all.q@{}", cluster.host));
    cluster
        .ok("qconf -mattr queue tmpdir $PWD/../tmp all.q; qconf -mattr queue tmpdir /nowhere all.q@bad; qmod -d all.q");
    cluster.ok("qsub -cwd -o /dev/null -j y -b y -shell n /bin/sleep 1000");
    let mut client = cluster.client();
    let first = client.job(model::JobId(1), DetailQuery { payload: true, ..DetailQuery::default() }).unwrap();
    let copy =
        Submission { spec: first.view.job.spec.clone(), payload: first.payload.unwrap(), ..Submission::default() };
    for _ in 1..5000 {
        client.submit(copy.clone()).unwrap();
    }
    cluster.ok("qmod -e all.q");
    cluster.until("sleep 1; test $(qstat -s r | grep -c ' r .*all.q@good') = 5000");
    assert_eq!(cluster.sh("qselect -qs E | grep -v @bad").out, "");
    cluster.ok("qacct -j | grep -q '^hostname *bad'");
    cluster.ok("qdel -u '*'");
    cluster.drain();
    cluster.ok("qconf -ke bad,good1,good2");
    for mut execd in execds {
        assert!(execd.wait().unwrap().success());
    }
}

#[test]
#[ignore = "needs root"]
fn a_login_node_submits_through_its_agent_with_the_rights_of_its_host() {
    let cluster = Cluster::up();
    let on_login = |words: &str| on(Some("login"), &format!("exec {words}"));
    let mut agent = cluster.command(&on_login("gridmill agent 2>agent.log")).spawn().unwrap();
    cluster.until(&on_login("qstat 2>&1 | grep -q neither"));
    cluster.ok("qconf -as login; cp \"$(command -v gridmill)\" gm");
    cluster.ok(&on_login("setpriv --reuid nobody --regid 65534 --clear-groups ./gm qsub -sync y -cwd -b y true"));
    for refused in ["qsub -b y true", "qconf -am eve"] {
        assert!(cluster.sh(&on_login(refused)).err.contains("is no admin host"), "{refused}");
    }
    assert_eq!((cluster.accounted(1, "owner"), cluster.ok("qconf -sel")), ("nobody".into(), cluster.host.clone()));
    agent.kill().unwrap();
    agent.wait().unwrap();
}

#[test]
#[ignore = "needs root"]
fn the_owner_of_a_queue_may_close_it_but_not_requeue_its_jobs() {
    let cluster = Cluster::up();
    cluster.ok("qconf -mattr queue owner_list nobody all.q");
    assert_eq!(as_nobody(&cluster, "./gm qmod -d all.q").status, 0);
    assert_eq!(as_nobody(&cluster, "./gm qmod -rq all.q").status, 1);
}

#[test]
#[ignore = "needs root"]
fn a_name_reaches_others_jobs_only_for_a_manager_and_never_to_delete_or_copy() {
    let cluster = Cluster::up();
    cluster.ok("qmod -d all.q && qsub -N same -b y true");
    as_nobody(&cluster, "./gm qsub -N same -b y true");
    let own = as_nobody(&cluster, "./gm qhold same");
    assert_eq!((own.status, &*own.out), (0, "modified hold of job 2\n"));
    assert_eq!(cluster.ok("qrls same"), "modified hold of job 2");
    assert_eq!(cluster.ok("qalter -A lab same").lines().count(), 2);
    assert_eq!(cluster.ok("qresub same").lines().count(), 1);
    cluster.ok("qdel same");
    assert_eq!(cluster.ok("qstat -u '*' | awk 'NR > 2 { print $1 }'"), "2");
}

#[test]
#[ignore = "needs root"]
fn a_token_has_its_users_rights_and_output_is_read_with_the_owners() {
    let cluster = Cluster::up();
    let manager = cluster.api();
    let user = manager.with_token(&as_nobody(&cluster, "./gm token new").out);
    cluster.ok("echo secret >precious; chmod 600 precious; qsub -cwd -sync y -b y echo private; qsub -h -b y true");
    assert_eq!(user.get("jobs/1/output").status, 403);
    assert_eq!(user.send("DELETE /api/v1/jobs/2", "", "").status, 403);
    let id = cluster.json("gridmill token list --json")["tokens"][0]["id"].as_str().unwrap().to_owned();
    assert!(!as_nobody(&cluster, "./gm token list").out.contains(&id));
    assert!(as_nobody(&cluster, &format!("./gm token revoke {id}")).err.contains("unknown token"));

    user.post("jobs", serde_json::json!({ "command": ["id", "-un"], "directory": cluster.work(), "stdout": "out" }));
    cluster.until("qacct -j 3");
    assert_eq!(user.get("jobs/3/output").json()["text"], "nobody\n");
    cluster.ok("ln -sf precious out");
    for api in [&user, &manager] {
        let output = api.get("jobs/3/output").json();
        assert!(output["problem"].as_str().unwrap().contains("as nobody: Permission denied"), "{output}");
    }

    cluster.ok("qconf -ao nobody");
    assert_eq!(user.send("DELETE /api/v1/jobs/2", "", "").status, 200);
    assert_eq!(user.get("jobs/1/output").status, 403);
}

#[test]
#[ignore = "needs root"]
fn another_users_hook_starts_in_the_root_directory() {
    let cluster = Cluster::up();
    let log = cluster.work().join("log");
    cluster
        .write("hook", format!("#!/bin/sh\necho $1:$(pwd -P) >>{}; test $1 != terminate || kill $2\n", log.display()));
    cluster.ok("touch log; chmod 666 log");
    cluster.ok("for it in prolog epilog; do qconf -mattr queue $it \"root@$PWD/hook $it\" all.q; done");
    cluster.ok("qconf -mattr queue terminate_method \"root@$PWD/hook terminate \\$job_pid\" all.q");
    cluster.ok("qconf -mattr pe start_proc_args \"daemon@$PWD/hook start\" smp");
    cluster.ok("qconf -mattr pe stop_proc_args \"$PWD/hook stop\" smp");
    as_nobody(&cluster, "./gm qsub -cwd -pe smp 1 -b y 'touch running; sleep 1000'");
    cluster.until("test -e running && qdel 1");
    cluster.drain();
    let own = cluster.ok("pwd -P");
    assert_eq!(cluster.ok("xargs <log"), format!("prolog:/ start:/ terminate:/ stop:{own} epilog:/"));
}

#[test]
#[ignore = "needs root"]
fn a_session_keyring_is_shared_only_by_a_job_and_its_owners_hooks() {
    let cluster = Cluster::unstarted();
    cluster.write("keys.c", include_str!("fixtures/keys.c"));
    cluster.ok(&format!("cc -o keys keys.c && ./keys session '{}' up", crate::common::BINARY));
    cluster.ok("qconf -mattr queue tmpdir $PWD/../tmp all.q; qconf -mattr queue prolog \"$PWD/keys add prolog\" all.q");
    cluster.ok("qconf -mattr queue epilog \"daemon@$PWD/keys find prolog job\" all.q");
    as_nobody(&cluster, "./gm qsub -sync y -cwd -j y -o first -b y './keys add job; ./keys find execd prolog job'");
    assert_eq!(cluster.read("first"), "found: prolog job\nfound:\n");
    as_nobody(&cluster, "./gm qsub -sync y -cwd -j y -o second -b y './keys find job'");
    assert_eq!(cluster.read("second"), "found:\nfound:\n");
}

#[test]
#[ignore = "needs root"]
fn removing_a_tmpdir_enters_no_mount() {
    let cluster = Cluster::unstarted();
    // The mounts are made in a namespace of the daemons', and go with it.
    cluster
        .ok(&format!("unshare --mount '{}' up && qconf -mattr queue tmpdir $PWD/../tmp all.q", crate::common::BINARY));
    cluster.ok("mkdir -p data/sub; touch data/file data/sub/file");
    cluster.write(
        "inside",
        "cd $TMPDIR; mkdir -p top a/b/deep a/c; touch a/c/junk junk file\n\
         for it in top a/b/deep; do mount --bind $SGE_CWD_PATH/data $it; done; mount --bind $SGE_CWD_PATH/data/file file\n",
    );
    cluster.ok("qsub -sync y -cwd inside && qsub -sync y -cwd -b y 'mount --bind data $TMPDIR'");
    assert_eq!(cluster.ok("find data -type f | sort | xargs"), "data/file data/sub/file");
    assert_eq!(cluster.ok("cd ../tmp/1.1.all.q; find * | sort | xargs"), "a a/b a/b/deep file top");
    let log = cluster.ok("cat $GRIDMILL_ROOT/hosts/*/execd.log");
    assert!(log.contains("\"a/b/deep\": a file system is mounted there"), "{log}");
    assert!(log.contains("2.1.all.q\" is left behind: a file system is mounted there"), "{log}");
}

#[test]
#[ignore = "needs root"]
fn memory_that_runs_out_above_a_job_is_not_blamed_on_its_limit() {
    let cluster = Cluster::up();
    // The job moves the limit of the cgroup that all this cell's jobs are in, which is beneath the execd's own.
    let parent = match cluster.facts().containment {
        model::exec::Containment::Hybrid => {
            "$(dirname $(find /sys/fs/cgroup/memory -path \"*$(grep :memory: /proc/self/cgroup | grep -o 'gridmill-[^/]*/job-.*')\"))/memory.limit_in_bytes"
        }
        model::exec::Containment::CgroupV2 => "/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/../memory.max",
        other => panic!("this needs a memory controller, and the host has {other:?}"),
    };
    cluster.write("job", format!("echo 64M >{parent}\n{}\nexit 0\n", crate::common::hold_memory(200, "sleep 1000")));
    cluster.ok("qsub -cwd -l m_mem_free=1G job");
    cluster.drain();
    let why = cluster.ok("gridmill why 1");
    assert!(why.contains("ran out of memory") && !why.contains("m_mem_free"), "{why}");
    assert_eq!([cluster.accounted(1, "failed"), cluster.accounted(1, "exit_status")], ["100", "137"]);
}

#[test]
#[ignore = "needs root"]
fn a_peak_of_several_processes_between_samples_is_counted() {
    let cluster = Cluster::up();
    // Both hold their memory until both have it, and then let go at once. They read and write next to nothing.
    cluster.write("hold.c", include_str!("fixtures/hold.c"));
    cluster.write("job", "sleep 2; ./hold\n");
    cluster.ok("cc -o hold hold.c");
    cluster.ok("qsub -sync y -cwd job");
    let peak = cluster.client().records_of(model::JobId(1)).unwrap()[0].usage.max_rss_bytes;
    assert!((100 << 20..140 << 20).contains(&peak), "{peak}");
}

/// Stands for a systemd without `ExitType`. The file `tasks` counts the processes of the jobs' unit.
const OLD_SYSTEMCTL: &str = r#"#!/bin/sh
case $* in
*is-active*jobs*) test ! -e stopped ;;
*is-active*) exit 3 ;;
cat*) echo '[Service]' ;;
show*) echo "TasksCurrent=$(cat tasks)"; touch asked ;;
kill*) cp tasks stopped ;;
esac
"#;

#[test]
#[ignore = "needs root"]
fn removing_the_package_ends_the_jobs_unit_only_after_its_last_job() {
    let cluster = Cluster::unstarted();
    cluster.write("systemctl", OLD_SYSTEMCTL);
    cluster.write("systemd-run", "#!/bin/sh\nwhile test \"$1\" != /bin/sh; do shift; done; \"$@\" >log 2>&1 &\n");
    cluster.write("deb-systemd-invoke", "#!/bin/sh\n");
    let prerm = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/debian/prerm");
    let machine =
        "mount -t tmpfs none /run && mount -t tmpfs none /etc && mkdir -p /run/systemd/system /run/gridmill-jobs";
    let remove = format!("{machine} && sh {prerm} remove && test -s /run/systemd/system/gridmill-jobs.service");
    cluster.ok(&format!("echo 3 >tasks; PATH=$PWD:$PATH unshare --mount sh -c '{remove}'"));
    cluster.until("test -e asked");
    cluster.ok("echo 1 >tasks");
    cluster.until("test -s stopped");
    assert_eq!(cluster.read("stopped"), "1\n");
}
