//! A store of each format, as a release wrote it, opens whole and goes on.
//!
//! `golden/N.backup` was made by `golden/make`, and `golden/N.txt` is what `golden/show` printed of it then. Neither
//! changes once a release has that format: a new format adds its own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use frontend::Dialect;
use model::JobId;
use model::api::{History, HistoryQuery};
use model::config::{Config, Kind, ObjectKey};
use model::job::Lifecycle;
use store::{ElectionConnection, Location, Store};

use crate::common::postgres::Postgres;
use crate::common::{BINARY, Cluster, until};

fn golden() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/stores/golden")
}

fn open_each(store: impl Fn() -> (String, Option<Postgres>)) {
    let golden = golden();
    for format in 1..=store::FORMAT {
        let ((option, _server), cluster) = (store(), Cluster::unstarted());
        let file = |extension| golden.join(format!("{format}.{extension}"));
        // The cell is this machine's and this user's now.
        let adopt = format!("sed -i 's/\"master\": \".*\"/\"master\": \"{}\"/' $GRIDMILL_ROOT/cell.json", cluster.host);
        let backup = file("backup");
        let restore = format!("'{BINARY}' restore '{}'", backup.display());
        // The first restore makes the cell's directory. The second finds the store as the release left it.
        let put_back = format!("install -m 600 '{}' $GRIDMILL_ROOT/private/store.sqlite", backup.display());
        cluster.ok(&format!("{restore} && {put_back} && {restore} {option} && {adopt}"));
        let location = master::store_location(&cluster.cell).unwrap();
        let keeps_variables = Store::open(&location).unwrap().usual_time_for_variables().unwrap().is_none();
        assert_eq!(keeps_variables, format < 3, "a cell of 0.1.0 keeps them, and a new one does not");
        let mut master = cluster.command("exec gridmill master 2>master.log").spawn().unwrap();
        cluster.until("qstat");
        let shown = cluster.sh(&format!("sh '{}'", golden.join("show").display()));
        let by_name = cluster.sh("gridmill log job.sh");
        drop((master.kill(), master.wait(), std::fs::remove_file(cluster.cell.manifest())));
        assert_eq!(by_name.status, 0, "{by_name:#?}");
        // Later releases may say more, but nothing less.
        let mut lines = shown.out.lines();
        for line in std::fs::read_to_string(file("txt")).unwrap().lines() {
            assert!(lines.any(|shown| shown == line), "format {format} lacks {line:?}: {shown:#?}");
        }
    }
}

