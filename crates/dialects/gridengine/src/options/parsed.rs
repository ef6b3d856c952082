//! A job as options describe it, and what they ask of the command that submits it.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use bstr::{BStr, ByteSlice};
use frontend::JobBuilder;
use model::api::Submission;
use model::job::{HoldKinds, JobSpec, Payload};
use model::{Bytes, Name, Span, Timestamp};

use super::option::{Attribute, Effect, Repetition};
use super::{Given, Location, notation};

/// The attributes to which a repeated option only adds.
const ADDITIVE: [&str; 11] =
    ["ac", "h", "hold_jid", "hold_jid_ad", "hold_ok", "m", "M", "masterq", "q_hard", "q_soft", "v"];

/// A job with the options so far applied to it.
#[derive(Clone, Default)]
pub struct ParsedJob {
    pub job: JobBuilder,
    pub client_options: ClientOptions,
    pub reservation_options: ReservationOptions,
    pub warnings: Vec<String>,
    /// It began as a job that exists, so options replace its lists.
    altering: bool,
    /// `-soft` is in force.
    pub(super) soft: bool,
    /// Of the latest option.
    location: Option<Location>,
    /// What the current source has mentioned.
    mentioned: Vec<&'static Attribute>,
    /// The current source's `name=value` for each resource, variable and context entry, by attribute and name.
    requested: HashMap<(&'static str, Name), String>,
}

/// What options say besides describing the job. An unset choice is left to the command.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClientOptions {
    pub help: bool,
    pub binary: Option<bool>,
    pub directive_prefix: Option<Bytes>,
    pub export_all: bool,
    pub now: Option<bool>,
    pub terminal: Option<bool>,
    pub sync: bool,
    pub terse: bool,
    pub verbose: bool,
    pub verify: bool,
    pub validation: Option<Validation>,
    /// In the order in which they run.
    pub verifiers: Vec<Bytes>,
    pub inherit: bool,
    pub no_stdin: bool,
    pub release: HoldKinds,
    pub users: Vec<Name>,
}

/// What only `qrsub` asks for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReservationOptions {
    pub duration: Option<Span>,
    pub end: Option<Timestamp>,
}

/// The levels of `-w`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Validation {
    Error,
    Warn,
    Off,
    /// Only report whether it fits now.
    Poke,
    /// Only report whether it fits an idle cluster.
    Verify,
}

impl ParsedJob {
    /// A job that exists, or that a client has sent.
    pub fn of(spec: JobSpec, payload: Payload) -> Self {
        let client_options = ClientOptions { binary: Some(payload.script.is_none()), ..ClientOptions::default() };
        Self { job: JobBuilder::of(spec, payload), client_options, altering: true, ..Self::default() }
    }

    /// Options then add to its lists, as a command line adds to a script's.
    pub(crate) fn keep_lists(&mut self) {
        self.altering = false;
    }

    /// Applies the options of one file or command line.
    pub fn apply(&mut self, source: &[Given]) -> Result<()> {
        self.soft = false;
        self.mentioned.clear();
        self.requested.clear();
        for given in source.iter() {
            self.apply_one(given)?;
        }
        Ok(())
    }

