//! `qstat`'s options, from the command line, the environment and the `sge_qstat` files.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use bstr::ByteSlice;
use cell::Cell;
use frontend::flag::Operand::{Optional, Required, Rest};
use model::Name;

use super::queue_choice::{BY_ACCESS, BY_NAME, BY_PE, BY_RESOURCE, BY_STATE, QueueChoice};
use super::states::States;
use crate::defaults;
use crate::report::arguments::{self, Argument, Format, JSON, XML};
use crate::usage::{Flag, HELP};

pub const FLAGS: &[Flag] = &[
    Flag::new("-explain", &[Required], "{a|A|c|E}", "say why queues are in these states"),
    Flag::switch("-ext", "add projects, usage and tickets"),
    Flag::switch("-f", "list each queue with its jobs"),
    Flag::new("-F", &[Optional, Rest], "[resource,...]", "like -f, with what is left of each resource"),
    Flag::new("-g", &[Required], "{c|d|t}", "a line for each cluster queue, array task or parallel slot"),
    HELP,
    Flag::new("-j", &[Optional, Rest], "[job,...]", "show jobs in full, or why all waiting jobs wait"),
    BY_RESOURCE,
    Flag::switch("-ncb", "leave out core binding"),
    Flag::switch("-ne", "leave out empty queues"),
    BY_PE,
    Flag::switch("-pri", "add the terms of each job's priority"),
    BY_NAME,
    BY_STATE,
    Flag::switch("-r", "add each job's requests"),
    Flag::new("-s", &[Required], "{p|r|s|z|hu|ho|hs|hd|hj|ha|h|a}", "only jobs in these states"),
    Flag::switch("-t", "like -g t, with the processes of parallel jobs"),
    Flag::new("-u", &[Required, Rest], "user,...", "the jobs of these users; * is everyone"),
    BY_ACCESS,
    Flag::switch("-urg", "add the terms of each job's urgency"),
    XML,
    JSON,
];

/// What `qstat` is asked to show.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub format: Format,
    /// `-j`. An empty list asks about all waiting jobs.
    pub jobs: Option<Vec<Name>>,
    /// Empty means the caller.
    pub users: Vec<Name>,
    pub states: States,
    pub queues: QueueChoice,
    pub columns: Columns,
    pub full: bool,
    pub cluster_queues: bool,
    pub each_task: bool,
    pub hide_empty: bool,
    pub explain: String,
    pub resources: Option<Vec<Name>>,
    pub requests: bool,
    pub hide_binding: bool,
    pub queue_width: QueueWidth,
    /// `$SGE_LOAD_AVG`: the load value that stands in for `load_avg`.
    pub load_value: Option<Name>,
}

/// What a job's row holds beyond the usual.
#[derive(Clone, Copy, Debug, Default)]
pub struct Columns {
    pub tickets: bool,
    pub urgency: bool,
    pub priority: bool,
    /// A row for each slot, with its role in place of the number of slots.
    pub roles: bool,
    pub steps: bool,
}

impl Columns {
    pub fn need_ranking(self) -> bool {
        self.tickets || self.urgency || self.priority
    }

    /// `-ext` alone gives the time's place to usage.
    pub fn time(self) -> bool {
        !self.tickets || self.urgency || self.priority || self.steps
    }
}

/// How wide the column of queues is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QueueWidth {
    #[default]
    Usual,
    Fixed(usize),
    Longest,
}

impl QueueWidth {
    pub const USUAL: usize = 30;
    const LEAST: usize = 10;

    fn parse(text: &str) -> Self {
        match text.parse::<i16>() {
            Ok(-1) => Self::Longest,
            Ok(width) => Self::Fixed(usize::try_from(width).unwrap_or(0).max(Self::LEAST)),
            Err(_) => Self::Usual,
        }
    }

    pub fn of(self, lengths: impl Iterator<Item = usize>) -> usize {
        match self {
            Self::Usual => Self::USUAL,
            Self::Fixed(width) => width,
            Self::Longest => lengths.fold(Self::LEAST, usize::max),
        }
    }
}

impl Options {
    /// `typed`, over the user's defaults, over the cell's.
    pub fn with_defaults(typed: Vec<Argument>, cell: &Cell) -> Result<Self> {
        let mut arguments = typed;
        for path in defaults::paths(cell, "sge_qstat", None).iter().rev() {
            let defaults = parse_defaults(&defaults::read(path)?).with_context(|| path.display().to_string())?;
            arguments = overlaid(defaults, arguments);
        }
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        Ok(Self {
            queue_width: variable("SGE_LONG_QNAMES").map(|width| QueueWidth::parse(&width)).unwrap_or_default(),
            load_value: variable("SGE_LOAD_AVG").map(Name::from),
            ..Self::new(&arguments)?
        })
    }

    pub fn new(arguments: &[Argument]) -> Result<Self> {
        let mut options = Self::default();
        for argument in arguments {
            options.take(argument)?;
        }
        Ok(options)
    }

    fn take(&mut self, argument: &Argument) -> Result<()> {
        match argument.flag {
            "-explain" => self.explain += &argument.letters("aAcE")?,
            "-ext" => self.columns.tickets = true,
            "-F" => self.resources.get_or_insert_default().extend(argument.list()),
            "-g" => {
                let letters = argument.letters("cdt")?;
                self.cluster_queues |= letters.contains('c');
                self.each_task |= letters.contains('d');
                self.columns.roles |= letters.contains('t');
            }
            "-j" => self.jobs.get_or_insert_default().extend(argument.list()),
            "-ncb" => self.hide_binding = true,
            "-ne" => self.hide_empty = true,
            "-pri" => self.columns.priority = true,
            "-r" => self.requests = true,
            "-s" => self.states = States::parse(&argument.text())?,
            "-t" => (self.columns.roles, self.columns.steps) = (true, true),
            "-u" => self.users.extend(argument.users()?),
            "-urg" => self.columns.urgency = true,
            "-xml" => self.format = Format::Xml,
            "--json" => self.format = Format::Json,
            _ => self.queues.take(argument)?,
        }
        self.full |= matches!(argument.flag, "-f" | "-F" | "-explain");
        Ok(())
    }

    /// Whether running jobs are listed queue by queue, not by id.
    pub fn by_queue(&self) -> bool {
        let grouped = self.cluster_queues || self.each_task || (self.columns.roles && !self.columns.steps);
        self.full || grouped || self.queues != QueueChoice::default()
    }
}

pub fn parse_defaults(text: &[u8]) -> Result<Vec<Argument>> {
    let mut all = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let words = line.fields_with(|c| c.is_ascii_whitespace()).take_while(|word| !word.starts_with(b"#"));
        let words: Vec<OsString> =
            words.map(|word| OsStr::from_bytes(word.trim_with(|c| c == '"' || c == '\'')).into()).collect();
        let arguments = arguments::parse(&words, FLAGS).and_then(|line| Options::new(&line).map(|_| line));
        all.extend(arguments.with_context(|| format!("line {}", index + 1))?);
    }
    Ok(all)
}

/// A flag in `over` replaces every use of that flag in `under`.
pub fn overlaid(mut under: Vec<Argument>, over: Vec<Argument>) -> Vec<Argument> {
    under.retain(|default| over.iter().all(|argument| argument.flag != default.flag));
    under.extend(over);
    under
}
