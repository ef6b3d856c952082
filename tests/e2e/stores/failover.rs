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
        let mut site = Self { daemons: Vec::new(), node, cluster: Cluster::unstarted(), server: Postgres::start() };
        let (first, url) = (masters[0].unwrap_or(&site.cluster.host), site.server.url());
        site.cluster.ok(&format!("'{BINARY}' init --master {first} --listen 127.0.0.1 --store {url}"));
        site.spawn(masters[0], "gridmill master");
        let host = node.unwrap_or(&site.cluster.host);
        site.cluster.until(&on(masters[0], "qconf -mattr queue slots 4 all.q"));
        site.cluster.sh(&on(masters[0], &format!("qconf -ah {host}; qconf -as {host}")));
        site.spawn(masters[1], "gridmill master");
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
        let cluster = &self.cluster;
        cluster.ok("touch stop go.1");
        assert_eq!(self.daemons[3].wait().unwrap().code(), Some(5));
        self.daemons[4].wait().unwrap();
        cluster.until(&on(self.node, "rows=$(qstat) && test -z \"$rows\""));
        let acknowledged = cluster.ok("sort -n acknowledged");
        assert_eq!((cluster.ok("sort -n ran"), cluster.ok("wc -l <pid.1")), (acknowledged.clone(), "1".into()));
        let accounted = cluster.ok(&on(self.node, "qacct -j echo | grep ^jobnumber | tr -dc \"0-9\\n\" | sort -n"));
        assert_eq!(accounted, acknowledged);
        let copied = "grep :echo: $SGE_ROOT/default/common/accounting | cut -d: -f6 | sort -n";
        until("the accounting file has each once", || cluster.ok(copied) == acknowledged);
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
    site.signal(0, Signal::SIGSTOP);
    site.progress();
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
