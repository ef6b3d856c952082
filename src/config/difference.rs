//! A change to one object, as the lines of its file that went and came.

use std::fmt;

use gridengine::conf::print;
use model::Name;
use model::change::ObjectChange;
use serde::Serialize;
use similar::{ChangeTag, TextDiff};

/// What changes in one object.
#[derive(Debug, Serialize)]
pub struct Difference {
    /// "added", "changed" or "removed".
    action: &'static str,
    kind: &'static str,
    /// The kind, as the text calls it.
    #[serde(skip)]
    noun: &'static str,
    name: Name,
    /// Each begins with `-` or `+`, or with a blank where it only says which part is meant.
    lines: Vec<String>,
}

impl Difference {
    /// One for each file of an export that would change.
    pub fn of_all(changes: &[ObjectChange]) -> Vec<Self> {
        changes.iter().flat_map(ObjectChange::by_file).map(|change| Self::of(&change)).collect()
    }

    fn of(ObjectChange { key, before, after }: &ObjectChange) -> Self {
        let action = match (before, after) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        };
        let [before, after] = [before, after].map(|object| object.as_ref().map(print).unwrap_or_default());
        let mut lines = Vec::new();
        let mut part = None;
        for change in TextDiff::from_lines(&before, &after).iter_all_changes() {
            let line = change.value().trim();
            if change.tag() != ChangeTag::Equal {
                lines.extend(part.take().map(|part| format!("  {part}")));
                lines.push(format!("{} {line}", change.tag()));
            } else if key.name.is_empty() && line.starts_with("name") {
                // The quota sets are one object, and so are the share tree's nodes.
                part = Some(line);
            } else if line == "}" || line.starts_with("childnodes") {
                part = None;
            }
        }
        Self { action, kind: key.kind.stored_name(), noun: key.kind.noun(), name: key.name.clone(), lines }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", format!("{} {} {}", self.action, self.noun, self.name).trim_end())?;
        for line in &self.lines {
            writeln!(f, "    {line}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use model::config::{Kind, Object, ObjectKey, Pe};

    use super::*;

    #[test]
    fn only_the_lines_that_differ_are_shown() {
        let pe = |slots| Some(Object::Pe(Pe { pe_name: "mpi".into(), slots, ..Pe::default() }));
        let change = ObjectChange { key: ObjectKey::new(Kind::Pe, "mpi"), before: pe(4), after: pe(8) };
        let shown = "changed parallel environment mpi\n    - slots              4\n    + slots              8\n";
        assert_eq!(Difference::of(&change).to_string(), shown);
    }
}
