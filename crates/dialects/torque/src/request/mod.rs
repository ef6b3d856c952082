//! What a user asks of a job, in directives and on the command lines of `qsub` and `qalter`.

mod address;
pub(crate) mod depend;
pub mod directives;
pub mod options;
pub(crate) mod paths;
mod quoting;
pub(crate) mod resources;
pub(crate) mod shape;
#[cfg(test)]
mod tests;
mod variables;

use model::job::{ResourceSpec, StandardResource};

/// Whether an entry of `-l`, such as `mem=1gb`, names one of Torque's resources.
pub(crate) fn is_resource(entry: &str) -> bool {
    entry.split_once('=').is_some_and(|(name, _)| resources::is_known(name.trim()))
}

/// Applies one `-l` to a job's request. Returns warnings.
pub(crate) fn change_resources(request: &mut ResourceSpec, list: &str) -> anyhow::Result<Vec<String>> {
    let before = request.clone();
    let mut warnings = resources::apply(request, list).map_err(|fault| anyhow::anyhow!(fault.message))?;
    for (total, each) in StandardResource::MEMORIES {
        let is_new = |standard| request.amount(standard) != before.amount(standard);
        if is_new(each) && !is_new(total) && before.amount(total).is_some() {
            let [total, each] = [total, each].map(resources::name_of);
            warnings.push(format!("{total} still bounds the whole job; change it beside {each}"));
        }
    }
    Ok(warnings)
}