#[test]
fn every_format_opens_in_sqlite() {
    open_each(|| (String::new(), None));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_format_opens_in_postgres() {
    open_each(|| {
        let server = Postgres::start();
        (format!("--store {}", server.url()), Some(server))
    });
}

/// The store of `golden/make-dialects`, which release 0.1.0 wrote, after a master has taken it.
fn assert_migrates(location: &Location) {
    let mut election = ElectionConnection::open(location, "own".into()).unwrap();
    let mut leader = None;
    until("the store is taken", || {
        leader = election.try_to_lead().unwrap();
        leader.is_some()
    });
    let store = Store::open(location).unwrap();
    let snapshot = store.load().unwrap();

    let running: Vec<_> = snapshot.runs.iter().map(|run| run.attempt.job).collect();
    assert_eq!(running, [JobId(3), JobId(4)]);
    let mut jobs = vec![store.ended_job(JobId(1)).unwrap().unwrap(), store.ended_job(JobId(2)).unwrap().unwrap()];
    jobs.extend(snapshot.jobs.iter().map(|job| (**job).clone()));
    let lifecycles: Vec<_> = jobs.iter().map(|job| (job.spec.name.as_str(), job.spec.lifecycle)).collect();
    let pbs = torque::Torque.lifecycle();
    let expected = [
        ("ge-finished", Lifecycle::default()),
        ("pbs-finished", pbs),
        ("ge-running", Lifecycle::default()),
        ("pbs-running", pbs),
        ("ge-waiting", Lifecycle::default()),
        ("pbs-waiting", pbs),
    ];
    assert_eq!(lifecycles, expected);

    let config: Config = snapshot.objects.into_iter().collect();
    assert!(config.admission_files.is_empty() && config.admission("gone").is_none());
    assert_eq!(config.queues["batch"].admission.as_ref().unwrap().max_tasks, Some(7));
    assert_eq!(config.routing_queues["inbox"].destinations, ["batch"]);
    assert_eq!(config.default_queue().unwrap(), "inbox");
    assert_eq!(config.keep_finished("batch").seconds(), 60);

    // Each change in the log starts from what the one before it left, and the last leaves the configuration.
    let History::ConfigChanges(mut log) = store.history(&HistoryQuery::ConfigChanges { last: 100 }).unwrap() else {
        panic!("another kind of history");
    };
    log.sort_by_key(|change| change.version);
    let mut replayed = BTreeMap::new();
    for change in log.into_iter().flat_map(|entry| entry.objects) {
        if let Some(left) = replayed.insert(change.key, change.after) {
            assert_eq!(left, change.before);
        }
    }
    for (kind, name) in [(Kind::Queue, "batch"), (Kind::RoutingQueue, "inbox"), (Kind::Global, "")] {
        assert!(replayed.contains_key(&ObjectKey::new(kind, name)), "{name}");
    }
    for (key, object) in replayed {
        assert_eq!(object, config.get(&key));
    }
}

fn copy_of_the_last_releases_store(directory: &Path) -> PathBuf {
    let file = directory.join("store");
    std::fs::copy(golden().join("dialects-0.1.0.backup"), &file).unwrap();
    file
}

#[test]
fn the_last_releases_jobs_and_queues_keep_their_behaviour_in_sqlite() {
    let directory = tempfile::tempdir().unwrap();
    assert_migrates(&Location::Sqlite(copy_of_the_last_releases_store(directory.path())));
}

/// A restore would migrate in SQLite first, so the tables are copied as they are.
#[test]
#[ignore = "needs PostgreSQL"]
fn the_last_releases_jobs_and_queues_keep_their_behaviour_in_postgres() {
    let directory = tempfile::tempdir().unwrap();
    let old = rusqlite::Connection::open(copy_of_the_last_releases_store(directory.path())).unwrap();
    let mut script = String::new();
    let mut definitions = old.prepare("SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL").unwrap();
    let mut definitions = definitions.query([]).unwrap();
    while let Some(definition) = definitions.next().unwrap() {
        let [kind, name, sql] = [0, 1, 2].map(|column| definition.get::<_, String>(column).unwrap());
        script += &sql.replace("BLOB", "BYTEA").replace("INTEGER", "BIGINT").replace("WITHOUT ROWID", "");
        script += ";\n";
        if kind != "table" {
            continue;
        }
        let mut rows = old.prepare(&format!("SELECT * FROM {name}")).unwrap();
        let columns = rows.column_count();
        let mut rows = rows.query([]).unwrap();
        let mut tuples = Vec::new();
        while let Some(row) = rows.next().unwrap() {
            let values: Vec<_> = (0..columns).map(|column| literal(row.get_ref(column).unwrap())).collect();
            tuples.push(format!("({})", values.join(", ")));
        }
        for some in tuples.chunks(16) {
            script += &format!("INSERT INTO {name} VALUES {};\n", some.join(", "));
        }
    }
    let server = Postgres::start();
    for statement in script.lines() {
        server.sql(statement);
    }
    assert_migrates(&server.url().parse().unwrap());
}

fn literal(value: rusqlite::types::ValueRef) -> String {
    match value.as_i64() {
        Ok(number) => number.to_string(),
        Err(_) => {
            let digits: Vec<_> = value.as_bytes().unwrap().iter().map(|byte| format!("{byte:02x}")).collect();
            format!("decode('{}', 'hex')", digits.concat())
        }
    }
}
