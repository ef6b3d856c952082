//! In format 2, admission rules were objects of their own, called intakes. In format 3 they are part of their queue or
//! of the global configuration, and a routing queue is a kind of object.

use std::collections::{BTreeMap, BTreeSet};

use rmpv::Value;

use super::untyped;
use crate::database::{Database, Edit, Verb};
use crate::error::{Error, Result};
use crate::schema::{CONFIG, CONFIG_LOG};

const WHOLE_CLUSTER: &str = "global";
const PAGE_ROWS: usize = 64;

/// The kinds of object that take part.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Queue,
    Global,
    Intake,
    RoutingQueue,
}

impl Kind {
    const OLD: [Self; 3] = [Self::Queue, Self::Global, Self::Intake];

    /// Its name in a record.
    fn variant(self) -> &'static str {
        match self {
            Self::Queue => "Queue",
            Self::Global => "Global",
            Self::Intake => "Intake",
            Self::RoutingQueue => "RoutingQueue",
        }
    }

    /// Its name in the key of a row.
    fn noun(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::Global => "global configuration",
            Self::Intake => "intake",
            Self::RoutingQueue => "routing queue",
        }
    }
}

type Key = (Kind, String);

/// Some objects of format 2, at one moment.
#[derive(Default)]
struct OldObjects(BTreeMap<Key, Value>);

impl OldObjects {
    /// Nil stands for no object, here and below.
    fn set(&mut self, key: &Key, object: &Value) {
        if object.is_nil() {
            self.0.remove(key);
        } else {
            self.0.insert(key.clone(), object[key.0.variant()].clone());
        }
    }

    /// One object as format 3 has it.
    fn converted(&self, key: &Key) -> Value {
        let (kind, name) = key;
        let intake_name = if *kind == Kind::Global { WHOLE_CLUSTER } else { name };
        let mut rules = self.0.get(&(Kind::Intake, intake_name.into())).cloned().unwrap_or(Value::Nil);
        untyped::take(&mut rules, "intake_name");
        let routes = untyped::take(&mut rules, "routes") == Some(true.into());
        let destinations = untyped::take(&mut rules, "destinations").unwrap_or(Value::Array(Vec::new()));

        let mut fields = self.0.get(key).cloned().unwrap_or(Value::Nil);
        match kind {
            _ if rules.is_nil() => {}
            Kind::Global => {
                let admission = untyped::map([("default_queue", destinations[0].clone()), ("rules", rules)]);
                untyped::set(&mut fields, "admission", admission);
            }
            _ if name == WHOLE_CLUSTER => {}
            Kind::Queue if !routes => untyped::set(&mut fields, "admission", rules),
            Kind::RoutingQueue if routes => {
                let name = name.as_str().into();
                fields = untyped::map([("name", name), ("destinations", destinations), ("admission", rules)]);
            }
            _ => {}
        }
        if fields.is_nil() { fields } else { untyped::map([(kind.variant(), fields)]) }
    }
}

/// The objects of format 3 that one of format 2 may be part of.
fn owners(key: &Key) -> Vec<Key> {
    match key {
        (Kind::Intake, name) if name == WHOLE_CLUSTER => vec![(Kind::Global, String::new())],
        (Kind::Intake, name) => vec![(Kind::Queue, name.clone()), (Kind::RoutingQueue, name.clone())],
        _ => vec![key.clone()],
    }
}

pub fn join_queues(database: &dyn Database) -> Result<()> {
    let logged = convert_log(database)?;
    convert_objects(database, logged.as_ref())
}

