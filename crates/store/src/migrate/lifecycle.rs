//! In format 2, how a job was treated followed from its dialect. In format 3 the job says so itself.

use model::JobId;
use rmpv::Value;

use super::untyped;
use crate::database::{Database, Edit, Verb};
use crate::error::Result;
use crate::schema::{ENDED_JOBS, JOBS, Table};

/// The one dialect of format 2 whose jobs differ from the default.
const DIALECT: &str = "Torque";
const PAGE_ROWS: usize = 1024;

/// What release 0.1.0 did for such a job. This is a fact of format 2, and does not follow the front end.
fn lifecycle() -> Value {
    untyped::map([
        ("default_queue", true.into()),
        ("strict_dependencies", true.into()),
        ("steps_without_pe", true.into()),
        ("numbered_slots", true.into()),
        ("per_process_limits", true.into()),
        ("live_time_limit", true.into()),
        ("kill_delay", 2.into()),
        ("plain_exit_status", true.into()),
        ("accounting_events", true.into()),
        ("listed_after_end", true.into()),
    ])
}

pub fn fill_in(database: &dyn Database) -> Result<()> {
    fill_in_table(database, &JOBS)?;
    fill_in_table(database, &ENDED_JOBS)
}

/// In pages, so that memory is bounded. Only the rows that change are written.
fn fill_in_table(database: &dyn Database, table: &'static Table) -> Result<()> {
    let columns = crate::schema::names(table.columns());
    let record_column = table.columns().count() - 1;
    let sql = format!("SELECT {columns} FROM {} WHERE job > $1 ORDER BY job LIMIT {PAGE_ROWS}", table.name);
    let mut last = JobId(0);
    loop {
        let after = last;
        let mut rows = Vec::new();
        database.query(&sql, &[after.into()], &mut |row| {
            last = JobId(row.number(0)?);
            if let Some(job) = with_lifecycle(row.bytes(record_column)?) {
                let mut values = Vec::new();
                for column in 0..record_column {
                    values.push(crate::database::Value::Integer(row.integer(column)?));
                }
                values.push(untyped::encode(&job)?);
                rows.push(values);
            }
            Ok(())
        })?;
        if last == after {
            return Ok(());
        }
        if !rows.is_empty() {
            database.apply(&[Edit { table, verb: Verb::Put, rows }])?;
        }
    }
}

/// Nothing for a job that needs no change.
fn with_lifecycle(stored: &[u8]) -> Option<Value> {
    // Searching costs far less than decoding.
    if !stored.windows(DIALECT.len()).any(|bytes| bytes == DIALECT.as_bytes()) {
        return None;
    }
    let mut job = untyped::decode(stored)?;
    let spec = untyped::field_mut(&mut job, "spec")?;
    if spec["dialect"].as_str() != Some(DIALECT) {
        return None;
    }
    untyped::set(spec, "lifecycle", lifecycle());
    Some(job)
}

#[cfg(test)]
mod tests {
    use model::Timestamp;
    use model::job::{DialectName, Job, Lifecycle};

    use super::*;
    use crate::database::Value::Bytes;
    use crate::{Location, Store, record};

    #[test]
    fn only_the_jobs_of_that_dialect_are_rewritten_on_every_page() {
        let directory = tempfile::tempdir().unwrap();
        let location = Location::Sqlite(directory.path().join("store"));
        Store::create(&location, "cell", &Default::default(), Timestamp(1)).unwrap();
        let store = Store::open(&location).unwrap();

        // Of every three, one has the dialect, one is only named like it, and one is cut short.
        let mut before = Vec::new();
        let mut rows = Vec::new();
        for id in 0..PAGE_ROWS as u64 * 2 + 5 {
            let mut job = Job::stand_in(JobId(id + 1), DIALECT, Timestamp(1));
            if id % 3 != 1 {
                job.spec.dialect = DialectName::new(DIALECT);
            }
            let mut stored = codec::encode(&job).unwrap();
            if id % 3 == 2 {
                stored.pop();
            }
            rows.push(vec![job.id.into(), Timestamp(7).into(), Bytes(stored.clone())]);
            before.push((job, stored));
        }
        let database = &*store.database;
        store.transaction(|| database.apply(&[Edit { table: &ENDED_JOBS, verb: Verb::Put, rows }])).unwrap();
        store.transaction(|| fill_in(database)).unwrap();

        let sql = "SELECT record FROM ended_jobs WHERE ended = 7 ORDER BY job";
        let after = store.rows(sql, &[], |row| Ok(row.bytes(0)?.to_vec())).unwrap();
        assert_eq!(after.len(), before.len());
        for (at, ((job, old), new)) in before.into_iter().zip(after).enumerate() {
            if at % 3 == 0 {
                let mut migrated: Job = record::decode(&new).unwrap();
                assert_eq!(std::mem::take(&mut migrated.spec.lifecycle).kill_delay, Some(2));
                assert_eq!(job.spec.lifecycle, Lifecycle::default());
                assert_eq!(migrated, job);
            } else {
                assert_eq!(new, old);
            }
        }
    }
}
