//! What a host reports of a step that has ended.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::accounting::{ExitStatus, Failure, LimitExceeded, Rusage, Usage};
use crate::series::Series;
use crate::{Name, StepId, Timestamp, is_default};

/// How a step ended, as its shepherd saw it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    pub step: StepId,
    pub started: Timestamp,
    pub ended: Timestamp,
    /// Nothing if the job itself never ran.
    pub status: Option<ExitStatus>,
    /// Only what the host can know: the master adds deletion, requeueing and the meaning of exit statuses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<Failure>,
    /// A failure of the epilog, or else of `stop_proc_args`. `status` and `failure` stay the job's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cleanup_failure: Option<Failure>,
    /// A limit that it passed without being killed by the shepherd, such as a soft one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warning: Option<Box<LimitExceeded>>,
    pub usage: Usage,
    pub rusage: Rusage,
    /// Nothing for a short step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub series: Option<Arc<Series>>,
    /// The group that the job chose, once the host has found its owner to be in it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: Option<Name>,
}

impl Exit {
    /// For a step of which nothing is known but that it failed.
    pub fn failed(step: StepId, started: Timestamp, ended: Timestamp, failure: Failure) -> Self {
        Self {
            step,
            started,
            ended,
            status: None,
            failure: Some(failure),
            cleanup_failure: None,
            warning: None,
            usage: Usage::default(),
            rusage: Rusage::default(),
            series: None,
            group: None,
        }
    }
}
