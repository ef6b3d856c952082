//! Resource quota sets, each between braces.

use std::collections::BTreeMap;

use model::config::{Kind, Notation, Object, ObjectKey, Problem, QuotaRule, QuotaSet, Style, is_none};

use super::source::SourceLine;
use super::{Reading, Source};

fn lines(set: &QuotaSet) -> impl Iterator<Item = (&'static str, String)> {
    let description = set.description.as_ref().map_or("NONE".into(), |text| format!("\"{text}\""));
    let head =
        [("name", set.name.to_string()), ("description", description), ("enabled", set.enabled.write(Style::PLAIN))];
    head.into_iter().chain(set.rules.iter().map(|rule| ("limit", rule.write(Style::PLAIN))))
}

pub fn print(set: &QuotaSet) -> String {
    format!("{{\n{}}}\n", lines(set).map(|(key, value)| format!("   {key:<12} {value}\n")).collect::<String>())
}

/// `limit` adds a rule.
pub fn set_attribute(set: &mut QuotaSet, key: &str, value: &str) -> Result<(), Problem> {
    match key {
        "name" => set.name = value.into(),
        "enabled" => set.enabled = bool::read(value)?,
        "description" => {
            let quoted = value.strip_prefix('"').and_then(|open| open.strip_suffix('"'));
            set.description = (!is_none(value)).then(|| quoted.unwrap_or(value).into());
        }
        "limit" => set.rules.push(QuotaRule::read(value)?),
        _ => return Err("a quota set has only name, description, enabled and limit".into()),
    }
    Ok(())
}

/// A set whose closing brace is still to come.
struct OpenSet {
    set: QuotaSet,
    brace_line: usize,
    rule_lines: Vec<usize>,
    /// The line of each other key.
    seen: BTreeMap<String, usize>,
}

impl OpenSet {
    fn take(&mut self, line: &SourceLine, reading: &mut Reading) {
        let (field, value) = line.key_and_value();
        if field != "limit"
            && let Some(first) = self.seen.insert(field.into(), line.number)
        {
            return reading.fail(
                Some(line.number),
                Some(field),
                format!("it is already set on line {first}; keep one"),
            );
        }
        if let Err(problem) = set_attribute(&mut self.set, field, value) {
            return reading.fail(Some(line.number), Some(field), problem);
        }
        if field == "limit" {
            self.rule_lines.push(line.number);
        }
        let read = lines(&self.set).filter(|(key, _)| *key == field).last();
        reading.understood(line.number, field, read.map(|(_, value)| value).unwrap_or_default());
    }

    fn close(self, reading: &mut Reading) -> Option<QuotaSet> {
        let key = ObjectKey::new(Kind::QuotaSets, "");
        let name = &self.set.name;
        if name.is_empty() {
            reading.fail(Some(self.brace_line), Some("name"), "the set has none");
            return None;
        }
        reading.place(key.clone(), Some(name), self.brace_line);
        for (number, line) in (1..).zip(self.rule_lines) {
            reading.place(key.clone(), Some(&format!("{name}/{number}")), line);
        }
        Some(self.set)
    }
}

pub fn read(source: &Source, reading: &mut Reading) {
    let mut sets = Vec::new();
    let mut open = None;
    for line in source.lines() {
        match (line.text.as_str(), &mut open) {
            ("{", None) => {
                open = Some(OpenSet {
                    set: QuotaSet::default(),
                    brace_line: line.number,
                    rule_lines: Vec::new(),
                    seen: BTreeMap::new(),
                })
            }
            (_, None) => reading.fail(Some(line.number), None, "a quota set begins with \"{\" on a line of its own"),
            ("}", Some(_)) => sets.extend(open.take().and_then(|set| set.close(reading))),
            (_, Some(set)) => set.take(line, reading),
        }
    }
    if let Some(OpenSet { brace_line, .. }) = open {
        reading.fail(Some(brace_line), None, "this set is not closed; end it with \"}\" on a line of its own");
    }
    reading.objects.push(Object::QuotaSets(sets));
}
