//! Finding out which attempt's output a user means, and where its host would look for it.

use client::{Client, Link, Result, require_tasks};
use model::api::{DetailQuery, JobDetail, OutputQuery, Refusal, Stream};
use model::exec::Launch;
use model::{JobId, TaskId, TaskRange};

/// Of the task's latest attempt. With no task: of the first that runs, or else of the last to have ended.
pub fn query(
    client: &mut Client<impl Link>,
    id: JobId,
    task: Option<TaskId>,
    stream: Stream,
) -> Result<Option<OutputQuery>> {
    let detail = client.job(id, DetailQuery { finished: true, payload: true, ..DetailQuery::default() })?;
    let job = &detail.view.job;
    require_tasks(job, task.map(TaskRange::single))?;
    let JobDetail { payload: Some(payload), private: true, .. } = detail else {
        let owner = &job.owner.user;
        return Err(
            Refusal::Denied(format!("denied: only {owner} and managers may read the output of job {id}")).into()
        );
    };
    let is_meant = |own: TaskId| task.is_none_or(|task| task == own);
    let running = detail.view.runs.iter().find(|run| is_meant(run.attempt.task));
    let mut latest = running.map(|run| (run.attempt.main_step(), job.spec.name.clone(), run.allocation.clone()));
    if latest.is_none() {
        client.each_record_of(id, |record| {
            if record.step.is_main() && is_meant(record.step.attempt.task) {
                latest = Some((record.step, record.name.clone(), record.allocation.clone()));
            }
        })?;
    }
    Ok(latest.map(|(step, name, allocation)| {
        let owner = job.owner.clone();
        let dialect = job.spec.dialect;
        let array = job.spec.array;
        let submit_host = job.submit_host.clone();
        let queue = allocation.master().queue.clone();
        let launch = Launch { queue, step, owner, name, dialect, submit_host, array, allocation, ..Launch::default() };
        OutputQuery { launch, payload, stream }
    }))
}