    /// Returns the attribute that the option set, if it is of that kind.
    pub(crate) fn apply_one(&mut self, given: &Given) -> Result<Option<&'static Attribute>> {
        // Whatever its manual says, in Grid Engine `-soft` ends with its line.
        self.soft &= self.location.replace(given.location.clone()).as_ref() == Some(&given.location);
        let earlier_warnings = self.warnings.len();
        let operand = given.operand.as_bstr();
        let is_soft = self.soft;
        let mut set = |attribute, text| self.set(attribute, text).map(|()| Some(attribute));
        let applied = match &given.option.effect {
            Effect::Set(attribute) => set(attribute, operand),
            Effect::Imply(attribute, value) => set(attribute, BStr::new(value)),
            Effect::Request { hard, soft } => set(if is_soft { soft } else { hard }, operand),
            Effect::Do(action) => action(self, operand).map(|()| None),
            // The reader has already put the file's options in its place, or refused the option.
            Effect::Include | Effect::Absent(_) => Ok(None),
        };
        let context = || match &given.location {
            Location::CommandLine => given.option.flag.name.to_owned(),
            location => format!("{location}: {}", given.option.flag.name),
        };
        for warning in self.warnings.iter_mut().skip(earlier_warnings) {
            *warning = format!("{}: {warning}", context());
        }
        applied.with_context(context)
    }

    /// The attributes that the last source mentioned.
    pub(crate) fn mentioned(&self) -> &[&'static Attribute] {
        &self.mentioned
    }

    /// A later source overrides an earlier one by design. Within one source, what is overridden is warned of.
    fn set(&mut self, attribute: &'static Attribute, text: &BStr) -> Result<()> {
        let is_repeated = self.mentioned.iter().any(|known| known.name == attribute.name);
        self.open(attribute);
        if matches!(attribute.name, "l_hard" | "l_soft") {
            self.note_requests(attribute, text)?;
        } else if attribute.name == "v" {
            for variable in notation::variable_list(text)? {
                let name = variable.name.to_string();
                self.note_entry(attribute, &name, &format!("{name}={}", variable.value));
            }
        } else if attribute.name == "ac" {
            for entry in notation::text(text)?.split(',') {
                self.note_entry(attribute, entry.split_once('=').map_or(entry, |(name, _)| name), entry);
            }
        } else if is_repeated && !ADDITIVE.contains(&attribute.name) {
            return self.set_again(attribute, text);
        }
        (attribute.read)(self, text)
    }

    fn set_again(&mut self, attribute: &'static Attribute, text: &BStr) -> Result<()> {
        let old = attribute.show(self);
        (attribute.read)(self, text)?;
        let new = attribute.show(self);
        let kept: HashSet<&[u8]> = new.split_str(",").collect();
        match old.split_str(",").find(|entry| !kept.contains(entry)) {
            Some([]) => self.warnings.push("this replaces what was given before".into()),
            Some(lost) => self.warnings.push(format!("this replaces \"{}\", which was given before", lost.as_bstr())),
            None => {}
        }
        Ok(())
    }

    fn note_requests(&mut self, attribute: &'static Attribute, text: &BStr) -> Result<()> {
        let is_empty = notation::items(text)?.next().is_none();
        ensure!(!is_empty || !self.altering, "the list is empty; NONE removes all requests");
        for request in notation::items(text)? {
            let name = request.split_once('=').map_or(request, |(name, _)| name);
            self.note_entry(attribute, name, request);
        }
        Ok(())
    }

    /// Warns if the current source has already given this name another value.
    fn note_entry(&mut self, attribute: &'static Attribute, name: &str, entry: &str) {
        if let Some(lost) = self.requested.insert((attribute.name, name.into()), entry.into())
            && lost != entry
        {
            self.warnings.push(format!("{entry} replaces \"{lost}\", which was given before"));
        }
    }

    /// Notes a mention, and empties the attribute if this one starts it afresh.
    pub(super) fn open(&mut self, attribute: &'static Attribute) {
        let afresh = match attribute.repetition {
            Repetition::InSource => true,
            Repetition::InSubmission => self.altering,
            Repetition::Always => false,
        };
        if self.mention(attribute) && afresh {
            (attribute.reset)(self);
        }
    }

    /// Returns whether it is the source's first mention of the attribute.
    pub(super) fn mention(&mut self, attribute: &'static Attribute) -> bool {
        let first = self.mentioned.iter().all(|known| known.name != attribute.name);
        if first {
            self.mentioned.push(attribute);
        }
        first
    }

    /// `-clear`. A site's verifiers stay, so that the option is no way around them.
    pub(super) fn clear(&mut self) {
        let verifiers = std::mem::take(&mut self.client_options.verifiers);
        *self = Self { client_options: ClientOptions { verifiers, ..ClientOptions::default() }, ..Self::default() };
    }

    /// Carries out `-V`. What `-v` gave wins, wherever it stood.
    pub fn export_environment(&mut self) {
        if std::mem::take(&mut self.client_options.export_all) {
            self.job.export_environment();
        }
    }

    pub fn into_submission(self) -> Result<Submission> {
        self.check_name().map_err(anyhow::Error::msg)?;
        if self.client_options.release.any() {
            bail!("a new job has no hold to release");
        }
        let implied = self.job.spec.resources.reservation.map(|_| Validation::Error);
        let must_fit = self.client_options.validation.or(implied) == Some(Validation::Error);
        Ok(Submission { must_fit, ..self.job.build() })
    }

    /// Grid Engine's commands take a job's name in place of its id. A job of another dialect keeps that one's rules.
    pub(crate) fn check_name(&self) -> Result<(), String> {
        if self.job.spec.dialect != model::job::DialectName::FIRST {
            return Ok(());
        }
        model::job::check_selectable_name(&self.job.spec.name)
    }
}
