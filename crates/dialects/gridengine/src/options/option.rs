//! What an option is: the commands that take it, and the attribute of a job that it sets.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use bstr::BStr;
use model::Bytes;

use super::ParsedJob;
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
}

/// One option, with the commands that take it and what it does.
pub struct Opt {
    pub flag: Flag,
    pub tools: &'static [Tool],
    pub(super) effect: Effect,
}

pub(super) type Setter = fn(&mut ParsedJob, &BStr) -> anyhow::Result<()>;

pub(super) enum Effect {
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
    pub(super) repetition: Repetition,
    pub(super) read: Setter,
    pub(super) show: fn(&ParsedJob) -> Bytes,
    pub(super) reset: fn(&mut ParsedJob),
}

/// How far a repeated option adds to its attribute, before a new mention starts it afresh.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Repetition {
    /// Within one file or command line.
    InSource,
    /// Over request files, script and command line, but `qalter` replaces it.
    InSubmission,
    Always,
}

impl Attribute {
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

/// An option as someone gave it.
#[derive(Clone)]
pub struct Given {
    pub option: &'static Opt,
    /// Its words, joined by spaces.
    pub operand: Bytes,
    pub location: Location,
}

/// Where an option was given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    CommandLine,
    Line { file: Arc<Path>, number: usize },
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CommandLine => f.write_str("the command line"),
            Self::Line { file, number } => write!(f, "{}, line {number}", file.display()),
        }
    }
}