/// An intake whose queue was deleted goes. `logged` stands in for a damaged object, as it does when a store is loaded.
fn convert_objects(database: &dyn Database, logged: Option<&OldObjects>) -> Result<()> {
    let mut old = OldObjects::default();
    let mut damaged = BTreeSet::new();
    database.query("SELECT kind, name, record FROM config", &[], &mut |row| {
        let noun = row.text(0)?;
        let Some(kind) = Kind::OLD.into_iter().find(|kind| kind.noun() == noun) else { return Ok(()) };
        let key = (kind, row.text(1)?.into_owned());
        if let Some(object) = untyped::decode(row.bytes(2)?).filter(|object| object[kind.variant()].is_map()) {
            old.set(&key, &object);
        } else if let Some(fields) = logged.and_then(|logged| logged.0.get(&key)) {
            old.0.insert(key, fields.clone());
        } else {
            damaged.insert(key);
        }
        Ok(())
    })?;
    // No rule can be left out, since it may be the one that bars a user.
    if let Some((kind, name)) = damaged.first() {
        return Err(Error::Damaged(format!("{} {name}", kind.noun())));
    }

    let mut removed = Vec::new();
    let mut rows = Vec::new();
    for intake in old.0.keys().filter(|(kind, _)| *kind == Kind::Intake) {
        removed.push(vec![Kind::Intake.noun().into(), intake.1.as_str().into()]);
        for owner in owners(intake) {
            let object = old.converted(&owner);
            if !object.is_nil() {
                rows.push(vec![owner.0.noun().into(), owner.1.as_str().into(), untyped::encode(&object)?]);
            }
        }
    }
    if !removed.is_empty() {
        database.apply(&[Edit { table: &CONFIG, verb: Verb::Delete, rows: removed }])?;
    }
    if !rows.is_empty() {
        database.apply(&[Edit { table: &CONFIG, verb: Verb::Put, rows }])?;
    }
    Ok(())
}

/// Replays the log, since a change of an intake says nothing of its queue. Returns the objects at the log's end,
/// unless an entry is damaged.
fn convert_log(database: &dyn Database) -> Result<Option<OldObjects>> {
    let sql = format!("SELECT version, record FROM config_log WHERE version >= $1 ORDER BY version LIMIT {PAGE_ROWS}");
    let mut old = OldObjects::default();
    let mut is_whole = true;
    let mut next = 0;
    loop {
        let from: u64 = next;
        let mut rows = Vec::new();
        database.query(&sql, &[from.into()], &mut |row| {
            let version = row.number(0)?;
            next = version + 1;
            match untyped::decode(row.bytes(1)?) {
                Some(mut entry) => {
                    if convert_entry(&mut entry, &mut old) {
                        rows.push(vec![version.into(), untyped::encode(&entry)?]);
                    }
                }
                None => is_whole = false,
            }
            Ok(())
        })?;
        if next == from {
            return Ok(if is_whole { Some(old) } else { None });
        }
        if !rows.is_empty() {
            database.apply(&[Edit { table: &CONFIG_LOG, verb: Verb::Put, rows }])?;
        }
    }
}

/// Brings `old` past one entry of the log. Returns whether the entry is now another.
fn convert_entry(entry: &mut Value, old: &mut OldObjects) -> bool {
    let Some(Value::Array(changes)) = untyped::field_mut(entry, "objects") else { return false };
    let mut touched = Vec::new();
    let mut converted = Vec::new();
    for change in changes.iter() {
        let kind = Kind::OLD.into_iter().find(|kind| change["key"]["kind"].as_str() == Some(kind.variant()));
        match (kind, change["key"]["name"].as_str()) {
            (Some(kind), Some(name)) => touched.push(((kind, name.to_string()), change)),
            _ => converted.push(change.clone()),
        }
    }
    for (key, change) in &touched {
        old.set(key, &change["before"]);
    }
    let keys: BTreeSet<Key> = touched.iter().flat_map(|(key, _)| owners(key)).collect();
    let before: Vec<Value> = keys.iter().map(|key| old.converted(key)).collect();
    let mut has_rules = before.iter().zip(&keys).any(|(object, key)| !object[key.0.variant()]["admission"].is_nil());
    for (key, change) in &touched {
        old.set(key, &change["after"]);
        has_rules |= key.0 == Kind::Intake;
    }
    for (key, before) in keys.iter().zip(before) {
        let after = old.converted(key);
        has_rules |= !after[key.0.variant()]["admission"].is_nil();
        if before != after {
            let key = untyped::map([("kind", key.0.variant().into()), ("name", key.1.as_str().into())]);
            converted.push(untyped::map([("key", key), ("before", before), ("after", after)]));
        }
    }
    if has_rules {
        *changes = converted;
    }
    has_rules
}
