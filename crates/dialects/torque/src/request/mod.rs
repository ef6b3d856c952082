//! What a user asks of a job, in directives and on the command lines of `qsub` and `qalter`.

mod address;
pub(crate) mod depend;
pub mod directives;
pub mod options;
pub(crate) mod paths;
pub(crate) mod resources;
pub(crate) mod shape;
#[cfg(test)]
mod tests;
mod variables;

use std::os::unix::ffi::OsStringExt;

use model::NameValue;
use model::job::Variable;

/// The whole environment of this process.
pub(crate) fn inherited_variables() -> impl Iterator<Item = Variable> {
    std::env::vars_os().map(|(name, value)| Variable::new(name.into_vec(), value.into_vec()))
}

/// Sets a value that is shown back as it was given.
fn write_down(written: &mut Vec<NameValue>, name: &str, value: &str) {
    written.retain(|setting| setting.name != name);
    written.push(NameValue::new(name, value));
}
