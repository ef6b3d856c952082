//! `gridmill config`: Gridmill's own settings, the configuration's history, and the configuration as a directory of files.

mod difference;
pub mod directory;
mod settings;
pub mod wanted;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use client::Client;
use frontend::clock;
use frontend::command::warn;
use frontend::json::{self, Time};
use model::Name;
use model::api::Refusal;
use model::change::ConfigChange;
use model::config::Config;
use serde::Serialize;

use self::difference::Difference;
use self::wanted::Wanted;

/// The subcommands of `gridmill config`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Change Gridmill's own settings, all or nothing
    #[command(after_help = settings::help())]
    Set {
        /// KEY= with no value unsets the key
        #[arg(value_name = "KEY=VALUE", required = true)]
        assignments: Vec<String>,
        #[command(flatten)]
        level: settings::Level,
    },
    /// Show Gridmill's own settings, or the value of one
    Get {
        key: Option<String>,
        #[command(flatten)]
        level: settings::Level,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show who changed what, and when
    Log {
        /// How many of the latest changes to show
        #[arg(long, short = 'n', default_value_t = 20)]
        last: u32,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Write the configuration to a directory, in the files that qconf reads
    Export { directory: PathBuf },
    /// Show how an exported directory differs from the configuration, then apply it, all or nothing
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
        Command::Set { assignments, level } => settings::set(&mut client, &level, &assignments),
        Command::Get { key, level, json } => settings::get(&mut client, &level, key.as_deref(), json, out),
        Command::Log { last, json } => log(&mut client, last, json, out),
        Command::Export { directory } => directory::export(&*client.config()?, &directory),
        Command::Apply { directory, dry_run } => apply(&mut client, &directory, dry_run, out),
    }
}

#[derive(Serialize)]
struct Log {
    changes: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    version: u64,
    time: Time,
    by: Name,
    objects: Vec<Difference>,
    enrolled: Vec<Name>,
}

fn log(client: &mut Client, last: u32, as_json: bool, out: &mut dyn Write) -> anyhow::Result<()> {
    let entry = |change: ConfigChange| Entry {
        version: change.version,
        time: Time(change.time),
        by: change.by,
        objects: Difference::of_all(&change.objects),
        enrolled: change.enrolled,
    };
    let changes: Vec<Entry> = client.config_changes(last)?.into_iter().map(entry).collect();
    if as_json {
        return Ok(json::write(out, Log { changes })?);
    }
    for Entry { version, time, by, objects, enrolled } in changes {
        let time = clock::instant(time.0).to_zoned(clock::zone().clone());
        writeln!(out, "version {version}, {}, by {by}", time.strftime("%FT%T%:z"))?;
        for difference in objects.iter() {
            write!(out, "{difference}")?;
        }
        for host in enrolled {
            writeln!(out, "{host} is added to @allhosts")?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn apply(client: &mut Client, directory: &Path, dry_run: bool, out: &mut dyn Write) -> anyhow::Result<()> {
    let wanted = Wanted::read(directory)?;
    for warning in &wanted.warnings {
        warn(warning);
    }
    let mut shown = None;
    // It is asked again if the configuration changes meanwhile.
    let mut plan = |config: &Config| {
        let edited = wanted.applied_to(config)?;
        if shown.as_ref() != Some(&edited.changes) {
            if shown.is_some() {
                writeln!(out, "The configuration has changed meanwhile. The difference is now:")?;
            }
            for warning in &edited.warnings {
                warn(warning);
            }
            for difference in Difference::of_all(&edited.changes) {
                write!(out, "{difference}")?;
            }
            out.flush()?;
            shown = Some(edited.changes);
        }
        anyhow::Ok(wanted.edits(config))
    };
    if dry_run {
        plan(&*client.config()?)?;
    } else {
        client.update_config(plan).map_err(|error| match error.downcast_ref() {
            Some(client::Error::Refused(Refusal::Config(error))) => anyhow!(wanted.locations.locate(error)),
            _ => error,
        })?;
    }
    let outcome = match (shown.is_none_or(|changes| changes.is_empty()), dry_run) {
        (true, _) => "There is no difference.",
        (false, true) => "Nothing was changed: this is a dry run.",
        (false, false) => "Applied.",
    };
    Ok(writeln!(out, "{outcome}")?)
}
