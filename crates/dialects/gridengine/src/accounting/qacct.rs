//! `qacct`: finished jobs, from the master's index or from an accounting file.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use client::Client;
use frontend::flag::Help;
use frontend::text_file::{LogLine, LogReader};
use frontend::{clock, json};
use itertools::join;
use model::QueueInstance;
use model::accounting::Record;
use model::api::{JobKey, QueueFilter, StatusQuery};
use model::config::Config;

use super::detail::{self, Style};
use super::entry::Entry;
use super::line::holds_no_entry;
use super::options::{FLAGS, Options};
use super::summary::Summary;
use crate::report::arguments;
use crate::usage;

/// Set to `univa`, it adds the lines that tools written for Univa's Grid Engine look for.
const STYLE_VARIABLE: &str = "GRIDMILL_QACCT_STYLE";
/// A file of the wrong kind would otherwise get a warning for each of its lines.
const BAD_LINES_NAMED: u64 = 10;

pub const USAGE: Help = Help { synopsis: "qacct [options]", flags: || FLAGS.to_vec() };

pub fn main(words: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let arguments = arguments::parse(words, FLAGS)?;
    if arguments::wants_help(&arguments) {
        return usage::help(out, &USAGE);
    }
    let options = Options::new(&arguments, clock::now())?;
    let style = match std::env::var(STYLE_VARIABLE).unwrap_or_default().as_str() {
        "" => Style::Classic,
        "univa" => Style::Univa,
        other => anyhow::bail!("{STYLE_VARIABLE} is \"{other}\"; the only style is \"univa\""),
    };
    let cluster = Cluster::ask(&options)?;
    let mut source = match &options.file {
        Some(path) => Source::File(path.clone()),
        None => Source::of_cell(options.json)?,
    };

    let mut summary = Summary::new(&options.columns);
    let mut found = false;
    let mut output = match (options.details, options.json) {
        (false, _) => Output::Sums,
        (true, false) => Output::Text(&mut *out),
        (true, true) => Output::Json(json::List::open(out, "jobs")?),
    };
    source.each(&options, &mut |entry, record| {
        if !options.picks(entry, cluster.config.as_deref()) || !cluster.has_queue_of(entry) {
            return Ok(());
        }
        found = true;
        summary.add(entry);
        match &mut output {
            Output::Sums => Ok(()),
            Output::Text(out) => detail::write(*out, entry, record, style),
            Output::Json(list) => list.push(&record.map_or_else(|| json::Job::from(entry), json::Job::from)),
        }
    })?;
    if let Output::Json(list) = output {
        list.close()?;
    }
    match &options.job {
        Some(job) if !found => return Ok(not_found(job, &options, &source)),
        None if !options.json => summary.write_text(out)?,
        None if !options.details => summary.write_json(out)?,
        _ => {}
    }
    Ok(0)
}

enum Output<'a> {
    Sums,
    Text(&'a mut dyn Write),
    Json(json::List<'a>),
}

/// Tools wait for a record by looking for these words.
fn not_found(job: &JobKey, options: &Options, source: &Source) -> u8 {
    usage::complain(match job {
        _ if !options.tasks.is_empty() => {
            format!("error: Job-array tasks {job}.{} not found", join(&options.tasks, ","))
        }
        JobKey::Id(id) => format!("error: job id {id} not found"),
        JobKey::Name(name) => format!("error: job name {name} not found"),
    });
    if let Source::Fallback(_) = source {
        usage::warn("qmaster is unavailable, so only the accounting file was searched");
    }
    1
}

/// What only the live cluster knows. It is asked only for the options that need it.
struct Cluster {
    config: Option<Arc<Config>>,
    /// The queue instances that meet `-l`.
    queues: Option<HashSet<QueueInstance>>,
}

impl Cluster {
    fn ask(options: &Options) -> client::Result<Self> {
        let mut config = None;
        if options.needs_host_groups {
            config = Some(Client::connect()?.config()?);
        } else if options.needs_domains && options.file.is_none() {
            // While the master is down, the cell's file is still searched, by short names.
            config = Client::connect().and_then(|mut client| client.config()).ok();
        }
        let filter = QueueFilter { requests: options.requests.clone(), ..QueueFilter::default() };
        let query = StatusQuery { queues: true, filter, ..StatusQuery::default() };
        let status = (!options.requests.is_empty()).then(|| Client::connect()?.status(query)).transpose()?;
        Ok(Self {
            config,
            queues: status.map(|status| status.queues.into_iter().map(|queue| queue.instance).collect()),
        })
    }

    fn has_queue_of(&self, entry: &Entry) -> bool {
        let instance =
            || QueueInstance { queue: entry.queue.clone(), host: model::config::short_host_name(&entry.host) };
        self.queues.as_ref().is_none_or(|queues| queues.contains(&instance()))
    }
}

enum Source {
    Master(Client),
    File(PathBuf),
    /// The cell's own file, while the master is out of reach.
    Fallback(PathBuf),
}

type Visit<'a> = &'a mut dyn FnMut(&Entry, Option<&Record>) -> io::Result<()>;

impl Source {
    fn of_cell(exact_text: bool) -> Result<Self> {
        let cell = cell::Cell::locate()?;
        let file = cell.common("accounting");
        // An agent takes connections while its master is down, so only an answer shows that the master is up.
        match Client::connect_to(cell).and_then(|mut client| client.ping().map(|_| client)) {
            Err(error) if error.is_outage() && file.exists() => Ok(Self::Fallback(file)),
            connected => Ok(Self::Master(connected?.with_exact_text(exact_text))),
        }
    }

    fn each(&mut self, options: &Options, visit: Visit) -> Result<()> {
        match self {
            Self::Master(client) => {
                client.each_record(options.query(), |record| Ok(visit(&Entry::from(&*record), Some(&record))?))
            }
            Self::File(path) if path.as_os_str() == "-" => read(io::stdin().lock(), Path::new("standard input"), visit),
            Self::File(path) | Self::Fallback(path) => {
                let file = File::open(&*path).with_context(|| path.display().to_string())?;
                read(BufReader::with_capacity(1 << 16, file), path, visit)
            }
        }
    }
}

fn read(file: impl BufRead, path: &Path, visit: Visit) -> Result<()> {
    let mut bad_lines = 0;
    let mut lines = LogReader::new(file);
    while let Some(LogLine { number, text, .. }) = lines.next_line().with_context(|| path.display().to_string())? {
        let line = text.trim_ascii_end();
        if holds_no_entry(line) {
            continue;
        }
        match line.parse() {
            Ok(entry) => visit(&entry, None)?,
            Err(error) => {
                bad_lines += 1;
                if bad_lines <= BAD_LINES_NAMED {
                    usage::warn(format_args!("{}: line {number} is left out: {error}", path.display()));
                }
            }
        }
    }
    if bad_lines > BAD_LINES_NAMED {
        usage::warn(format_args!("{}: {bad_lines} lines in all are left out", path.display()));
    }
    Ok(())
}
