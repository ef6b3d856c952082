//! What a user asks of a job, in directives and on the command lines of `qsub` and `qalter`.

pub mod depend;
pub mod directives;
pub mod options;
pub mod resources;
pub mod shape;
#[cfg(test)]
mod tests;
mod variables;

use model::Setting;

/// Sets a value that is shown back as it was given.
fn write_down(written: &mut Vec<Setting>, name: &str, value: &str) {
    written.retain(|setting| setting.name != name);
    written.push(Setting::new(name, value));
}
