//! `gridmill import torque`: finding and reading the files. The `torque` crate translates them.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use frontend::remarks::{Disposition, ImportedSetting};
use frontend::text::one_line;
use frontend::text_file::TextFile;
use model::JobId;
use model::config::Config;
use torque::import::{self, File, Files};

use super::source::Source;

/// The command line of `gridmill import torque`.
#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub struct Arguments {
    /// The output of qmgr -c 'print server', followed by that of qmgr -c 'print node @default', which alone says which
    /// nodes are offline
    #[arg(long, value_name = "FILE")]
    dump: Option<PathBuf>,
    /// Torque's server_priv/nodes
    #[arg(long, value_name = "FILE")]
    nodes: Option<PathBuf>,
    /// Maui's maui.cfg
    #[arg(long, value_name = "FILE")]
    maui: Option<PathBuf>,
    /// The directory server_priv/accounting, or one of its files; give the option once for each, the oldest first
    #[arg(long, value_name = "PATH")]
    accounting: Vec<PathBuf>,
}

pub fn read(arguments: &Arguments, config: &Config) -> anyhow::Result<Source> {
    let file = |path: &Option<PathBuf>| path.as_deref().map(load).transpose();
    let files = Files { dump: file(&arguments.dump)?, nodes: file(&arguments.nodes)?, maui: file(&arguments.maui)? };
    let translation = import::translate(&files, config).map_err(|errors| {
        let errors: Vec<_> = errors.iter().map(|error| one_line(&error.to_string()).into_owned()).collect();
        anyhow!("nothing was imported; mend these lines\n{}", errors.join("\n"))
    })?;
    let accounting = arguments.accounting.iter().map(|path| days(path)).collect::<anyhow::Result<Vec<_>>>()?.concat();
    let last_job = translation.last_job.max(highest_job(&accounting)?);
    let edits = translation.edits;
    let mut settings = translation.settings;
    if files.dump.is_some() && files.maui.is_none() && config.has_admission_rules() {
        let lost = "what maui.cfg or qmgr had set on the dump's queues is gone; give --maui too";
        settings.push(ImportedSetting::new("this cell", "queues", "", Disposition::Translated(lost.into())));
    }
    if files.nodes.is_some() && files.maui.is_none() && config.host_labels.values().any(|it| !it.properties.is_empty())
    {
        let lost = "properties that maui.cfg or qmgr had added to the file's nodes are gone; give --maui too";
        settings.push(ImportedSetting::new("this cell", "nodes", "", Disposition::Translated(lost.into())));
    }
    Ok(Source { edits, settings, last_job, ..Source::of_accounting(accounting, import::read_line) })
}

/// The jobs that were numbered last may not have ended, and so have no record.
fn highest_job(accounting: &[PathBuf]) -> anyhow::Result<JobId> {
    // A pipe can be read only once.
    let days: Vec<PathBuf> = accounting.iter().filter(|path| path.is_file()).cloned().collect();
    let mut highest = JobId(0);
    super::files::Files::find(&days)?.each_line("job numbers", |_, line| {
        highest = highest.max(import::highest_job(&line.text));
        Ok(())
    })?;
    Ok(highest)
}

fn load(path: &Path) -> anyhow::Result<File> {
    Ok(File::of(&TextFile::open(path)?)?)
}

/// A directory stands for its files that are named after a day, in order.
fn days(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let listed = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut days: Vec<PathBuf> = listed.with_context(|| format!("cannot read {}", path.display()))?;
    // A compressed day is among them, and is refused by name rather than passed over.
    let is_day = |name: &std::ffi::OsStr| name.len() == 8 && name.as_encoded_bytes().iter().all(u8::is_ascii_digit);
    days.retain(|day| day.file_stem().is_some_and(is_day));
    days.sort();
    anyhow::ensure!(!days.is_empty(), "{} has no file named YYYYMMDD", path.display());
    Ok(days)
}
