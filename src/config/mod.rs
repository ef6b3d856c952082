//! `gridmill config`: the configuration's history, and the configuration as a directory of files.

mod difference;
mod directory;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use client::Client;
use gridengine::usage;
use model::api::Refusal;
use serde::Serialize;

use self::difference::Difference;
use self::directory::Wanted;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show who changed what, and when
    Log {
        /// How many of the latest changes to show
        #[arg(long, short = 'n', default_value_t = 20)]
        last: u32,
        #[arg(long)]
        json: bool,
    },
    /// Write the configuration to a directory, in the files that qconf reads
    Export { directory: PathBuf },
    /// Make the configuration that of an exported directory, all or nothing, and show the difference
    Apply {
        directory: PathBuf,
        /// Show the difference and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

pub fn run(command: Command, out: &mut dyn Write) -> anyhow::Result<()> {
    let mut client = Client::connect()?;
    match command {
        Command::Log { last, json } => log(&mut client, last, json, out),
        Command::Export { directory } => directory::export(&*client.config()?, &directory),
        Command::Apply { directory, dry_run } => apply(&mut client, &directory, dry_run, out),
    }
}

#[derive(Serialize)]
struct Entry {
    version: u64,
    time: String,
    by: model::Name,
    objects: Vec<Difference>,
}

fn log(client: &mut Client, last: u32, json: bool, out: &mut dyn Write) -> anyhow::Result<()> {
    let mut entries = Vec::new();
    for change in client.config_changes(last)? {
        let time = jiff::Timestamp::from_millisecond(change.time.0)?.to_zoned(jiff::tz::TimeZone::system());
        entries.push(Entry {
            version: change.version,
            time: time.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string(),
            by: change.by,
            objects: change.objects.iter().map(Difference::of).collect(),
        });
    }
    if json {
        return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&entries)?)?);
    }
    for Entry { version, time, by, objects } in entries {
        writeln!(out, "version {version}, {time}, by {by}")?;
        objects.iter().try_for_each(|difference| write!(out, "{difference}"))?;
        writeln!(out)?;
    }
    Ok(())
}

/// What `config` would be after `gridmill config apply`.
pub fn proposed(config: &model::config::Config, directory: &Path) -> anyhow::Result<model::config::Config> {
    let wanted = Wanted::read(directory)?;
    Ok(config.edited(wanted.edits(config)).map_err(|error| anyhow!(wanted.places.locate(&error)))?.config)
}

fn apply(client: &mut Client, directory: &Path, dry_run: bool, out: &mut dyn Write) -> anyhow::Result<()> {
    let wanted = Wanted::read(directory)?;
    wanted.warnings.iter().for_each(usage::warn);
    let (mut changes, mut warnings) = (Vec::new(), Vec::new());
    let mut plan = |config: &model::config::Config| {
        let edits = wanted.edits(config);
        let edited = config.edited(edits.clone()).map_err(|error| anyhow!(wanted.places.locate(&error)))?;
        (changes, warnings) = (edited.changes, edited.warnings);
        anyhow::Ok(edits)
    };
    if dry_run {
        plan(&*client.config()?)?;
    } else {
        client.update_config(plan).map_err(|error| match error.downcast_ref() {
            Some(client::Error::Refused(Refusal::Config(error))) => anyhow!(wanted.places.locate(error)),
            _ => error,
        })?;
    }
    warnings.iter().for_each(usage::warn);
    changes.iter().try_for_each(|change| write!(out, "{}", Difference::of(change)))?;
    let outcome = match (changes.is_empty(), dry_run) {
        (true, _) => "There is no difference.",
        (false, true) => "Nothing was changed: this is a dry run.",
        (false, false) => "Applied.",
    };
    Ok(writeln!(out, "{outcome}")?)
}
