//! Masters that stand by on PostgreSQL, while the leader is killed or stopped, or the database crashes, under load.

use std::process::Child;
use std::time::Instant;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::common::postgres::Postgres;
use crate::common::{BINARY, Cluster, WAITS, on, until};

/// Notes each job that is acknowledged, and each job notes that it ran.
const LOAD: &str =
    "until test -e stop; do qsub -terse -cwd -o /dev/null -j y -b y 'echo $JOB_ID >>ran' >>acknowledged; done";

/// A command on a host that has a directory of its own for the cell.
fn apart(host: &str, command: &str) -> String {
    on(Some(host), &format!("export GRIDMILL_ROOT=$PWD/{host}; {command}"))
}

struct Site {
    daemons: Vec<Child>,
    /// Where users work, and jobs run.
    node: Option<&'static str>,
    cluster: Cluster,
    server: Postgres,
}

impl Site {
    /// With no names, everything is on this host. The first master leads.
    fn start(masters: [Option<&'static str>; 2], node: Option<&'static str>) -> Self {
        Self::start_with(masters, node, false)
    }

    /// If the standby `has_joined`, it has a directory of its own, which is named after it.
    fn start_with(masters: [Option<&'static str>; 2], node: Option<&'static str>, has_joined: bool) -> Self {
        let mut site = Self { daemons: Vec::new(), node, cluster: Cluster::unstarted(), server: Postgres::start() };
        let (first, url) = (masters[0].unwrap_or(&site.cluster.host), site.server.url());
        site.cluster.ok(&format!("'{BINARY}' init --master {first} --listen 127.0.0.1 --store {url}"));
        site.spawn(masters[0], "gridmill master");
        let host = node.unwrap_or(&site.cluster.host);
        site.cluster.until(&on(masters[0], "qconf -mattr queue slots 4 all.q"));
        site.cluster.sh(&on(masters[0], &format!("qconf -ah {host}; qconf -as {host}")));
        if has_joined {
            let standby = masters[1].unwrap();
            site.cluster.until(&on(masters[0], "grep -q \"port.: [1-9]\" $GRIDMILL_ROOT/cell.json"));
            site.join(masters[0], standby);
            site.spawn_joined(standby);
        } else {
            site.spawn(masters[1], "gridmill master");
        }
        site.spawn(node, "gridmill execd");
        site.cluster.until("grep -q standbys $GRIDMILL_ROOT/cell.json");
        site.cluster.write("job", WAITS);
        site.spawn(node, "qsub -sync y -cwd job");
        site.cluster.until("test -s pid.1");
        site.cluster.write("load", LOAD);
        site.spawn(node, "sh load");
        site.progress();
        site
    }

    fn spawn(&mut self, host: Option<&str>, command: &str) {
        let logged = format!(
            "mkdir -p $GRIDMILL_ROOT/hosts; exec {command} >>$GRIDMILL_ROOT/hosts/{}.log 2>&1",
            self.daemons.len()
        );
        self.daemons.push(self.cluster.command(&on(host, &logged)).spawn().unwrap());
    }

    fn join(&self, inviter: Option<&str>, standby: &str) {
        self.cluster.ok(&on(inviter, &format!("gridmill host invite --standby {standby} >token")));
        let joined = self.cluster.sh(&apart(standby, "umask 0; gridmill join <token"));
        assert!(joined.out.contains("start \"gridmill master\"") && joined.err.is_empty(), "{joined:?}");
    }

    fn spawn_joined(&mut self, standby: &str) {
        self.spawn(Some(standby), &format!("env GRIDMILL_ROOT=$PWD/{standby} gridmill master"));
    }

    fn signal(&self, daemon: usize, signal: Signal) {
        kill(Pid::from_raw(self.daemons[daemon].id() as i32), signal).unwrap();
    }

    fn acknowledged(&self) -> usize {
        std::fs::read_to_string(self.cluster.work().join("acknowledged")).unwrap_or_default().lines().count()
    }

    /// Waits until more jobs are taken. The first may have been answered before the fault.
    fn progress(&self) {
        let (before, started) = (self.acknowledged(), Instant::now());
        until("jobs are taken again", || self.acknowledged() > before + 1);
        println!("jobs were taken after {:.2?}", started.elapsed());
        until("more jobs are taken", || self.acknowledged() > before + 10);
    }

    fn finish(mut self) {
        self.finish_with(&["$SGE_ROOT"]);
    }

    /// Each of these cell directories must come to have the whole accounting.
    fn finish_with(&mut self, directories: &[&str]) {
        let cluster = &self.cluster;
        cluster.ok("touch stop go.1");
        assert_eq!(self.daemons[3].wait().unwrap().code(), Some(5));
        self.daemons[4].wait().unwrap();
        cluster.until(&on(self.node, "rows=$(qstat) && test -z \"$rows\""));
        let acknowledged = cluster.ok("sort -n acknowledged");
        assert_eq!((cluster.ok("sort -n ran"), cluster.ok("wc -l <pid.1")), (acknowledged.clone(), "1".into()));
        let accounted = cluster.ok(&on(self.node, "qacct -j echo | grep ^jobnumber | tr -dc \"0-9\\n\" | sort -n"));
        assert_eq!(accounted, acknowledged);
        for directory in directories {
            let copied = format!("grep :echo: {directory}/default/common/accounting | cut -d: -f6 | sort -n");
            until("the accounting file has each once", || cluster.ok(&copied) == acknowledged);
        }
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let logs =
            self.cluster.sh("touch stop go.1; tail -n 20 $GRIDMILL_ROOT/hosts/*.log; rm $GRIDMILL_ROOT/cell.json");
        if std::thread::panicking() {
            eprintln!("{}", logs.out);
        }
        for daemon in &mut self.daemons {
            drop((daemon.kill(), daemon.wait()));
        }
    }
}

fn kill_and_stop(masters: [Option<&'static str>; 2], node: Option<&'static str>) {
    let mut site = Site::start(masters, node);
    site.cluster.until("grep -q 'following the leader' $GRIDMILL_ROOT/hosts/1.log");
    site.signal(0, Signal::SIGSTOP);
    site.progress();
    site.cluster.ok("grep -q 'taking over from the journal' $GRIDMILL_ROOT/hosts/1.log");
    site.signal(0, Signal::SIGCONT);
    site.cluster.until("grep -q 'it stands by' $GRIDMILL_ROOT/hosts/0.log");
    site.progress();
    site.signal(1, Signal::SIGKILL);
    site.progress();
    site.spawn(masters[1], "gridmill master");
    site.cluster.until("grep -q 'it stands by' $GRIDMILL_ROOT/hosts/5.log");
    site.signal(0, Signal::SIGTERM);
    site.progress();
    site.finish();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_standby_on_the_same_host_takes_over() {
    kill_and_stop([None; 2], None);
}

#[test]
#[ignore = "needs PostgreSQL and root"]
fn a_standby_on_another_host_takes_over() {
    kill_and_stop([Some("first"), Some("second")], Some("node"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_outage_of_the_database_refuses_work_loses_nothing_and_heals() {
    let site = Site::start([None; 2], None);
    for _ in 0..2 {
        site.server.control("stop");
        site.cluster.until("qstat 2>&1 | grep -q 'qmaster is unavailable.*PostgreSQL is out of reach'");
        site.server.control("start");
        site.progress();
    }
    site.finish();
}

#[test]
#[ignore = "needs PostgreSQL and root"]
fn commands_on_a_standbys_host_reach_the_leader() {
    let site = Site::start([Some("first"), Some("second")], Some("node"));
    site.cluster.ok(&on(Some("first"), "qconf -as second"));
    site.cluster.until(&on(Some("second"), "qstat | grep -q job"));
    site.finish();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_new_leader_serves_the_same_tokens_at_the_same_address() {
    let site = Site::start([None, None], None);
    let api = site.cluster.api();
    site.signal(0, Signal::SIGKILL);
    site.progress();
    assert_eq!(site.cluster.api().address, api.address);
    assert_eq!(api.get("jobs/1/summary").json()["tasks"]["running"], 1);
    site.finish();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_that_waits_for_a_lost_replica_is_given_up() {
    let (server, cluster) = (Postgres::start(), Cluster::up());
    cluster.ok(&format!("gridmill store move {}", server.url()));
    let wait_for = |replica| {
        server.sql(&format!("ALTER SYSTEM SET synchronous_standby_names = '{replica}'"));
        server.sql("SELECT pg_reload_conf()");
    };
    wait_for("gone");
    cluster.until("qconf -am user$$ 2>&1 | grep -q 'a commit has not ended'");
    wait_for("");
    cluster.until("qsub -sync y -cwd -b y true");
}

#[test]
#[ignore = "needs PostgreSQL and root"]
fn a_standby_that_has_joined_takes_over_from_its_own_directory() {
    let mut site = Site::start_with([Some("first"), Some("second")], Some("node"), true);
    let modes = site.cluster.ok("cd second/private; stat -c %a . authority.key store.url host.json | xargs");
    assert_eq!(modes, "700 600 600 600");
    site.cluster.until(&apart("second", "gridmill host list | grep -q \"second  *joined as a standby\""));

    site.signal(0, Signal::SIGKILL);
    site.progress();
    site.cluster.assert_says(&apart("second", "gridmill store show"), "leader  0@second");
    // The node reads the first master's directory, which nobody writes now. It hears of a third from the leader.
    site.cluster.ok(&apart("second", "gridmill host invite --standby third >token"));
    site.cluster.ok(&apart("third", "gridmill join <token"));
    site.spawn_joined("third");
    site.cluster.until("grep -q 'node has connected' $GRIDMILL_ROOT/hosts/5.log");
    site.signal(1, Signal::SIGTERM);
    site.progress();

    // The first comes back to a leader that its directory has never heard of, and catches up without leading.
    site.cluster.ok(&apart("third", "gridmill host revoke second"));
    site.spawn(Some("first"), "gridmill master");
    site.cluster.until(&on(Some("first"), "qstat | grep -q job"));
    site.cluster.until("grep -qx third $SGE_ROOT/default/common/act_qmaster");
    site.cluster.until("grep -q 'second\":\"Revoked' $SGE_ROOT/private/credentials.json");
    site.finish_with(&["$SGE_ROOT", "third"]);
    let key = site.cluster.ok("sed -n 2p second/private/authority.key");
    assert_eq!(site.cluster.sh(&format!("grep -rlF -e '{key}' $GRIDMILL_ROOT/hosts")).out, "");
}

#[test]
#[ignore = "needs PostgreSQL and root"]
fn only_a_standbys_invitation_brings_the_secrets_and_only_once() {
    let (server, cluster) = (Postgres::start(), Cluster::up());
    cluster.assert_refused("gridmill host invite --standby second", "--standby needs PostgreSQL");
    cluster.ok(&format!("gridmill store move {}", server.url()));

    cluster.ok("gridmill host invite second >token");
    assert_eq!(cluster.ok(&apart("second", "gridmill join <token >/dev/null; ls second/private")), "host.json");
    cluster.assert_refused(&apart("second", "gridmill master"), "has not joined as a standby");
    // It becomes a standby, and can join again once it has the key.
    for _ in 0..2 {
        cluster.ok("gridmill host invite --standby second >token");
        cluster.assert_says(&apart("second", "gridmill join <token"), "gridmill master");
    }
    cluster
        .ok("for file in authority.key store.url; do cmp second/private/$file $SGE_ROOT/private/$file || exit; done");
    cluster.assert_refused(&on(Some("second"), "GRIDMILL_ROOT=$PWD/other gridmill join <token"), "has been used");
    assert_eq!(cluster.ok("ls other/private"), "");

    cluster.ok("gridmill backup saved; gridmill host invite --standby third >token");
    let moved = cluster.sh("gridmill store move sqlite:$PWD/store.sqlite");
    assert!(moved.status == 0 && moved.err.contains("copy private/store.url"), "{moved:?}");
    cluster.assert_refused(&apart("third", "gridmill join <token"), "needs PostgreSQL, and the store is SQLite");

    // Another master may have revoked a host since this directory's copy was written.
    cluster.assert_says("gridmill down; rm store.sqlite*; gridmill restore saved", "may have been revoked: second.");
}
