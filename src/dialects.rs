//! The one list of dialects.

use frontend::Dialect;

/// The first is the default: a shell, a job or a file that says nothing else is in that one.
pub const ALL: &[&dyn Dialect] = &[&gridengine::GridEngine, &torque::Torque];
