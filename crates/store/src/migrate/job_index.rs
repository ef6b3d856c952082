//! Format 3 has a table by which jobs are found by name. This fills it for the jobs that have ended.

use model::JobId;
use rmpv::Value;

use super::untyped;
use crate::database::{Database, Edit, Verb};
use crate::error::Result;
use crate::schema::JOB_INDEX;

pub fn index_ended_jobs(database: &dyn Database) -> Result<()> {
    JOB_INDEX.create(database)?;
    let mut last = JobId(0);
    loop {
        let after = last;
        let mut rows = Vec::new();
        let sql = "SELECT job, record FROM ended_jobs WHERE job > $1 ORDER BY job LIMIT 1024";
        database.query(sql, &[after.into()], &mut |row| {
            last = JobId(row.number(0)?);
            // One that is damaged is named when it is asked for.
            if let Some(job) = untyped::decode(row.bytes(1)?).filter(Value::is_map) {
                let name = job["spec"]["name"].as_str().unwrap_or_default();
                let user = job["owner"]["user"].as_str().unwrap_or_default();
                let retry_of = JobId(job["retry_of"].as_u64().unwrap_or(0));
                rows.push(vec![last.into(), name.into(), user.into(), retry_of.into()]);
            }
            Ok(())
        })?;
        if last == after {
            return Ok(());
        }
        database.apply(&[Edit { table: &JOB_INDEX, verb: Verb::Put, rows }])?;
    }
}

#[cfg(test)]
mod tests {
    use model::Timestamp;

    use super::*;
    use crate::database::Value::Bytes;
    use crate::schema::ENDED_JOBS;
    use crate::{Location, Store};

    #[test]
    fn a_job_is_indexed_whether_or_not_it_has_todays_types() {
        let directory = tempfile::tempdir().unwrap();
        let location = Location::Sqlite(directory.path().join("store"));
        Store::create(&location, "cell", &Default::default(), Timestamp(1)).unwrap();
        let store = Store::open(&location).unwrap();

        let job = |name: &str, other: (&str, Value)| {
            let owner = untyped::map([("user", "ann".into())]);
            untyped::encode(&untyped::map([("spec", untyped::map([("name", name.into())])), ("owner", owner), other]))
        };
        let records = [
            job("first", ("waiting", "no set of tasks".into())).unwrap(),
            Bytes(b"damaged".to_vec()),
            job("again", ("retry_of", 1.into())).unwrap(),
        ];
        let rows = (1..).zip(records).map(|(id, record)| vec![JobId(id).into(), Timestamp(7).into(), record]).collect();
        let database = &*store.database;
        store.transaction(|| database.apply(&[Edit { table: &ENDED_JOBS, verb: Verb::Put, rows }])).unwrap();
        database.script("DROP TABLE job_index").unwrap();
        store.transaction(|| index_ended_jobs(database)).unwrap();

        let index = store.rows("SELECT job, name, owner, retry_of FROM job_index ORDER BY job", &[], |row| {
            Ok(format!("{} {} {} {}", row.number(0)?, row.text(1)?, row.text(2)?, row.number(3)?))
        });
        assert_eq!(index.unwrap(), ["1 first ann 0", "3 again ann 1"]);
    }
}
