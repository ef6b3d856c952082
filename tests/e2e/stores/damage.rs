//! Stores that are damaged, removed, or shared with another program.

use crate::common::postgres::Postgres;
use crate::common::{BINARY, Cluster, WAITS};

const STORE: &str = "$GRIDMILL_ROOT/private/store.sqlite";

#[test]
fn after_a_clean_stop_the_file_is_whole_by_itself() {
    let cluster = Cluster::up();
    cluster.ok(&format!("qsub -h -b y true; gridmill down; rm -f {STORE}-wal {STORE}-shm; gridmill up"));
    assert_eq!(cluster.state(1), "hqw");
}

#[test]
fn nothing_is_acknowledged_into_a_file_that_was_taken_away() {
    let cluster = Cluster::up();
    let mut acknowledged = vec![cluster.ok("qsub -terse -h -b y true")];
    for change in [
        format!("rm {STORE}-wal"),
        format!("cp {STORE} copy; mv copy {STORE}"),
        format!("mv {STORE} away; ! timeout 2 qsub -h -b y true && mv away {STORE}"),
    ] {
        cluster.ok(&change);
        acknowledged.push(cluster.ok("qsub -terse -h -b y true"));
        cluster.kill("master");
        cluster.ok(&format!("gridmill up; qstat -j {} | grep -c ^job_number", acknowledged.join(",")));
        assert_eq!(cluster.ok("qstat | awk 'NR > 2 { print $1 }'"), acknowledged.join("\n"), "{change}");
    }
}

#[test]
fn a_damaged_record_costs_its_job_alone_and_is_named() {
    let cluster = Cluster::up();
    cluster.write("job", WAITS);
    cluster.write("other", "echo intact >ran\n");
    cluster.ok("qsub -cwd job; qsub -cwd job; qsub -h -cwd other; qsub -h -b y true; qsub -cwd -hold_jid 4 -b y true");
    cluster.until("test -s pid.1 && test -s pid.2");
    cluster.ok("gridmill backup saved; gridmill down");
    let damage = "UPDATE jobs SET record = x'c1' WHERE job IN (1, 4); UPDATE runs SET record = x'c1' WHERE job = 2; \
        UPDATE blobs SET record = CAST(replace(record, 'intact', 'broken') AS BLOB) WHERE instr(record, CAST('intact' AS BLOB))";
    rusqlite::Connection::open(cluster.cell.private().join("store.sqlite")).unwrap().execute_batch(damage).unwrap();

    cluster.ok("gridmill up; qrls 3");
    cluster.until_state(3, "Eqw");
    assert_eq!([1, 2, 4, 5].map(|job| cluster.state(job)), ["Eqw r", "Eqw", "Eqw", "hqw"]);
    for (job, subject) in [(4, "of job 4 "), (2, "the run of job 2,"), (3, "the script and variables of job 3 ")] {
        for place in [&format!("gridmill why {job}"), "! gridmill doctor", "cat $GRIDMILL_ROOT/hosts/*/master.log"] {
            cluster.assert_says(place, subject);
        }
    }
    // The same script, submitted again, mends the copy that the two jobs share.
    cluster.ok("qsub -sync y -cwd other; qmod -cj 3; gridmill wait 3");
    cluster.assert_says("gridmill restore saved", "Job 4 was damaged");
    cluster.ok("qrls 4; gridmill wait 4 5; touch go.1");
    cluster.until("qacct -j 1");
    assert_eq!(cluster.ok("cat ran; cat pid.1 pid.2 | wc -l"), "intact\n2");
}

#[test]
fn a_changed_byte_in_a_fields_name_starts_no_held_job() {
    let cluster = Cluster::up();
    cluster.ok(&format!(
        "qsub -h -cwd -b y true; gridmill down; LC_ALL=C sed -i 's/\\xa5holds/\\xa5hmlds/g' {STORE}; gridmill up"
    ));
    assert_eq!(cluster.state(1), "Eqw");
    cluster.assert_says("gridmill why 1", "its checksum is wrong");
}

#[test]
fn nothing_is_acknowledged_into_a_file_that_was_overwritten_in_place() {
    let cluster = Cluster::up();
    cluster.ok(&format!("qsub -h -b y true; gridmill down; gridmill up; cp {STORE} saved; seq 99999 >{STORE}"));
    cluster.ok(&format!("! timeout 2 qsub -h -b y true && cp saved {STORE} && qsub -h -b y true"));
    cluster.kill("master");
    assert_eq!(cluster.ok("gridmill up >/dev/null; qstat | awk 'NR > 2 { print $1 }' | xargs"), "1 2");
}

/// Each way of making a store is refused there, and the cluster goes on.
fn assert_spares(cluster: &Cluster, url: &str, cause: &str) {
    cluster.ok("gridmill backup saved");
    cluster.assert_refused(&format!("gridmill store move {url}"), cause);
    cluster.assert_refused(&format!("GRIDMILL_ROOT=$PWD/lost '{BINARY}' restore saved --store {url}"), cause);
    cluster.assert_refused(&format!("GRIDMILL_ROOT=$PWD/new '{BINARY}' init --master head --store {url}"), cause);
    cluster.ok("qsub -sync y -cwd -b y true");
}

#[test]
fn another_programs_sqlite_database_is_left_as_it_is() {
    let cluster = Cluster::up();
    for table in ["jobs", "seat"] {
        let file = cluster.work().join(table);
        let script = format!("CREATE TABLE {table} (name TEXT); INSERT INTO {table} VALUES ('own')");
        rusqlite::Connection::open(&file).unwrap().execute_batch(&script).unwrap();
        let before = std::fs::read(&file).unwrap();
        assert_spares(&cluster, &format!("sqlite:{}", file.display()), &format!("\"{table}\" that Gridmill did not"));
        assert!(std::fs::read(&file).unwrap() == before);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn another_programs_tables_in_postgres_are_left_as_they_are() {
    let server = Postgres::start();
    let cluster = Cluster::up();
    server.sql("CREATE TABLE reservations (room text); INSERT INTO reservations VALUES ('A')");
    assert_spares(&cluster, &server.url(), "\"reservations\" that Gridmill did not make");
    assert_eq!(server.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"), "reservations");

    // The user's own schema comes first in the search path.
    server.sql("ALTER TABLE reservations RENAME TO rooms");
    cluster.ok(&format!("gridmill store move {}", server.url()));
    server.sql("CREATE SCHEMA grid; CREATE TABLE grid.config AS SELECT * FROM rooms");
    cluster.ok("gridmill restore saved; qsub -sync y -cwd -b y true");
    assert_eq!(server.sql("SELECT * FROM rooms UNION ALL SELECT * FROM grid.config"), "A\nA");
}
