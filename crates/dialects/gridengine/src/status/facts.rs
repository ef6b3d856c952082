//! What several reports say of a job, worked out once.

use model::accounting::Usage;
use model::job::{Condition, Job, Run};
use model::{JobId, Name};

use crate::report::GIGABYTE;

/// Which of Grid Engine's two lists of dependencies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waits {
    ForJobs,
    TaskByTask,
}

impl Waits {
    fn covers(self, condition: Condition) -> bool {
        (condition == Condition::TaskEnded) == (self == Self::TaskByTask)
    }

    /// As they were typed.
    pub fn requested(self, job: &Job) -> impl Iterator<Item = &Name> + Clone {
        job.spec.dependencies.iter().filter(move |asked| self.covers(asked.condition)).map(|asked| &asked.on)
    }

    pub fn remaining(self, job: &Job) -> impl Iterator<Item = JobId> + Clone {
        job.predecessors.iter().filter(move |left| self.covers(left.condition)).map(|left| left.job)
    }
}

/// Usage in Grid Engine's units.
pub struct Consumed {
    /// Whole seconds.
    pub cpu: u64,
    /// Gigabyte-seconds.
    pub mem: f64,
    /// Gigabytes.
    pub io: f64,
}

impl From<Usage> for Consumed {
    fn from(usage: Usage) -> Self {
        let mem = usage.mem_kib_seconds as f64 * 1024.0 / GIGABYTE;
        Self { cpu: usage.cpu_us / 1_000_000, mem, io: usage.io_bytes as f64 / GIGABYTE }
    }
}

/// The cores that a task holds where its script runs.
pub fn picture(run: &Run) -> Option<&str> {
    Some(&run.allocation.bound.as_ref()?.on(&run.allocation.master().host)?.picture)
}

pub fn exec_file(job: &Job) -> String {
    format!("job_scripts/{}", job.id)
}

pub fn recipients(job: &Job) -> Vec<String> {
    match &job.spec.mail.to[..] {
        [] if job.owner.user.is_empty() => Vec::new(),
        [] => vec![job.owner.mail_address(&job.submit_host)],
        named => named.iter().map(ToString::to_string).collect(),
    }
}
