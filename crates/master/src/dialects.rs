//! What the master needs of the dialects.

use model::accounting::Record;
use model::api::{Refusal, Submission};
use model::config::GlobalConfig;
use model::job::{JobSpec, Owner, Payload};
use wire::Cell;

/// What the master needs of the dialects, whose text it does not know itself.
#[derive(Clone, Copy)]
pub struct Dialects {
    /// The comment that opens the classic accounting file, and one line of it.
    pub accounting_header: &'static str,
    pub accounting_line: fn(&Record) -> String,
    /// The name of a day's file and the line for it, given the name of the server.
    pub daily_line: fn(&model::job::JobEvent, &str) -> Option<(String, String)>,
    /// Makes what runs the verifier of `jsv_url`.
    pub verifier: fn(&Cell) -> VerifySubmission,
    pub check_alteration: CheckAlteration,
}

/// Accepts, corrects or refuses a submission. It may block, and its last argument takes what it logs.
pub type VerifySubmission =
    Box<dyn Fn(&GlobalConfig, &Owner, &mut Submission, &mut dyn FnMut(&str)) -> Result<(), Refusal> + Send + Sync>;
/// Judges an alteration by the old and new specification, and the old and new payload if that changes.
pub type CheckAlteration = fn(&GlobalConfig, (&JobSpec, &JobSpec), Option<(&Payload, &Payload)>) -> Result<(), Refusal>;
