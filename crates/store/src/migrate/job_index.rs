//! Format 3 has a table by which jobs are found by name. This fills it for the jobs that have ended.

use model::JobId;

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
            if let Ok(job) = row.record(1) {
                rows.push(crate::write::index_row(&model::job::Job { id: last, ..job }).to_vec());
            }
            Ok(())
        })?;
        if last == after {
            return Ok(());
        }
        database.apply(&[Edit { table: &JOB_INDEX, verb: Verb::Put, rows }])?;
    }
}
