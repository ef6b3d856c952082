//! Rules that are broken on purpose, to show that the checkers notice.

/// One broken rule.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    /// Replies and orders leave before their batch is durable.
    ActBeforeCommit,
    /// A restarted execd does not look for its shepherds.
    ForgetShepherds,
    /// The master is not told again of exits that it may have missed.
    ReportExitsOnce,
    /// A leader that has been succeeded can still commit.
    IgnoreEpoch,
    /// The store drops every change of this kind, which is one of [`CHANGE_KINDS`](super::CHANGE_KINDS).
    DropChanges(&'static str),
}
