//! The processors that a step is kept on.

use model::exec::Launch;
use model::topology::Processor;

pub fn confinement<'a>(launch: &'a Launch, host: &str) -> Option<&'a [Processor]> {
    Some(&launch.allocation.bound.as_ref().filter(|bound| bound.confined)?.on(host)?.processors)
}
