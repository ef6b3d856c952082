//! DRMAA's job identifiers: `7` for a job, `7.3` for a task of a bulk job.

use std::fmt;

use bstr::{BStr, ByteSlice};
use model::api::{JobKey, JobRef};
use model::{JobId, TaskId, TaskRange};

use crate::error::{Code, Error, Result};

/// A job, or one task of a bulk job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle {
    pub job: JobId,
    pub task: Option<TaskId>,
}

/// The jobs that a call is aimed at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Session,
    One(Handle),
}

pub const SESSION_ANY: &str = "DRMAA_JOB_IDS_SESSION_ANY";
pub const SESSION_ALL: &str = "DRMAA_JOB_IDS_SESSION_ALL";

impl Target {
    /// `wildcard` is the word that stands for the session in this call.
    pub fn parse(text: &BStr, wildcard: &str) -> Result<Self> {
        if text == wildcard { Ok(Self::Session) } else { Handle::parse(text).map(Self::One) }
    }
}

impl Handle {
    pub fn whole(job: JobId) -> Self {
        Self { job, task: None }
    }

    pub fn parse(text: &BStr) -> Result<Self> {
        let read = |text: &str| match text.split_once('.') {
            None => Some(Self::whole(JobId(text.parse().ok()?))),
            Some((job, task)) => Some(Self { job: JobId(job.parse().ok()?), task: Some(task.parse().ok()?) }),
        };
        let handle = text.to_str().ok().and_then(read);
        handle.ok_or_else(|| Code::InvalidArgument.because(format_args!("{text:?} is not a job id")))
    }

    /// The one task that it names in a job of that kind.
    pub fn task_in(self, is_array: bool) -> Option<TaskId> {
        if is_array { self.task } else { self.task.is_none().then_some(1) }
    }

    pub fn reference(self) -> JobRef {
        JobRef { key: JobKey::Id(self.job), tasks: self.task.map(TaskRange::single) }
    }

    pub fn unknown(self, why: &str) -> Error {
        Code::InvalidJob.because(format_args!("job {self} {why}"))
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.task {
            Some(task) => write!(f, "{}.{task}", self.job),
            None => self.job.fmt(f),
        }
    }
}
