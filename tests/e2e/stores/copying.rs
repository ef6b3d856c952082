//! Moving, backing up, restoring and pruning a live cell.

use model::change::Change;
use model::credential::{Credential, Role};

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
        if url.starts_with("postgres") {
            cluster.assert_says(&format!("gridmill store move '{url}?sslmode=disable'"), "the same database");
        }
        assert_eq!(cluster.ok(STATE), before);
        cluster.ok("qsub -sync y -cwd -b y true");
    }
    cluster.ok("touch go.2; qrls 3; gridmill wait 3; test -e ran");
    cluster.drain();
    assert_eq!((cluster.accounted(2, "exit_status"), cluster.read("pid.2").lines().count()), ("5".into(), 1));
    cluster.until("test $(grep -vc '^#' $SGE_ROOT/default/common/accounting) = 5");
}

#[test]
fn a_move_or_a_backup_destroys_nothing_that_is_there() {
    let cluster = Cluster::up();
    cluster.ok("qsub -h -b y true; gridmill backup saved; cp saved copy; ln -s $GRIDMILL_ROOT/private alias");
    cluster.ok("mkfifo pipe; ln -s saved link; ln alias/store.sqlite hard");
    for (command, cause) in [
        ("store move sqlite:$PWD/saved", "is a backup"),
        ("store move sqlite:$PWD/pipe", "not a regular file"),
        ("store move sqlite:$PWD/hard", "hard link"),
        ("restore copy --store sqlite:$PWD/saved", "is a backup"),
        ("backup pipe", "not a regular file"),
        ("backup link", "symbolic link"),
        ("backup alias/store.sqlite", "the store itself"),
        ("backup alias/store.sqlite-wal", "the store itself"),
        ("backup alias/../cell.json", "the cell's cell.json"),
    ] {
        cluster.assert_refused(&format!("gridmill {command}"), cause);
    }
    cluster.ok("cmp saved copy && test -p pipe && test -L link && rm hard");
    let said = cluster.ok("gridmill store move sqlite:$PWD/alias/store.sqlite");
    assert!(said.contains("the same database") && !said.contains("removed"), "{said}");
    assert_eq!(cluster.state(1), "hqw");
}

