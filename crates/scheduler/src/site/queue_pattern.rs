//! The patterns by which jobs and commands name queues and hosts.

use model::pattern::Pattern;

use super::tables::Site;
use crate::ids::InstanceId;

/// `queue`, `queue@host` or `queue@@group`, each part an expression.
#[derive(Clone, Debug)]
pub struct QueuePattern {
    queue: Pattern,
    host: Option<Pattern>,
}

impl QueuePattern {
    /// With no queue before the `@`, any queue matches.
    pub fn new(text: &str) -> Self {
        let (queue, host) = match text.split_once('@') {
            Some((queue, host)) => (queue, Some(Pattern::lenient(host))),
            None => (text, None),
        };
        Self { queue: Pattern::lenient(if queue.is_empty() { "*" } else { queue }), host }
    }

    /// Whether it can match this queue, on whatever host.
    pub fn matches_queue(&self, queue: &str) -> bool {
        self.queue.matches(queue)
    }

    pub(crate) fn matches(&self, site: &Site, id: InstanceId) -> bool {
        let instance = &site.instances[id];
        self.matches_queue(&instance.name.queue)
            && self.host.as_ref().is_none_or(|host| host.holds(&|entry| site.host_matches(entry, instance.host)))
    }
}
