//! Dropping the variables of jobs that ended long ago. They often hold passwords and keys.

use std::collections::BTreeSet;

use model::job::Environment;
use model::{JobId, Span, Timestamp};

use crate::connection::Store;
use crate::database::{Value, Verb};
use crate::environments::OwnVariables;
use crate::error::Result;
use crate::plan::Plan;
use crate::schema::{BLOB_USES, BLOBS, COHORT_JOBS, OWN_VARIABLES, PAYLOADS, SINGLETONS, cohort};
use crate::write::Writer;

/// The singleton that says how long variables are kept unless a parameter does. Stores of 0.1.0 lack it.
pub(crate) const USUAL_TIME: &str = "time for variables";
pub(crate) const TIME_IN_NEW_CELL: Span = Span::from_seconds(30 * 86_400);
/// The singleton with the end and the id of the last job that has been dealt with.
const PROGRESS: &str = "variables dropped";
const STEP_JOBS: usize = 64;

impl Store {
    /// How long a finished job's variables are kept where the configuration does not say. Nothing is for ever.
    pub fn usual_time_for_variables(&self) -> Result<Option<Span>> {
        Ok(self.intact("the time for which variables are kept", self.singleton(USUAL_TIME))?.flatten())
    }
}

impl Writer {
    /// Deals with a few of the jobs that ended before this time. Returns whether there may be more.
    pub fn drop_variables(&mut self, before: Timestamp) -> Result<bool> {
        let progress = self.store.intact("the dropping of variables", self.store.singleton(PROGRESS))?;
        let (ended, job): (Timestamp, JobId) = progress.unwrap_or_default();
        let sql = format!(
            "SELECT ended, job FROM ended_jobs WHERE ended >= $1 AND ended < $3 AND (ended > $1 OR job > $2) \
             ORDER BY ended, job LIMIT {STEP_JOBS}"
        );
        let due = self.store.rows(&sql, &[ended.into(), job.into(), before.into()], |row| {
            Ok((Timestamp(row.integer(0)?), JobId(row.number(1)?)))
        })?;
        let Some(last) = due.last() else { return Ok(false) };

        let mut plan = Plan::default();
        for &(_, job) in &due {
            self.replace_environment(job, &mut plan)?;
        }
        self.erase(plan)?;
        for number in due.iter().map(|&(_, job)| cohort(job)).collect::<BTreeSet<_>>() {
            self.release_unused(number)?;
        }
        // Last, so that a step which is interrupted is made again.
        let mut plan = Plan::default();
        plan.put(&SINGLETONS, [PROGRESS.into()], last);
        self.erase(plan)?;
        Ok(true)
    }

    /// Commits, and has what is deleted overwritten.
    fn erase(&mut self, plan: Plan) -> Result<()> {
        let edits = plan.into_edits()?;
        if edits.is_empty() {
            return Ok(());
        }
        self.distrust_blobs();
        self.store.database.set_erasing(true)?;
        self.write(&edits)?;
        self.store.database.set_erasing(false)
    }

    fn replace_environment(&mut self, job: JobId, plan: &mut Plan) -> Result<()> {
        let sql =
            "SELECT environment, record, command, script FROM payloads, blobs WHERE job = $1 AND hash = environment";
        let mut rows = self.store.rows(sql, &[job.into()], |row| {
            let column = |at| Value::Bytes(row.bytes(at).unwrap_or_default().into());
            Ok((crate::history::blob::<Environment>(row, 0), [column(2), column(3)]))
        })?;
        let Some((environment, [command, script])) = rows.pop() else { return Ok(()) };
        let sql = "SELECT record FROM own_variables WHERE job = $1";
        let own = self.store.rows(sql, &[job.into()], |row| Ok(row.record::<OwnVariables>(0)))?.pop();
        let origin = match environment {
            _ if own.is_some() => {
                plan.delete(&OWN_VARIABLES, [job.into()]);
                own.and_then(Result::ok).unwrap_or_default().origin
            }
            Ok(environment) if environment.variables.is_empty() => return Ok(()),
            Ok(environment) => environment.origin,
            Err(_) => Vec::new(),
        };
        let bare = Environment { variables: Vec::new(), origin, variables_dropped: true };
        let new = self.cache.blob(job, codec::encode(&bare)?, plan)?;
        plan.row(&PAYLOADS, Verb::Put, [job.into(), command, new, script]);
        Ok(())
    }

    /// Removes the blobs that only this cohort had and no longer uses, also those that an alteration has left.
    fn release_unused(&mut self, number: u64) -> Result<()> {
        let mut plan = Plan::default();
        let sql = "SELECT hash FROM blob_uses WHERE cohort = $1 \
            EXCEPT SELECT environment FROM payloads WHERE job >= $2 AND job < $3 \
            EXCEPT SELECT script FROM payloads WHERE job >= $2 AND job < $3";
        let parameters = [number.into(), (number * COHORT_JOBS).into(), ((number + 1) * COHORT_JOBS).into()];
        for hash in self.store.rows(sql, &parameters, |row| Ok(Value::Bytes(row.bytes(0)?.into())))? {
            let others = "SELECT cohort FROM blob_uses WHERE hash = $1 AND cohort <> $2 LIMIT 1";
            if self.store.rows(others, &[hash.clone(), number.into()], |_| Ok(()))?.is_empty() {
                plan.delete(&BLOBS, [hash.clone()]);
            }
            plan.delete(&BLOB_USES, [number.into(), hash]);
        }
        self.erase(plan)
    }
}
