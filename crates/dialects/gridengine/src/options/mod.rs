//! The options of submit(1), declared once in `table.rs`.
//!
//! Command lines, directives, request files, `qalter`, JSVs and `-help` are all derived from that table. Text becomes
//! a list of [`Given`] options, and each list is applied to a [`ParsedJob`].

pub(crate) mod binding;
mod dependencies;
pub(crate) mod notation;
mod parsed;
mod read;
mod table;

use bstr::BStr;
use model::Bytes;

pub use parsed::{ParsedJob, Validation};
pub(crate) use read::{CommandLine, Location, read_lines, split_words};
pub use read::{Given, read_defaults, read_line};
use table::OPTIONS;

use crate::usage::Flag;

/// A command that takes these options. `qresub` takes those of `qalter`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Qsub,
    Qrsh,
    Qlogin,
    Qalter,
    Qrsub,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Qsub => "qsub",
            Self::Qrsh => "qrsh",
            Self::Qlogin => "qlogin",
            Self::Qalter => "qalter",
            Self::Qrsub => "qrsub",
        }
    }

    /// The options that it offers.
    pub(crate) fn flags(self) -> Vec<Flag> {
        let is_offered = |option: &&Opt| option.tools.contains(&self) && !matches!(option.effect, Effect::Absent(_));
        OPTIONS.iter().filter(is_offered).map(|option| option.flag).collect()
    }
}

/// One option, with the commands that take it and what it does.
pub struct Opt {
    pub flag: Flag,
    pub tools: &'static [Tool],
    effect: Effect,
}

type Setter = fn(&mut ParsedJob, &BStr) -> anyhow::Result<()>;

enum Effect {
    Set(Attribute),
    /// The option has no operand, and stands for this value.
    Imply(Attribute, &'static str),
    /// `-hard` and `-soft` choose the attribute.
    Request {
        hard: Attribute,
        soft: Attribute,
    },
    Do(Setter),
    /// The operand names a file of options, which are read in its place.
    Include,
    /// It belongs to a feature that Gridmill lacks. The text says what to do instead.
    Absent(&'static str),
}

/// A part of a job that options set.
pub struct Attribute {
    /// As JSVs, `jsv_allowed_mod` and `-mods` call it.
    pub name: &'static str,
    /// As `qalter` calls it.
    pub label: &'static str,
    repetition: Repetition,
    read: Setter,
    show: fn(&ParsedJob) -> Bytes,
    reset: fn(&mut ParsedJob),
}

/// How far a repeated option adds to its attribute, before a new mention starts it afresh.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Repetition {
    /// Within one file or command line.
    InSource,
    /// Over request files, script and command line, but `qalter` replaces it.
    InSubmission,
    Always,
}

impl Attribute {
    /// Every attribute, once.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        let of = |option: &'static Opt| match &option.effect {
            Effect::Set(attribute) | Effect::Imply(attribute, _) => [Some(attribute), None],
            Effect::Request { hard, soft } => [Some(hard), Some(soft)],
            Effect::Do(_) | Effect::Include | Effect::Absent(_) => [None, None],
        };
        let mut seen = std::collections::BTreeSet::new();
        OPTIONS.iter().flat_map(of).flatten().filter(move |attribute| seen.insert(attribute.name))
    }

    pub fn named(name: &str) -> anyhow::Result<&'static Self> {
        let unknown = || model::api::Refusal::unknown("job parameter", name, Self::all().map(|known| known.name));
        Ok(Self::all().find(|attribute| attribute.name == name).ok_or_else(unknown)?)
    }

    /// Its value as its option would give it. Empty if it is not set.
    pub fn show(&self, parsed: &ParsedJob) -> Bytes {
        (self.show)(parsed)
    }

    /// Replaces its value. An empty text unsets it.
    pub fn replace(&self, parsed: &mut ParsedJob, text: &BStr) -> anyhow::Result<()> {
        (self.reset)(parsed);
        if text.is_empty() { Ok(()) } else { (self.read)(parsed, text) }
    }
}

#[cfg(test)]
mod tests;
