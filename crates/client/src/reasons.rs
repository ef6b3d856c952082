//! The scheduler's reasons, in words. Every front end takes them from here.

use model::reason::{Fit, Waiting};

/// The deciding constraint, on one line.
pub fn deciding(fit: &Fit) -> String {
    format!("{:?} {:?}", fit.obstacle, fit.funnel.last())
}

/// Everything that keeps a job waiting, a line each, the deciding reason first.
pub fn waiting(waiting: &Waiting) -> Vec<String> {
    waiting.blockers.iter().map(|blocker| format!("{blocker:?}")).chain([deciding(&waiting.fit)]).collect()
}
