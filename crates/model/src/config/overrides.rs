//! Values that differ from host to host: `1,[@big=8],[node3=2]`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Amend, Amendment, Field, Mention, Notation, Problem, Style, rules, short_host_name};
use crate::Name;

/// An attribute's default, and its values for some hosts and `@groups`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PerHost<T> {
    pub default: T,
    pub overrides: Vec<(Name, T)>,
}

impl<T: PartialEq> PerHost<T> {
    /// The host's own value, else its group's, else the default. Nothing if its groups disagree.
    pub fn on(&self, host: &str, in_group: &dyn Fn(&str) -> bool) -> Option<&T> {
        if let Some((_, own)) = self.overrides.iter().find(|(name, _)| name == host) {
            return Some(own);
        }
        let mut values = self.overrides.iter().filter(|(name, _)| name.starts_with('@') && in_group(name));
        let first = values.next().map_or(&self.default, |(_, value)| value);
        values.all(|(_, value)| value == first).then_some(first)
    }
}

/// The text of the default, if there is one, and of each override.
type Parts<'a> = (Option<&'a str>, Vec<(Name, &'a str)>);

fn split(text: &str) -> Result<Parts<'_>, Problem> {
    let is_gap = |c: char| c == ',' || c.is_whitespace();
    let opens = |&(at, _): &(usize, &str)| at == 0 || text[..at].ends_with(is_gap);
    let first = text.match_indices('[').find(opens).map_or(text.len(), |(at, _)| at);
    let default = text[..first].trim_end_matches(is_gap);
    let mut rest = &text[first..];
    let mut overrides = Vec::new();
    let mut seen = BTreeSet::new();
    while !rest.is_empty() {
        let malformed = || format!("\"{rest}\" is not an override; write [host=value] or [@group=value]");
        let inside = rest.strip_prefix('[').ok_or_else(malformed)?;
        let mut depth = 1;
        let close = inside.find(|c| {
            depth += i32::from(c == '[') - i32::from(c == ']');
            depth == 0
        });
        let close = close.ok_or_else(malformed)?;
        let (on, value) = inside[..close].split_once('=').ok_or_else(malformed)?;
        let on = short_host_name(on.trim());
        rules::host_or_group(&on)?;
        if !seen.insert(on.clone()) {
            return Err(format!("\"{on}\" is given two values; keep one"));
        }
        overrides.push((on, value.trim()));
        rest = inside[close + 1..].trim_start_matches(is_gap);
    }
    Ok(((first > 0 || overrides.is_empty()).then_some(default), overrides))
}

impl<T: Notation> PerHost<T> {
    fn read(text: &str) -> Result<Self, Problem> {
        let (default, overrides) = split(text)?;
        let default = default.ok_or("there is no value for the other hosts; write it before the first override")?;
        let read = |(on, text)| match T::read(text) {
            Ok(value) => Ok((on, value)),
            Err(problem) => Err(format!("on {on}: {problem}")),
        };
        Ok(Self { default: T::read(default)?, overrides: overrides.into_iter().map(read).collect::<Result<_, _>>()? })
    }

    fn amend_on(&mut self, on: Name, how: Amend, given: T) -> Result<Vec<String>, Problem> {
        match (self.overrides.iter().position(|(name, _)| *name == on), how) {
            (None, Amend::Delete) => return Ok(vec![format!("\"{on}\" has no value of its own")]),
            (Some(at), Amend::Delete) if T::empty().is_none() => drop(self.overrides.remove(at)),
            (Some(at), _) => return self.overrides[at].1.merge(how, given),
            (None, _) => self.overrides.push((on, given)),
        }
        Ok(Vec::new())
    }
}

impl<T: Notation> Field for PerHost<T> {
    fn text(&self, style: Style) -> String {
        let overrides = self.overrides.iter().map(|(on, value)| format!(",[{on}={}]", value.write(style)));
        [self.default.write(style)].into_iter().chain(overrides).collect()
    }

    fn parts(&self, style: Style) -> Vec<(Option<&Name>, String)> {
        let overrides = self.overrides.iter().map(|(on, value)| (Some(on), value.write(style)));
        [(None, self.default.write(style))].into_iter().chain(overrides).collect()
    }

    fn assign(&mut self, text: &str) -> Result<(), Problem> {
        Self::read(text).map(|value| *self = value)
    }

    fn amend(&mut self, change: Amendment, rename: &dyn Fn(&mut Name)) -> Result<Vec<String>, Problem> {
        let (default, overrides) = split(change.text)?;
        let overrides = overrides.into_iter().map(|(on, text)| (Some(on), text));
        let mut notes = Vec::new();
        for (on, text) in default.map(|text| (change.on.cloned(), text)).into_iter().chain(overrides) {
            let mut given = T::read(text)?;
            given.rename(rename);
            notes.extend(match on {
                Some(on) => self.amend_on(on, change.how, given)?,
                None => self.default.merge(change.how, given)?,
            });
        }
        Ok(notes)
    }

    fn is_read_from(&self, text: &str) -> Result<bool, Problem> {
        Ok(Self::read(text)? == *self)
    }

    fn names(&self) -> Vec<Mention<'_>> {
        [&self.default].into_iter().chain(self.overrides.iter().map(|(_, value)| value)).flat_map(T::mentions).collect()
    }

    fn rename_all(&mut self, rename: &dyn Fn(&mut Name)) {
        self.overrides.sort_by_key(|(on, _)| !on.starts_with('@'));
        self.default.rename(rename);
        for (_, value) in &mut self.overrides {
            value.rename(rename);
        }
    }

    fn overriders(&self) -> Vec<&Name> {
        self.overrides.iter().map(|(on, _)| on).collect()
    }

    fn purge(&mut self, on: &str) -> bool {
        let before = self.overrides.len();
        self.overrides.retain(|(name, _)| name != on);
        self.overrides.len() < before
    }
}
