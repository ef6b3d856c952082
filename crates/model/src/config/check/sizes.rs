//! Defaults and bounds that contradict each other, so that jobs are refused.

use crate::config::{Admission, Config, Object, WHOLE_CLUSTER};
use crate::job::StandardResource;

/// Those that the admission rules of this object have a part in.
pub fn contradictions(object: &Object, config: &Config) -> Vec<String> {
    match object {
        Object::Queue(queue) => match &queue.admission {
            Some(rules) => within(rules, config.admission(WHOLE_CLUSTER)),
            None => Vec::new(),
        },
        Object::RoutingQueue(queue) => within(&queue.admission, None),
        Object::Global(global) => {
            let Some(cluster) = &global.admission else { return Vec::new() };
            let mut found = within(&cluster.rules, None);
            for (name, queue) in &config.queues {
                let Some(rules) = &queue.admission else { continue };
                for contradiction in within(rules, Some(&cluster.rules)) {
                    found.push(format!("in queue \"{name}\", {contradiction}"));
                }
            }
            found
        }
        _ => Vec::new(),
    }
}

/// The value of one size in one of the three lists.
struct Entry {
    list: &'static str,
    value: u64,
    is_inherited: bool,
}

/// Where `own` says nothing of a size, the cluster's rules hold. What is wrong with those alone is not repeated.
fn within(own: &Admission, cluster: Option<&Admission>) -> Vec<String> {
    let mut found = Vec::new();
    for standard in StandardResource::ALL {
        let entry = |list, find: &dyn Fn(&Admission) -> Option<u64>| match find(own) {
            Some(value) => Some(Entry { list, value, is_inherited: false }),
            None => Some(Entry { list, value: find(cluster?)?, is_inherited: true }),
        };
        let default = entry("defaults", &|rules| standard.find_in(&rules.defaults));
        let least = entry("least", &|rules| standard.find_in(&rules.least));
        let most = entry("most", &|rules| standard.find_in(&rules.most));
        let show = |entry: &Entry| {
            let whose = if entry.is_inherited { "the cluster's " } else { "" };
            format!("{}={} in {whose}{}", standard.name(), standard.show(entry.value), entry.list)
        };
        for (lower, upper, refused) in [
            (&least, &most, "every job that asks for it"),
            (&default, &most, "a job that gets the default"),
            (&least, &default, "a job that gets the default"),
        ] {
            if let (Some(lower), Some(upper)) = (lower, upper)
                && lower.value > upper.value
                && !(lower.is_inherited && upper.is_inherited)
            {
                found.push(format!("{} is above {}, so {refused} is refused", show(lower), show(upper)));
            }
        }
    }
    found
}
