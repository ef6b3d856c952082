//! What a step is told of its processors, and which it is kept on.

use model::exec::Launch;
use model::job::Allocation;
use model::topology::Processor;

pub const VARIABLE: &str = "SGE_BINDING";

pub fn listed(items: &[impl ToString], separator: &str) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(separator)
}

pub fn variable(launch: &Launch, host: &str) -> Option<String> {
    Some(listed(&launch.allocation.bound.as_ref()?.on(host)?.processors, " "))
}

/// The last column of the host file.
pub fn host_file_column(allocation: &Allocation, host: &str) -> String {
    let bound = allocation.bound.as_ref().filter(|bound| bound.in_host_file);
    bound.and_then(|bound| bound.on(host)).map_or("UNDEFINED".into(), |binding| listed(&binding.cores, ":"))
}

pub fn confinement<'a>(launch: &'a Launch, host: &str) -> Option<&'a [Processor]> {
    Some(&launch.allocation.bound.as_ref().filter(|bound| bound.confined)?.on(host)?.processors)
}
