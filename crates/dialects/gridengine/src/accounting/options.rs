//! `qacct`'s options, and which records they pick.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use frontend::flag::Operand::{Optional, Required, Rest};
use model::api::{JobKey, RecordQuery};
use model::config::{Config, FullNames, short_host_name};
use model::pattern::Pattern;
use model::{Name, NameValue, Span, TaskRange, Timestamp};

use super::entry::{Entry, NONE};
use super::summary::{Column, Columns, Key};
use crate::options::notation::{INSTANT, task_range};
use crate::report::arguments::{Argument, JSON};
use crate::usage::{Flag, HELP};
use crate::users;

pub const FLAGS: &[Flag] = &[
    Flag::new("-A", &[Optional], "[account]", "sum by account, or for this one"),
    Flag::new("-ar", &[Optional], "[id]", "sum by advance reservation, or for this one"),
    Flag::new("-b", &[Required], "[[CC]YY]MMDDhhmm[.SS]", "only jobs that started from then"),
    Flag::new("-d", &[Required], "days", "only jobs of the last days, or of those after -b or before -e"),
    Flag::new("-D", &[Optional], "[department]", "sum by department, or for this one"),
    Flag::new("-e", &[Required], "[[CC]YY]MMDDhhmm[.SS]", "only jobs that started until then"),
    Flag::switch("-E", "-b, -d and -e go by when jobs ended"),
    Flag::new("-f", &[Required], "file", "read this accounting file; - is standard input"),
    Flag::new("-g", &[Optional], "[group]", "sum by group, or for this name or gid"),
    Flag::new("-h", &[Optional], "[host]", "sum by host, or for those that match"),
    HELP,
    Flag::new("-j", &[Optional], "[job]", "show every record, or those of this id, name or pattern"),
    Flag::new("-l", &[Required, Rest], "resource[=value],...", "only jobs in queues that could meet these requests"),
    Flag::switch("-m", "leave out the processes that parallel jobs started on their hosts"),
    Flag::new("-o", &[Optional], "[owner]", "sum by owner, or for this one"),
    Flag::new("-P", &[Optional], "[project]", "sum by project, or for this one"),
    Flag::new("-pe", &[Optional], "[pe]", "sum by parallel environment, or for this one"),
    Flag::new("-q", &[Optional], "[queue]", "sum by queue, or for each instance that matches"),
    Flag::new("-slots", &[Optional], "[slots]", "sum by number of slots, or for this one"),
    Flag::new("-t", &[Required, Rest], "n[-m[:s]],...", "with -j job, only these tasks"),
    Flag::new("-u", &[Optional], "[owner]", "the same as -o"),
    JSON,
];

/// What a command line of `qacct` asks for.
#[derive(Debug, Default)]
pub struct Options {
    pub file: Option<PathBuf>,
    pub json: bool,
    /// `-j`: each record is shown.
    pub details: bool,
    pub job: Option<JobKey>,
    pub tasks: Vec<TaskRange>,
    pub columns: Columns,
    pub requests: Vec<NameValue>,
    name: Option<Pattern>,
    /// The two halves of `queue@host`. The second may name groups.
    queue: Option<(Pattern, Pattern)>,
    /// A host is named by its group or with a domain, which only the cluster knows.
    pub needs_host_groups: bool,
    pub needs_domains: bool,
    from: Option<Timestamp>,
    until: Option<Timestamp>,
    by_end: bool,
    masters_only: bool,
}

impl Options {
    pub fn new(arguments: &[Argument], now: Timestamp) -> Result<Self> {
        let mut options = Self::default();
        let mut days = None;
        for argument in arguments {
            match argument.flag {
                "-d" => days = argument.number::<u32>()?,
                _ => options.take(argument)?,
            }
        }
        ensure!(options.tasks.is_empty() || options.job.is_some(), "-t needs -j with a job");
        let length = days.map(|days| Span::from_seconds(i64::from(days) * 86_400));
        match (length, options.from, options.until) {
            (Some(length), Some(from), None) => options.until = Some(from + length),
            (Some(length), None, until) => options.from = Some(until.unwrap_or(now) - length),
            // As in Grid Engine, -b and -e together outweigh -d.
            _ => {}
        }
        Ok(options)
    }

