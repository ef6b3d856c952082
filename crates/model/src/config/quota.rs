//! Resource quota sets. In each set, the first rule that matches a job applies.

use serde::{Deserialize, Serialize};

use super::{Formula, Member, Mention, Notation, Problem, Style, Typed, rules};
use crate::{Name, NameValue};

/// A list of quota rules, of which the first that matches a job applies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QuotaSet {
    pub name: Name,
    pub description: Option<Name>,
    pub enabled: bool,
    pub rules: Vec<QuotaRule>,
}

/// Limits on what the jobs that pass its filters may hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QuotaRule {
    pub name: Option<Name>,
    pub users: Option<QuotaFilter>,
    pub projects: Option<QuotaFilter>,
    pub pes: Option<QuotaFilter>,
    pub queues: Option<QuotaFilter>,
    pub hosts: Option<QuotaFilter>,
    pub limits: Vec<QuotaLimit>,
}

/// Which users, projects, queues, hosts or parallel environments a rule is for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QuotaFilter {
    /// Written in braces: each member has the limit to itself.
    pub each: bool,
    /// Names, patterns, `@usersets` and `@groups`.
    pub include: Vec<Name>,
    /// Those written with `!`.
    pub exclude: Vec<Name>,
}

impl QuotaFilter {
    /// `matches` says whether one entry covers the member in question. `!*` alone admits only what has no member.
    pub fn admits(&self, matches: impl Fn(&str) -> bool) -> bool {
        let listed = |entries: &[Name]| entries.iter().any(|entry| matches(entry));
        (self.include.is_empty() || listed(&self.include)) && !listed(&self.exclude)
    }
}

/// The most of one resource that a rule allows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuotaLimit {
    pub complex: Name,
    /// As it was typed.
    pub value: Name,
    /// Set where the value is worked out from each host's own, such as `$num_proc*2`.
    pub formula: Option<Formula>,
}

impl Member for QuotaLimit {
    const SEPARATOR: &str = ",";

    fn read_member(word: &str) -> Result<Self, Problem> {
        let NameValue { name, value } = NameValue::read_member(word)?;
        let formula = if value.contains('$') { Some(Formula::parse(&value)?) } else { None };
        Ok(Self { complex: name, value, formula })
    }

    fn write_member(&self) -> String {
        format!("{}={}", self.complex, self.value)
    }

    fn mention(&self) -> Mention<'_> {
        (&self.complex, Some(&self.value))
    }

    fn name_mut(&mut self) -> &mut Name {
        &mut self.complex
    }
}

impl Notation for QuotaFilter {
    fn read(text: &str) -> Result<Self, Problem> {
        let braced = text.strip_prefix('{').and_then(|open| open.strip_suffix('}'));
        let mut filter = Self { each: braced.is_some(), ..Self::default() };
        for entry in braced.unwrap_or(text).split(',') {
            let (list, name) =
                entry.strip_prefix('!').map_or((&mut filter.include, entry), |name| (&mut filter.exclude, name));
            if name.is_empty() || name.contains(['{', '}']) {
                return Err(format!("\"{text}\" is not a list of names, with or without braces around it"));
            }
            list.push(Name::read(name)?);
        }
        Ok(filter)
    }

    fn write(&self, _: Style) -> String {
        let excluded = self.exclude.iter().map(|name| format!("!{name}"));
        let list = self.include.iter().map(Name::to_string).chain(excluded).collect::<Vec<_>>().join(",");
        if self.each { format!("{{{list}}}") } else { list }
    }
}

impl QuotaRule {
    /// Each filter after its word.
    pub fn filters(&self) -> impl Iterator<Item = (&'static str, &QuotaFilter)> {
        let filters = [&self.users, &self.projects, &self.pes, &self.queues, &self.hosts];
        let words = ["users", "projects", "pes", "queues", "hosts"];
        words.into_iter().zip(filters).filter_map(|(word, filter)| Some((word, filter.as_ref()?)))
    }
}

/// `[name NAME] [users FILTER] ... to LIMITS`
impl Notation for QuotaRule {
    fn read(text: &str) -> Result<Self, Problem> {
        let tight = text.split(',').map(str::trim).collect::<Vec<_>>().join(",");
        let tight = tight.replace("{ ", "{").replace(" }", "}");
        let mut words = tight.split_whitespace();
        let mut rule = Self::default();
        while let Some(word) = words.next().filter(|&word| word != "to") {
            let value = words.next().unwrap_or_default();
            let filter = match word {
                "name" => {
                    rules::object_name(value)?;
                    if rule.name.replace(value.into()).is_some() {
                        return Err("\"name\" is given twice; keep one".into());
                    }
                    continue;
                }
                "users" => &mut rule.users,
                "projects" => &mut rule.projects,
                "pes" => &mut rule.pes,
                "queues" => &mut rule.queues,
                "hosts" => &mut rule.hosts,
                _ => return Err(format!("\"{word}\" is not name, users, projects, pes, queues, hosts or to")),
            };
            if filter.replace(QuotaFilter::read(value)?).is_some() {
                return Err(format!("\"{word}\" is given twice; join the lists with a comma"));
            }
        }
        for host in rule.hosts.iter_mut().flat_map(|hosts| hosts.include.iter_mut().chain(&mut hosts.exclude)) {
            if !host.starts_with('@') {
                *host = host.to_ascii_lowercase().into();
            }
        }
        rule.limits = Vec::read(&words.collect::<Vec<_>>().join(" "))?;
        if rule.limits.is_empty() { Err("a rule ends in its limits, such as \"to slots=10\"".into()) } else { Ok(rule) }
    }

    fn write(&self, style: Style) -> String {
        let name = self.name.iter().map(|name| format!("name {name} "));
        let filters = self.filters().map(|(word, filter)| format!("{word} {} ", filter.write(style)));
        name.chain(filters).chain([format!("to {}", self.limits.write(style))]).collect()
    }
}
