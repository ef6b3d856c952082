//! Questions that only an execution host can answer. The master passes them on, and keeps nothing of the answers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::exec::Launch;
use crate::job::Payload;
use crate::series::Series;
use crate::{AttemptId, Bytes};

/// What a host is asked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Question {
    /// What a running attempt has used so far.
    Series(AttemptId),
    Output(Box<OutputQuery>),
}

/// The end of a file that an attempt wrote to, on the host of its script.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutputQuery {
    /// As much of it as decides the names of files.
    pub launch: Launch,
    /// Without its script. A path may name its variables.
    pub payload: Arc<Payload>,
    pub stream: Stream,
}

/// One of a job's two output streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// What a host says to a [`Question`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    Series(Series),
    Output(OutputEnd),
    /// Why there is none.
    Failed(String),
}

/// The last bytes of an output file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutputEnd {
    pub path: Bytes,
    pub file_bytes: u64,
    pub end: Bytes,
}
