//! Why a request was not carried out. Nothing of a refused request takes effect.

use serde::{Deserialize, Serialize};

use super::JobKey;
use crate::config::{AdmissionError, ConfigError, WHOLE_CLUSTER};
use crate::reason::Fit;
use crate::{JobId, Name, TaskRange};

/// Why a request was not carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("job \"{0}\" does not exist")]
    NoSuchJob(JobKey),
    #[error("job {job} has no tasks {tasks}")]
    NoSuchTasks { job: JobId, tasks: TaskRange },
    #[error("there is no job of {0}")]
    NoJobsOf(Name),
    /// `what` is "queue", "resource", "project" and the like.
    #[error("unknown {what} \"{name}\"{}", nearest.as_ref().map(|name| format!("; did you mean \"{name}\"?")).unwrap_or_default())]
    Unknown { what: Name, name: Name, nearest: Option<Name> },
    /// The caller lacks the right. The text names them and what it takes.
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    Invalid(String),
    /// `max_jobs` or `max_u_jobs`: it is worth trying again later.
    #[error("job rejected: only {limit} jobs are allowed at a time ({setting})")]
    TooManyJobs { setting: Name, limit: u64 },
    #[error("{} {error}", if queue == WHOLE_CLUSTER { "the cluster".into() } else { format!("queue {queue}") })]
    #[serde(rename = "Intake")]
    Admission {
        #[serde(rename = "intake")]
        queue: Name,
        #[serde(rename = "barrier")]
        error: AdmissionError,
    },
    #[error("no suitable queues")]
    NoSuitableQueue(Box<Fit>),
    #[error(transparent)]
    Config(ConfigError),
    /// It was changed after it was read: read it again and retry.
    #[error("someone else changed it at the same time; try again")]
    Conflict,
    /// The master is out of reach or cannot store anything. Clients look for the word "qmaster".
    #[error("qmaster is unavailable: {0}")]
    Unavailable(String),
    /// A refusal with a remedy, which each dialect words in the terms of its own commands.
    #[error("{refusal}")]
    Advised { refusal: Box<Refusal>, advice: Advice },
}

/// What would get a refused request through.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Advice {
    /// A manager makes this an administrative host.
    AddAdminHost(Name),
    /// A manager makes this a submit host.
    AddSubmitHost(Name),
    /// A manager adds a user object of this name.
    AddUser(Name),
    /// The job names a project.
    NameProject,
    /// The job is submitted as rerunnable, or a manager forces it to run again.
    MakeRerunnable,
    /// The job asks for a parallel environment too, or for no master queue.
    MakeParallel,
}

impl Refusal {
    pub fn with_advice(self, advice: Advice) -> Self {
        Self::Advised { refusal: Box::new(self), advice }
    }

    /// The refusal itself, whether or not it came with advice.
    pub fn cause(&self) -> &Self {
        match self {
            Self::Advised { refusal, .. } => refusal,
            other => other,
        }
    }

    pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        Self::Unknown { what: what.into(), name: name.into(), nearest: crate::nearest(name, known).map(Name::from) }
    }
}
