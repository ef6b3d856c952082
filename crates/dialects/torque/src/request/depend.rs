//! `-W depend=`: reads dependencies, and names their types.

use model::job::{Condition, Dependency};

use crate::ids::{Id, digits};

const CONDITIONS: [(&str, Condition); 5] = [
    ("", Condition::Started),
    ("start", Condition::Started),
    ("ok", Condition::Succeeded),
    ("notok", Condition::Failed),
    ("any", Condition::Ended),
];

/// The dependencies that a job's options give.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Depend {
    pub after: Vec<Dependency>,
    pub before: Vec<Dependency>,
    /// `on:COUNT`
    pub awaited: u16,
    /// Each id as it was typed, with any server.
    pub typed: Vec<String>,
}

impl Depend {
    /// Adds `TYPE:ID[:ID...][,TYPE:ID...]` to what it has. The plain types and those for arrays take any job.
    pub fn add(&mut self, text: &str) -> Result<(), String> {
        for entry in text.split(',') {
            let (kind, ids) = entry.split_once(':').ok_or_else(|| format!("\"{entry}\" is not TYPE:JOB"))?;
            let (list, ending) = match (kind.strip_prefix("after"), kind.strip_prefix("before")) {
                (Some(ending), _) => (&mut self.after, ending),
                (_, Some(ending)) => (&mut self.before, ending),
                _ if kind == "on" => {
                    let count = digits(ids).ok_or_else(|| format!("\"{entry}\" is not a count up to {}", u16::MAX))?;
                    if ![0, count].contains(&self.awaited) {
                        return Err(format!("\"{entry}\" contradicts on:{}; give one count", self.awaited));
                    }
                    self.awaited = count;
                    continue;
                }
                _ => return Err(format!("the dependency \"{kind}\" is not supported; write one such as afterok")),
            };
            let known = CONDITIONS.iter().find(|(name, _)| *name == ending.strip_suffix("array").unwrap_or(ending));
            let &(_, condition) =
                known.ok_or_else(|| format!("\"{kind}\" is no dependency; write one such as afterok"))?;
            for text in ids.split(':') {
                let id = Id::parse(text).ok_or_else(|| format!("\"{text}\" after {kind} is not the id of a job"))?;
                if id.member().is_some() && kind.starts_with("before") {
                    return Err(format!("{kind} cannot name the single member {id}"));
                }
                self.typed.push(text.into());
                list.push(Dependency { on: id.job.to_string().into(), condition, task: id.member() });
            }
        }
        Ok(())
    }
}

/// The type that `qstat -f` shows.
pub fn kind(condition: Condition, of_array: bool) -> &'static str {
    let [plain, array] = match condition {
        Condition::Started => ["after", "afterstartarray"],
        Condition::Succeeded => ["afterok", "afterokarray"],
        Condition::Failed => ["afternotok", "afternotokarray"],
        Condition::Ended | Condition::TaskEnded => ["afterany", "afteranyarray"],
    };
    if of_array { array } else { plain }
}
