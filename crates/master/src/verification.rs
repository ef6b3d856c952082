//! How the master has submissions and alterations judged by the site's verifier, whose protocol it does not know.

use cell::Cell;
use model::api::{Refusal, Submission};
use model::config::GlobalConfig;
use model::job::{JobSpec, Owner, Payload};

/// What the program gives the master for `jsv_url`.
#[derive(Clone, Copy)]
pub struct Verification {
    /// Makes what runs the verifier of `jsv_url`.
    pub verifier: fn(&Cell) -> VerifySubmission,
    pub check_alteration: CheckAlteration,
}

/// Accepts, corrects or refuses a submission. It may block, and its last argument takes what it logs.
pub type VerifySubmission =
    Box<dyn Fn(&GlobalConfig, &Owner, &mut Submission, &mut dyn FnMut(&str)) -> Result<(), Refusal> + Send + Sync>;
/// Judges an alteration by the old and new specification, and the old and new payload if that changes.
pub type CheckAlteration = fn(&GlobalConfig, (&JobSpec, &JobSpec), Option<(&Payload, &Payload)>) -> Result<(), Refusal>;
