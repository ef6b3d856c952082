use std::sync::Arc;

use gridmill_store::{FORMAT, Store};
use model::change::Change;
use model::config::Config;
use model::job::{Job, Payload, Variable};
use model::{JobId, TaskRange, Timestamp};

fn job(id: u64) -> Job {
    Job { id: JobId(id), waiting: TaskRange { first: 1, last: 1_000_000, step: 3 }.into(), ..Job::default() }
}

fn new_store() -> (tempfile::TempDir, std::path::PathBuf, Store) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("store");
    let store = Store::create(&path, &Config::new_cell("head", "ann"), Timestamp(0)).unwrap();
    (directory, path, store)
}

#[test]
fn what_is_committed_reads_back_and_equal_scripts_are_kept_once() {
    let (_directory, path, mut store) = new_store();
    let mut payload = Payload { script: Some(b"echo \xff'; DROP TABLE jobs; --".into()), ..Payload::default() };
    payload.environment.variables.push(Variable::new("A", b"\n\xfe"));
    let ended = Job { ended: Some(Timestamp(5)), ..job(1) };
    let changes =
        [1, 2].map(|id| [Change::Job(Arc::new(job(id))), Change::Payload(JobId(id), Arc::new(payload.clone()))]);
    store.commit(changes.iter().flatten().chain([&Change::Job(Arc::new(ended.clone()))])).unwrap();

    let store = Store::open(&path).unwrap();
    let snapshot = store.load().unwrap();
    assert_eq!(snapshot.jobs, [job(2)]);
    assert_eq!(Config::from_iter(snapshot.objects), Config::new_cell("head", "ann"));
    assert_eq!((store.ended_job(JobId(1)).unwrap(), store.payload(JobId(1)).unwrap()), (Some(ended), Some(payload)));
    let blobs =
        rusqlite::Connection::open(&path).unwrap().query_row("SELECT count(*) FROM blobs", [], |row| row.get(0));
    assert_eq!(blobs, Ok(2));
}

#[test]
fn a_batch_that_fails_leaves_nothing() {
    let (_directory, _, mut store) = new_store();
    let ended = Change::Job(Arc::new(Job { ended: Some(Timestamp(5)), ..job(1) }));
    assert!(store.commit(&[Change::Job(Arc::new(job(2))), ended.clone(), ended]).is_err());
    assert!(store.load().unwrap().jobs.is_empty() && store.ended_job(JobId(1)).unwrap().is_none());
}

#[test]
fn a_newer_store_is_refused_naming_both_formats() {
    let (_directory, path, _) = new_store();
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let refusal = Store::open(&path).err().unwrap().to_string();
    assert_eq!(refusal, format!("the store has format 99, and this Gridmill reads format {FORMAT}"));
}
