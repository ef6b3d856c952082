//! The commands that act on jobs and queues that exist.
//!
//! As in Grid Engine, what became of each job goes to standard output, a refusal included, and the others are still
//! acted on.

mod changes;
pub(crate) mod qalter;
pub(crate) mod qdel;
pub(crate) mod qhold;
pub(crate) mod qmod;
pub(crate) mod qresub;
mod selection;

use std::io::{self, Write};

use frontend::reasons;
use model::api::Refusal;
use model::{JobId, TaskSet};

use crate::GridEngine;

pub use changes::Changes;
pub use qresub::original;
pub use selection::job_refs;

/// `job 7`, or `job-array task 7.2` for each task.
fn subjects(job: JobId, tasks: &Option<TaskSet>) -> impl Iterator<Item = String> {
    let each = tasks.iter().flat_map(TaskSet::iter).map(move |task| format!("job-array task {job}.{task}"));
    tasks.is_none().then(|| format!("job {job}")).into_iter().chain(each)
}

fn write_refusal(out: &mut dyn Write, refusal: &Refusal) -> io::Result<()> {
    match refusal {
        Refusal::NoSuchJob(_) => writeln!(out, "denied: {refusal}"),
        Refusal::NoSuchTasks { job, tasks } if tasks.count() == 1 => {
            writeln!(out, "job \"{job}\" task \"{}\" does not exist", tasks.first)
        }
        Refusal::NoJobsOf(users) => writeln!(out, "There is no job registered for the following users: {users}"),
        _ => writeln!(out, "{}", reasons::refusal(&GridEngine, refusal)),
    }
}