fn backs_up_and_restores(cluster: &Cluster) {
    const CONFIGURATION: &str = "qconf -sm; qconf -so; qconf -sq all.q";
    const PAST: &str = "qstat | awk '{ print $1, $3, $5 }'; qacct -j '*'; gridmill token list; gridmill host list";
    let configuration = cluster.ok(CONFIGURATION);
    assert_eq!(cluster.ok("gridmill token new >token; gridmill backup saved; stat -c %a saved"), "600");
    cluster.ok("qdel 3; qsub -sync y -cwd -b y true; qsub -cwd job; gridmill host invite n2; gridmill host revoke n2");
    cluster.ok("gridmill token revoke $(gridmill token list | awk 'END { print $1 }')");
    cluster.ok("qconf -dm eve; qconf -ao ann; qconf -mattr queue h_rt 99999 all.q");
    cluster.until_state(5, "r");
    let past = cluster.ok(PAST);
    assert!(cluster.sh("echo nonsense >other; gridmill restore other").err.contains("other is no backup"));
    assert!(cluster.ok("gridmill restore saved").contains("The next job is 6."));
    cluster.until_state(5, "r");
    assert_eq!((cluster.ok(CONFIGURATION), cluster.ok(PAST)), (configuration, past));
    cluster.assert_says("gridmill config log", "gridmill restore");
    cluster.ok("touch go.2 go.5");
    cluster.drain();
    assert_eq!(cluster.ok("test ! -e ran && cat pid.2 pid.5 | wc -l"), "2");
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
fn a_restore_takes_nothing_from_under_a_job_and_brings_no_retired_host_back() {
    let cluster = Cluster::up();
    cluster.ok("echo 'hostname n2' >host; qconf -Ae host; gridmill backup saved; gridmill host retire n2");
    cluster.define_complex("licence lic INT <= YES YES 0 0");
    cluster.ok("qsub -h -l licence=1 -b y true");
    cluster.assert_refused("gridmill restore saved", "still used by job 1");
    cluster.ok("qdel 1; gridmill restore saved; ! qconf -sc | grep licence && ! qconf -se n2");
}

/// A host is told to forget the jobs that have ended before it is told to start the next.
fn until_host_forgets(cluster: &Cluster) {
    cluster.ok("qsub -sync y -cwd -b y true");
}

/// The master's host has died, and left this of the cell. Jobs go on.
fn lose_store(cluster: &Cluster, also: &str) {
    cluster.ok(&format!("gridmill down; cd $GRIDMILL_ROOT; rm private/store.sqlite* {also}"));
}

#[test]
fn after_a_lost_store_nothing_runs_again_until_it_is_released() {
    let cluster = Cluster::up();
    cluster.write("job", WAITS);
    cluster.ok("qconf -mattr queue slots 2 all.q; qsub -cwd -r y job; qsub -cwd job");
    cluster.until("test -s pid.1 && test -s pid.2");
    cluster.ok("for job in 3 4 5 6; do qsub -cwd job; done; qhold 6; gridmill token new; gridmill backup saved");
    // Since then 1 and 3 have finished, 4 has started, 5 was deleted, and the array 7 was submitted and runs.
    cluster.ok("qdel 5; touch go.1 go.3; qsub -cwd -t 2-3 job; qconf -mattr queue slots 5 all.q; gridmill host invite n2; gridmill host revoke n2");
    cluster.until(
        "test -s pid.4 && test $(wc -l <pid.7) = 2 && test $(grep -vc '^#' $SGE_ROOT/default/common/accounting) = 2",
    );
    until_host_forgets(&cluster);
    lose_store(&cluster, "");

    cluster.assert_says("gridmill restore saved", "shows that they have run: 1, 3.");
    cluster.ok("gridmill up");
    assert_eq!([1, 2, 3, 4, 5, 6, 7].map(|job| cluster.state(job)), ["hRq", "r", "hqw", "r", "hqw", "hqw", "r"]);
    cluster.assert_says("gridmill why 5", "a backup was restored");
    cluster.assert_says("gridmill host list", "revoked");
    assert_eq!(cluster.json("gridmill token list --json")["tokens"], serde_json::json!([]));
    cluster.ok("touch go.2 go.4 go.5 go.7; ! gridmill wait 2 4 7");
    assert_eq!([2, 4, 7].map(|job| cluster.accounted(job, "exit_status")), ["5", "5", "5 5"]);

    cluster.assert_says("gridmill restore --release", "Released 1 job.");
    cluster.until_state(5, "");
    assert_eq!([1, 3, 6].map(|job| cluster.state(job)), ["hRq", "hqw", "hqw"]);
    assert_eq!(cluster.ok("cat pid.1 pid.2 pid.3 pid.4 pid.5 | wc -l"), "5");
    // Job 1 is accounted as lost in the store, but the file has its true end already.
    let lines_of = |job| format!("cut -d: -f6 $SGE_ROOT/default/common/accounting | grep -cx {job}");
    cluster.until(&lines_of(5));
    assert_eq!([1, 2].map(|job| cluster.ok(&lines_of(job))), ["1", "1"]);
}

#[test]
fn a_large_job_stays_held_after_a_lost_store_whatever_was_stored_of_its_tasks() {
    let cluster = Cluster::up();
    // With so many dependencies, the end of a task that it waits for is stored as a patch.
    let names = Vec::from_iter((0..20).map(|number| format!("none{number}"))).join(",");
    cluster.ok("qmod -d all.q; qsub -t 1-2 -b y true");
    cluster.ok(&format!("qsub -t 1-2 -hold_jid {names} -hold_jid_ad 1 -b y true; qdel 1.1; gridmill backup saved"));
    let saved = rusqlite::Connection::open(cluster.work().join("saved")).unwrap();
    assert!(saved.query_row("SELECT count(*) > 0 FROM job_patches", [], |row| row.get::<_, bool>(0)).unwrap());
    lose_store(&cluster, "");
    cluster.ok("gridmill restore saved; gridmill up");
    assert_eq!(cluster.ok("qstat -g d | awk '$1 == 2 { print $5 }'"), "hqw\nhqw");
}

#[test]
fn a_later_backup_is_not_taken_for_older_than_a_store_that_was_rebuilt() {
    let cluster = Cluster::up();
    cluster.ok("for day in monday tuesday wednesday; do qsub -h -b y true; gridmill backup $day; done");
    lose_store(&cluster, "");
    cluster.ok("gridmill restore monday; gridmill restore tuesday");
    cluster.assert_says("gridmill restore monday; gridmill up", "The store was not lost");
    assert_eq!([1, 2, 3].map(|job| cluster.state(job)), ["hqw", "hqw", ""]);

    let job = cluster.ok("qsub -terse -h -b y true").parse().unwrap();
    cluster.assert_says("gridmill restore wednesday 2>&1", "that only wednesday has are not brought back");
    assert_eq!(cluster.state(job), "hqw");
    cluster.ok("gridmill backup thursday");
    assert_eq!(cluster.sh("gridmill restore thursday").err, "");
}

#[test]
fn a_restore_names_the_jobs_whose_queue_it_removes() {
    let cluster = Cluster::up();
    cluster.ok("gridmill backup saved; qconf -sq all.q | sed 's/^qname.*/qname new.q/' >queue; qconf -Aq queue");
    cluster.ok("qsub -h -b y true; qsub -h -q new.q -b y true");
    cluster.assert_says("gridmill restore saved 2>&1", "is asked for by 1 waiting job (2)");
}

#[test]
fn a_corrupt_store_is_kept_aside_and_a_job_that_may_have_finished_is_not_run_again() {
    let cluster = Cluster::up();
    cluster.write("job", WAITS);
    cluster.ok("qsub -cwd -r y job");
    cluster.until("test -s pid.1");
    cluster.ok("gridmill backup saved; touch go.1; ! gridmill wait 1");
    until_host_forgets(&cluster);
    cluster.ok("gridmill down");
    cluster.ok("cd $GRIDMILL_ROOT; rm -f default/common/accounting; seq 9999 >private/store.sqlite");
    cluster.ok("gridmill restore saved; gridmill up; grep -x 9999 $GRIDMILL_ROOT/private/store.sqlite.damaged-*");
    assert_eq!((cluster.state(1), cluster.read("pid.1").lines().count()), ("hRq".into(), 1));
    cluster.assert_says("gridmill log 1", "at the backup that was restored");

    // The same under a master that runs, whose store is removed.
    cluster.ok("gridmill backup saved; rm $GRIDMILL_ROOT/private/store.sqlite*");
    cluster.until("! qstat");
    cluster.ok("gridmill restore saved");
    cluster.until("gridmill restore --release | grep 'Released 1 job'");
    cluster.until("test $(wc -l <pid.1) = 2");
}

#[test]
fn a_host_that_only_the_backup_vouches_for_waits_to_be_readmitted() {
    let cluster = Cluster::up();
    cluster.ok("gridmill down");
    let location = master::store_location(&cluster.cell).unwrap();
    let joined = Credential::Joined { serial: 7, role: Role::Execution, unconfirmed: false };
    let mut writer = store::ElectionConnection::open(&location, "own".into()).unwrap().try_to_lead().unwrap().unwrap();
    writer.commit(&["n2", "n3"].map(|host| Change::Credential(host.into(), Some(joined)))).unwrap();
    drop(writer);
    cluster.ok("gridmill up; gridmill backup saved");
    lose_store(&cluster, "private/credentials.json");
    cluster.assert_says("gridmill restore saved", "may have been revoked: n2, n3.");
    cluster.assert_says("gridmill up; gridmill host revoke n3; gridmill restore --release", "Readmitted n2.");
    assert_eq!(cluster.client().credentials().unwrap(), [("n2".into(), joined), ("n3".into(), Credential::Revoked)]);
}

#[test]
fn a_restore_to_another_store_closes_the_old_one() {
    let cluster = busy();
    cluster.ok("gridmill backup saved; gridmill down; gridmill restore saved --store sqlite:$PWD/other");
    let old = store::Store::open(&store::Location::Sqlite(cluster.cell.private().join("store.sqlite")));
    assert!(old.unwrap().leader_record().unwrap().is_closed());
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

#[test]
fn a_retry_does_not_run_without_the_variables_that_were_dropped() {
    let cluster = Cluster::up();
    cluster.ok("! qsub -sync y -cwd -v KEY=s3cr3t-word -b y false");
    assert_eq!(cluster.set_master_params("KEEP_VARIABLES_DAYS=0.00001").status, 0);
    cluster.until("gridmill retry 1 -- -verify 2>&1 | grep 'variables of job 1 are no longer kept'");
    cluster.assert_refused("gridmill retry 1", "give -v or -V");
    cluster.assert_says("gridmill retry 1 -- -v KEY=new", "Your job 2");
    cluster.ok("gridmill down; ! grep -a s3cr3t-word $GRIDMILL_ROOT/private/store.sqlite*");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lost_store_is_rebuilt_in_postgres_and_a_lost_directory_finds_its_store_there() {
    let server = Postgres::start();
    let cluster = Cluster::up();
    let restore = format!("'{}' restore saved --store {}", crate::common::BINARY, server.url());
    cluster.ok("qsub -cwd -a 209901010000 -b y true; gridmill backup saved");
    lose_store(&cluster, "");
    cluster.assert_says(&restore, "since the backup: 1 waiting job");
    cluster.ok("gridmill up");
    assert_eq!(cluster.state(1), "hqw");
    cluster.ok("qdel 1; gridmill down; rm -r $GRIDMILL_ROOT");
    cluster.assert_says(&restore, "The store was not lost");
    cluster.ok("gridmill up");
    assert_eq!(cluster.state(1), "");
}
