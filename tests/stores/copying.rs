//! Moving, backing up, restoring and pruning a live cell.

use crate::common::postgres::Postgres;
use crate::common::{Cluster, WAITS};

/// Job 1 has ended, 2 runs until `go.2`, and 3 is held.
fn busy() -> Cluster {
    let cluster = Cluster::up();
    cluster.write("job", WAITS);
    cluster.ok("qsub -sync y -cwd -b y true; qsub -cwd job; qsub -h -cwd -b y touch ran; qconf -am eve");
    cluster.until_state(2, "r");
    cluster
}

const STATE: &str = "qstat | awk '{ print $1, $3, $5 }'; qacct -j 1; qconf -sm; qconf -sq all.q; gridmill log 1";

#[test]
#[ignore = "needs PostgreSQL"]
fn a_live_cell_moves_to_postgres_and_back() {
    let (server, cluster) = (Postgres::start(), busy());
    let before = cluster.ok(STATE);
    assert!(cluster.sh(&format!("gridmill store move {}x", server.url())).err.contains("does not exist"));
    for url in [server.url(), format!("sqlite:{}", cluster.cell.private().join("store.sqlite").display())] {
        cluster.ok(&format!("gridmill store move {url}"));
        assert!(cluster.ok("gridmill store show").contains(&url));
        assert_eq!(cluster.ok(STATE), before);
        cluster.ok("qsub -sync y -cwd -b y true");
    }
    cluster.ok("touch go.2; qrls 3; gridmill wait 3; test -e ran");
    cluster.drain();
    assert_eq!((cluster.accounted(2, "exit_status"), cluster.read("pid.2").lines().count()), ("5".into(), 1));
    cluster.until("test $(grep -vc '^#' $SGE_ROOT/default/common/accounting) = 5");
}

fn backs_up_and_restores(cluster: &Cluster) {
    let before = cluster.ok(STATE);
    assert_eq!(cluster.ok("gridmill backup saved; stat -c %a saved"), "600");
    cluster.ok("qdel 3; qconf -dm eve; qsub -sync y -cwd -b y true");
    // The file is a copy, and what the restore takes away before it has been copied never reaches it.
    cluster.until("test $(grep -vc '^#' $SGE_ROOT/default/common/accounting) = 2");
    assert!(cluster.sh("echo nonsense >other; gridmill restore other").err.contains("other is no backup"));
    assert!(cluster.ok("gridmill restore saved").contains("The next job is 5."));
    cluster.until_state(2, "r");
    assert_eq!(cluster.ok(STATE), before);
    cluster.ok("touch go.2; qrls 3; gridmill wait 3; test -e ran");
    cluster.drain();
    assert_eq!(cluster.read("pid.2").lines().count(), 1);
    cluster.until("test $(grep -vc '^#' $SGE_ROOT/default/common/accounting) = 4");
}

#[test]
fn a_live_cell_is_backed_up_and_restored() {
    backs_up_and_restores(&busy());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_live_cell_on_postgres_is_backed_up_and_restored() {
    let (server, cluster) = (Postgres::start(), busy());
    cluster.ok(&format!("gridmill store move {}", server.url()));
    backs_up_and_restores(&cluster);
}

#[test]
fn a_job_that_ran_at_the_backup_and_has_ended_since_does_not_run_again() {
    let cluster = busy();
    cluster.ok("gridmill backup saved; touch go.2");
    cluster.until_state(2, "");
    cluster.ok("qsub -sync y -cwd -b y true; gridmill restore saved");
    cluster.until_state(2, "");
    assert_eq!(cluster.read("pid.2").lines().count(), 1);
}

#[test]
fn a_job_that_waited_at_the_backup_and_runs_now_is_started_afresh() {
    let cluster = Cluster::up();
    cluster.write("job", crate::common::WAITS);
    cluster.kill("execd");
    cluster.until("qselect -qs u");
    cluster.ok("qsub -cwd job; gridmill backup saved; gridmill up");
    cluster.until("test -s pid.1");
    cluster.ok("gridmill restore saved");
    cluster.until("test $(wc -l <pid.1) = 2");
    cluster.ok("touch go.1");
    cluster.drain();
    assert_eq!(cluster.accounted(1, "exit_status"), "5");
}

#[test]
fn a_restore_to_another_store_closes_the_old_one() {
    let cluster = busy();
    cluster.ok("gridmill backup saved; gridmill down; gridmill restore saved --store sqlite:$PWD/other");
    let old = store::Store::open(&store::Location::Sqlite(cluster.cell.private().join("store.sqlite")));
    assert!(old.unwrap().seat().unwrap().is_closed());
    cluster.ok("ln -s . here; gridmill restore saved --store sqlite:$PWD/here/other; gridmill up; qstat -j 3");
}

#[test]
fn a_lost_cell_is_rebuilt_from_its_backup_and_gives_no_id_twice() {
    let (cluster, other) = (Cluster::up(), Cluster::up());
    cluster.ok("qsub -h -cwd -b y touch ran; gridmill backup saved; gridmill down; rm -r $GRIDMILL_ROOT");
    let saved = cluster.work().join("saved");
    assert!(other.sh(&format!("gridmill restore {}", saved.display())).err.contains("another cell"));
    cluster
        .ok(&format!("'{}' restore saved; gridmill up; qrls 1; gridmill wait 1; test -e ran", crate::common::BINARY));
    assert_eq!(cluster.ok("qsub -terse -h -b y true"), "1000002");
}

#[test]
fn history_is_pruned_by_its_setting() {
    let cluster = busy();
    assert!(cluster.set_master_params("KEEP_HISTORY_DAYS=0").err.contains("above 0"));
    assert_eq!(cluster.set_master_params("KEEP_HISTORY_DAYS=0.00001").status, 0);
    cluster.until("! qacct -j 1 && ! gridmill log 1");
    cluster.ok("qrls 3; until test -e ran; do sleep 0.05; done");
}