    fn take(&mut self, argument: &Argument) -> Result<()> {
        let instant = |time: &mut Option<Timestamp>| {
            (INSTANT.read)(time, argument.text().as_bytes().into()).context(argument.flag)
        };
        match argument.flag {
            "-b" => instant(&mut self.from)?,
            "-e" => instant(&mut self.until)?,
            "-E" => self.by_end = true,
            "-f" => self.file = argument.operand.clone().map(PathBuf::from),
            "-h" => {
                let host = argument.name();
                self.needs_host_groups |= host.as_ref().is_some_and(|host| host.starts_with('@'));
                self.needs_domains |= host.as_ref().is_some_and(|host| host.contains('.'));
                self.columns.insert(Column::Host, host.map(Key::Text));
            }
            "-j" => {
                (self.details, self.job) = (true, argument.name().map(|job| JobKey::parse(&job)));
                self.name = argument.name().map(|name| Pattern::lenient(&name));
            }
            "-l" => self.requests.extend(argument.requests()),
            "-m" => self.masters_only = true,
            "-q" => {
                self.columns.insert(Column::Queue, None);
                if let Some(pattern) = argument.name() {
                    let (queue, host) = pattern.split_once('@').unwrap_or((&pattern, "*"));
                    self.queue = Some((Pattern::lenient(queue), Pattern::lenient(host)));
                    self.needs_host_groups |= host.contains('@');
                    self.needs_domains |= host.contains('.');
                    self.columns.entry(Column::Host).or_default();
                }
            }
            "-t" => self.tasks = argument.list().iter().map(|range| task_range(range)).collect::<Result<_>>()?,
            "--json" => self.json = true,
            _ => self.columns.extend(column(argument)?),
        }
        Ok(())
    }

    /// As much of the choice as the master's index can make.
    pub fn query(&self) -> RecordQuery {
        let (job, name) = match self.job.clone() {
            Some(JobKey::Id(id)) => (Some(id), None),
            Some(JobKey::Name(name)) => (None, Some(name)),
            None => (None, None),
        };
        let user = match self.columns.get(&Column::Owner) {
            Some(Some(Key::Text(user))) => Some(user.clone()),
            _ => None,
        };
        // Times are compared in whole seconds, so the index is asked for all of the first and of the last.
        let started_from =
            if !self.by_end { self.from.map(|from| Timestamp::from_seconds(from.seconds())) } else { None };
        let started_until = self.until.map(|until| until + Span::from_seconds(1));
        RecordQuery { job, name, user, started_from, started_until, after: 0 }
    }

    /// `config` gives host groups their members, and hosts their domains.
    pub fn picks(&self, entry: &Entry, config: Option<&Config>) -> bool {
        let time = if self.by_end { entry.ended } else { entry.started };
        let is_job = match &self.job {
            Some(JobKey::Id(id)) => entry.job == id.0,
            _ => self.name.as_ref().is_none_or(|pattern| pattern.matches(&entry.name)),
        };
        let has = |(column, only): (&Column, &Option<Key>)| match only {
            Some(Key::Text(host)) if *column == Column::Host => covers_host(host, &entry.host, config),
            _ => only.as_ref().is_none_or(|only| *only == column.of(entry)),
        };
        is_job
            && (self.tasks.is_empty() || self.tasks.iter().any(|range| range.contains(entry.task)))
            && self.from.is_none_or(|from| time >= from.seconds())
            && self.until.is_none_or(|until| time <= until.seconds())
            && (!self.masters_only || entry.step == NONE)
            && self.columns.iter().all(has)
            && self.queue.as_ref().is_none_or(|(queue, host)| {
                queue.matches(&entry.queue) && host.holds(&|pattern| covers_host(pattern, &entry.host, config))
            })
    }
}

fn column(argument: &Argument) -> Result<Option<(Column, Option<Key>)>> {
    let column = match argument.flag {
        "-ar" => return Ok(Some((Column::Reservation, argument.number()?.map(Key::Number)))),
        "-slots" => return Ok(Some((Column::Slots, argument.number()?.map(Key::Number)))),
        "-g" => return Ok(Some((Column::Group, argument.name().map(group_name).map(Key::Text)))),
        "-A" => Column::Account,
        "-D" => Column::Department,
        "-o" | "-u" => Column::Owner,
        "-P" => Column::Project,
        "-pe" => Column::Pe,
        _ => return Ok(None),
    };
    Ok(Some((column, argument.name().map(Key::Text))))
}

/// Records hold names, so a gid is looked up.
fn group_name(typed: Name) -> Name {
    typed.parse().ok().and_then(users::group_name).unwrap_or(typed)
}

/// Old files hold names with their domains. Otherwise a host's domain is the one that it has told the cluster.
fn is_host(pattern: &str, host: &str, config: Option<&Config>) -> bool {
    let short = short_host_name(host);
    match config {
        Some(config) if short == host => config.full_names.matches(pattern, host),
        _ => FullNames::of(host).matches(pattern, &short),
    }
}

fn covers_host(pattern: &str, host: &str, config: Option<&Config>) -> bool {
    let wildcard = model::pattern::wildcard;
    if !pattern.starts_with('@') {
        return is_host(pattern, host, config);
    }
    config.is_some_and(|config| {
        let groups: Vec<Name> = config.host_groups.keys().filter(|group| wildcard(pattern, group)).cloned().collect();
        config.resolve_hosts(&groups).into_iter().any(|member| is_host(config.full_names.get(member), host, None))
    })
}
