//! What an edit does, in the words with which Grid Engine confirms it.

use model::Name;
use model::config::{Config, Edit, Kind, Object, QuotaSet};

/// A line for each object that the edit would touch in `config`.
pub fn lines(edit: &Edit, config: &Config) -> Vec<String> {
    let key = edit.key();
    let change = match edit {
        Edit::Put(Object::QuotaSets(sets)) => return quota_sets(&config.quota_sets, sets),
        Edit::Put(object) if config.get(&key).as_ref() == Some(object) => return Vec::new(),
        Edit::Remove(_) => Change::Removed,
        _ if config.has(key.kind, &key.name) => Change::Modified,
        _ => Change::Added,
    };
    vec![line(change, key.kind, &key.name)]
}

/// The sets are one object to the model, and many to the user.
fn quota_sets(old: &[QuotaSet], new: &[QuotaSet]) -> Vec<String> {
    let has = |sets: &[QuotaSet], name: &Name| sets.iter().any(|set| set.name == *name);
    let gone = old.iter().filter(|set| !has(new, &set.name)).map(|set| (Change::Removed, set));
    let put = new.iter().filter(|set| !old.contains(set));
    let put = put.map(|set| (if has(old, &set.name) { Change::Modified } else { Change::Added }, set));
    gone.chain(put).map(|(change, set)| line(change, Kind::QuotaSets, &set.name)).collect()
}

enum Change {
    Added,
    Modified,
    Removed,
}

fn line(change: Change, kind: Kind, name: &str) -> String {
    let (verb, preposition) = match change {
        Change::Added => ("added", "to"),
        Change::Modified => ("modified", "in"),
        Change::Removed => ("removed", "from"),
    };
    let list = match kind {
        Kind::Queue => "cluster queue",
        Kind::ExecHost => "exechost",
        Kind::Complex => "complex entry",
        Kind::Checkpoint => "checkpoint interface",
        Kind::Global | Kind::HostConfig => "configuration",
        Kind::QuotaSets => "resource quota set",
        kind => kind.noun(),
    };
    match kind {
        Kind::Scheduler | Kind::ShareTree => format!("{verb} {list}"),
        Kind::Global => format!("{verb} \"global\" {preposition} {list} list"),
        _ => format!("{verb} \"{name}\" {preposition} {list} list"),
    }
}
