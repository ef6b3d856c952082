//! The patterns by which jobs and commands name queues and hosts.

use model::pattern::Pattern;

use crate::site::{InstanceId, Site};

/// `queue`, `queue@host` or `queue@@group`, each part an expression.
#[derive(Clone, Debug)]
pub struct QueuePattern {
    queue: Pattern,
    host: Option<Pattern>,
}

impl QueuePattern {
    pub fn new(text: &str) -> Self {
        let (queue, host) = text.split_once('@').map_or((text, None), |(queue, host)| (queue, Some(host)));
        Self { queue: Pattern::lenient(if queue.is_empty() { "*" } else { queue }), host: host.map(Pattern::lenient) }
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
