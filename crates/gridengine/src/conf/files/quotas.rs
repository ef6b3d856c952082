//! Resource quota sets, each between braces.

use model::config::{Kind, Notation, Object, ObjectKey, Problem, QuotaRule, QuotaSet, Style, is_none};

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

pub fn read(source: &Source, reading: &mut Reading) {
    let key = ObjectKey::new(Kind::QuotaSets, "");
    let mut sets = Vec::new();
    // The set that is being read, the line of its brace, and the lines of its rules.
    let mut open: Option<(QuotaSet, usize, Vec<usize>)> = None;
    for line in &source.lines {
        let ((field, value), at) = (line.key_and_value(), Some(line.number));
        match (line.text.as_str(), open.take()) {
            ("{", None) => open = Some((QuotaSet::default(), line.number, Vec::new())),
            (_, None) => reading.fail(at, None, "a quota set begins with \"{\" on a line of its own"),
            ("}", Some((set, start, _))) if set.name.is_empty() => {
                reading.fail(Some(start), Some("name"), "the set has none")
            }
            ("}", Some((set, start, rules))) => {
                reading.place(key.clone(), Some(&set.name), start);
                for (number, line) in (1..).zip(rules) {
                    reading.place(key.clone(), Some(&format!("{}/{number}", set.name)), line);
                }
                sets.push(set);
            }
            (_, Some((mut set, start, mut rules))) => {
                match set_attribute(&mut set, field, value) {
                    Ok(()) => {
                        rules.extend(at.filter(|_| field == "limit"));
                        let read = lines(&set).filter(|(key, _)| *key == field).last();
                        reading.understood(line.number, field, read.map(|(_, value)| value).unwrap_or_default());
                    }
                    Err(problem) => reading.fail(at, Some(field), problem),
                }
                open = Some((set, start, rules));
            }
        }
    }
    if let Some((_, start, _)) = open {
        reading.fail(Some(start), None, "this set is not closed; end it with \"}\" on a line of its own");
    }
    reading.objects.push(Object::QuotaSets(sets));
}
