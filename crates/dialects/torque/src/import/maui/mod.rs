//! `maui.cfg`. Each module judges the entries that it knows, and [`lacks`] says why the rest have no effect.

mod backfill;
mod classes;
mod fair_share;
mod hosts;
mod lacks;
mod priority;
mod standing;
mod syntax;
mod throttles;
mod week;

use frontend::remarks::{Fate, FieldReading, NameValue};
use model::Name;
use model::config::{Config, Userset};

use self::syntax::{Entry, Sheet};
use super::draft::{Draft, inert, translated};
use super::{File, Reading};

/// What begins the name of each object that is made for Maui's policies.
const PREFIX: &str = "maui_";

fn judged(file: &File, draft: &mut Draft) -> Sheet {
    let sheet = Sheet::parse(&file.text);
    // Those of an earlier import.
    draft.config.quota_sets.retain(|set| !set.name.starts_with(PREFIX));
    administrators(&sheet, &mut draft.config);
    backfill::translate(&sheet, &mut draft.config);
    let class_points = classes::rank(&sheet, draft);
    let balance = priority::translate(&sheet, &mut draft.config, class_points);
    draft.settings.push(NameValue::new("Maui's priority", "all weights and their defaults", "", balance));
    throttles::translate(&sheet, &mut draft.config);
    classes::translate(&sheet, draft);
    hosts::translate(&sheet, draft);
    standing::translate(&sheet, draft);
    for entry in &sheet.0 {
        if let Some(Err(problem)) = entry.verdict.get() {
            draft.fail(file, entry.line, format_args!("{}: {problem}", entry.name()));
        }
    }
    sheet
}

pub fn translate(file: &File, draft: &mut Draft) {
    for entry in judged(file, draft).0 {
        let fate = entry.verdict.get().cloned().and_then(Result::ok).unwrap_or_else(|| lacks::fate(&entry));
        let (object, name) = match (&*entry.attribute, &*entry.index) {
            ("", _) => ("maui.cfg".into(), title(&entry)),
            (attribute, _) => (title(&entry), attribute.into()),
        };
        draft.settings.push(NameValue::new(object, name, entry.value, fate));
    }
}

/// Each setting, with why it has no effect if that is so whatever the queues and nodes are.
pub fn read(file: &File, draft: &mut Draft) -> Vec<Reading> {
    let reading = |entry: Entry| {
        let why = match (entry.verdict.get(), lacks::fate(&entry)) {
            (None, Fate::WithoutEffect(why)) => Some(why),
            (Some(Ok(Fate::WithoutEffect(why))), _) if entry.is_replaced.get() => Some(why.clone()),
            _ => None,
        };
        let name = format!("{} {}", title(&entry), entry.attribute).trim_end().into();
        (FieldReading { line: entry.line, name, value: entry.value }, why)
    };
    judged(file, draft).0.into_iter().map(reading).collect()
}

fn title(entry: &Entry) -> String {
    if entry.index.is_empty() { entry.key.clone() } else { format!("{}[{}]", entry.key, entry.index) }
}

fn administrators(sheet: &Sheet, config: &mut Config) {
    for (key, role, list) in
        [("ADMIN1", "managers", &mut config.managers), ("ADMIN2", "operators", &mut config.operators)]
    {
        let Some(entry) = sheet.value(key) else { continue };
        list.extend(entry.list().filter(|user| *user != "ALL").map(Name::from));
        entry.judge(Ok(match entry.list().any(|user| user == "ALL") {
            true => inert(format_args!("ALL is left out, since {role} are named one by one")),
            false => translated(role),
        }));
    }
}

/// The userset of those who have this as their primary group.
fn group_set<'a>(config: &'a mut Config, group: &str) -> &'a mut Userset {
    let name = Name::from(format!("{PREFIX}group_{group}"));
    let entries = vec![format!("@{group}").into()];
    config.usersets.entry(name.clone()).or_insert(Userset { name, entries, ..Userset::default() })
}
