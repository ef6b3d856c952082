//! Submitting jobs, controlling them and waiting for them.

use std::ffi::{c_char, c_int, c_long};
use std::time::Duration;

use model::api::JobAction;
use model::job::HoldKinds;
use model::{JobId, TaskRange};

use super::lists::List;
use super::pointers::{Buffer, Out, Text, Texts, put, required};
use super::templates::{TemplatePointer, open};
use crate::error::{Code, Result};
use crate::handle::{Handle, SESSION_ALL, SESSION_ANY, Target};
use crate::outcome::{self, Outcome};
use crate::session::Session;

const WAIT_FOREVER: c_long = -1;

/// By their numbers in C.
const ACTIONS: [JobAction; 5] = [
    JobAction::Suspend,
    JobAction::Resume,
    JobAction::Hold(HoldKinds::USER),
    JobAction::Release(HoldKinds::USER),
    JobAction::Delete { force: false },
];

fn timeout(seconds: c_long) -> Result<Option<Duration>> {
    match u64::try_from(seconds) {
        Ok(seconds) => Ok(Some(Duration::from_secs(seconds))),
        Err(_) if seconds == WAIT_FOREVER => Ok(None),
        Err(_) => Err(Code::InvalidArgument.because(format_args!("the timeout {seconds} is negative"))),
    }
}

fn task_range(first: c_int, last: c_int, step: c_int) -> Result<TaskRange> {
    if first < 1 || last < first || step < 1 {
        let rule = "1 <= start <= end and an increment of 1 or more";
        return Err(Code::InvalidArgument.because(format_args!("a bulk job needs {rule}, not {first}-{last}:{step}")));
    }
    Ok(TaskRange { first: first.unsigned_abs(), last: last.unsigned_abs(), step: step.unsigned_abs() })
}

fn submit(template: TemplatePointer, tasks: Option<TaskRange>) -> Result<(JobId, Option<TaskRange>)> {
    let session = Session::current()?;
    // A copy, so that threads with one template do not submit in turn.
    let template = open(template)?.clone();
    session.run(&template, tasks)
}

export! {
    fn drmaa_run_job(id: *mut c_char, capacity: usize, template: TemplatePointer) {
        // SAFETY: the caller gives a buffer with its size.
        let id = unsafe { Buffer::new(id, capacity) }.require("the job id")?;
        id.fill(submit(template, None)?.0.to_string());
        Ok(())
    }

    fn drmaa_run_bulk_jobs(ids: Out<Box<List>>, template: TemplatePointer, first: c_int, last: c_int, step: c_int) {
        let ids = required(ids, "the job ids")?;
        ids.write(match submit(template, Some(task_range(first, last, step)?))? {
            (job, Some(tasks)) => {
                List::lazy(tasks.count(), tasks.iter().map(move |task| Handle { job, task: Some(task) }.to_string().into()))
            }
            // A verifier may have made it a single job.
            (job, None) => List::of([job.to_string()]),
        });
        Ok(())
    }

    fn drmaa_control(id: Text, action: c_int) {
        let unknown = || Code::InvalidArgument.because(format_args!("{action} is no action"));
        let action = usize::try_from(action).ok().and_then(|index| ACTIONS.get(index)).ok_or_else(unknown)?;
        Session::current()?.control(Target::parse(id.require("the job id")?, SESSION_ALL)?, *action)
    }

    fn drmaa_job_ps(id: Text, state: Out<c_int>) {
        put(state, Session::current()?.state(Handle::parse(id.require("the job id")?)?)? as c_int)
    }

    fn drmaa_synchronize(ids: Texts, seconds: c_long, dispose: c_int) {
        let targets = ids.require("the job ids")?.map(|id| Target::parse(id, SESSION_ALL));
        Session::current()?.synchronize(&targets.collect::<Result<Vec<_>>>()?, timeout(seconds)?, dispose != 0)
    }

    fn drmaa_wait(
        id: Text,
        ended_id: *mut c_char,
        capacity: usize,
        stat: Out<c_int>,
        seconds: c_long,
        usage: Out<Option<Box<List>>>,
    ) {
        // SAFETY: the caller gives a buffer with its size.
        let ended_id = unsafe { Buffer::new(ended_id, capacity) };
        let usage = usage.map(|usage| usage.write(None));
        let target = Target::parse(id.require("the job id")?, SESSION_ANY)?;
        let (handle, record) = Session::current()?.wait(target, timeout(seconds)?)?;
        ended_id.fill(handle.to_string());
        if let Some(stat) = stat {
            stat.write(Outcome::of(record.as_deref()).to_stat());
        }
        if let Some(usage) = usage {
            let never_ran = || Code::NoUsage.because(format_args!("job {handle} ended before it ran, and has no usage"));
            *usage = Some(List::of(outcome::usage(record.as_deref().ok_or_else(never_ran)?)));
        }
        Ok(())
    }

    fn drmaa_wifexited(exited: Out<c_int>, stat: c_int) {
        put(exited, matches!(Outcome::from_stat(stat), Outcome::Exited(_)).into())
    }

    fn drmaa_wexitstatus(status: Out<c_int>, stat: c_int) {
        put(status, Outcome::from_stat(stat).exit_status())
    }

    fn drmaa_wifsignaled(signalled: Out<c_int>, stat: c_int) {
        put(signalled, matches!(Outcome::from_stat(stat), Outcome::Signalled(_)).into())
    }

    fn drmaa_wtermsig(name: *mut c_char, capacity: usize, stat: c_int) {
        // SAFETY: the caller gives a buffer with its size.
        let name = unsafe { Buffer::new(name, capacity) }.require("the signal's name")?;
        name.fill(Outcome::from_stat(stat).signal_name());
        Ok(())
    }

    // Accounting does not record core dumps, so none is ever known of.
    fn drmaa_wcoredump(dumped: Out<c_int>, _stat: c_int) {
        put(dumped, 0)
    }

    fn drmaa_wifaborted(aborted: Out<c_int>, stat: c_int) {
        put(aborted, (Outcome::from_stat(stat) == Outcome::Aborted).into())
    }
}
