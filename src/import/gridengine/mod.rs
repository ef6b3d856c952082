//! `gridmill import gridengine`. The cell's configuration becomes Grid Engine's, but for what Gridmill needs itself.

mod common;
mod dispositions;
mod live;
mod own;
mod saved;

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use gridengine::conf;
use model::config::{Config, Kind, short_host_name};
use model::{JobId, Name};

use super::{Disposition, ImportedSetting, Source};
use crate::config::wanted::Wanted;

/// The command line of `gridmill import gridengine`.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("site").args(["root", "saved"]))]
#[command(group = clap::ArgGroup::new("any").args(["root", "saved", "accounting"]).multiple(true).required(true))]
pub struct Arguments {
    /// The SGE_ROOT of a Grid Engine that is running
    #[arg(long, value_name = "SGE_ROOT")]
    root: Option<PathBuf>,
    /// Its SGE_CELL [default: default]
    #[arg(long, value_name = "SGE_CELL", requires = "root", conflicts_with = "saved")]
    cell: Option<String>,
    /// What Grid Engine's save_sge_config.sh wrote, or "gridmill config export"
    #[arg(long, value_name = "DIRECTORY")]
    saved: Option<PathBuf>,
    /// Accounting files, the oldest first [default: the one in the cell or among the saved files]
    #[arg(long, value_name = "FILE", num_args = 1..)]
    accounting: Vec<PathBuf>,
    /// Take only the history and the job numbers, and leave the configuration as it is
    #[arg(long)]
    accounting_only: bool,
}

impl Arguments {
    /// A live cell has no file in which to correct what was refused.
    pub fn advised(&self, refusal: anyhow::Error) -> anyhow::Error {
        let advice = "To import it otherwise than Grid Engine has it, save the cell with its \
            util/upgrade_modules/save_sge_config.sh, edit the copy, and use --saved.";
        if self.root.is_some() { anyhow!("{refusal:#}\n{advice}") } else { refusal }
    }
}

/// A Grid Engine cell, live or saved.
trait Site {
    /// Its `common` directory, or the copy of that.
    fn common(&self) -> PathBuf;
    /// The last number that it gave, and what there is to say about jobs that have not ended.
    fn numbering(&self) -> anyhow::Result<(JobId, Vec<ImportedSetting>)>;
    fn objects(&self) -> anyhow::Result<Vec<(Kind, conf::Source)>>;
    /// The queue instances in one of the states of `qstat -qs`. Nothing if it cannot tell.
    fn instances(&self, state: &str) -> anyhow::Result<Option<Vec<String>>>;
}

pub fn read(arguments: &Arguments, current: &Config, master: &Name) -> anyhow::Result<Source> {
    let mut source = Source::of_accounting(arguments.accounting.clone(), gridengine::accounting::read_line);
    let site: Box<dyn Site> = match (&arguments.root, &arguments.saved) {
        (Some(root), _) => Box::new(live::Live::find(root, arguments.cell.as_deref().unwrap_or("default"))?),
        (_, Some(directory)) => Box::new(saved::Saved::find(directory)?),
        (None, None) => return Ok(source),
    };
    if !arguments.accounting_only {
        let mut wanted = Wanted::default();
        for (kind, file) in site.objects()? {
            let reading = wanted.add(kind, &file).map_err(|refusal| arguments.advised(refusal))?;
            source.settings.extend(dispositions::of(kind, &file, &reading));
        }
        source.settings.extend(own::keep(&mut wanted, current, master)?);
        switch_queues(&*site, &wanted.config(), &mut source)?;
        common::carry(&site.common(), &mut source).map_err(|refusal| arguments.advised(refusal))?;
        (source.edits, source.locations) = (wanted.edits(current), wanted.locations);
    }
    let (last_job, left_behind) = site.numbering()?;
    source.last_job = last_job;
    source.settings.extend(left_behind);
    let usual = site.common().join("accounting");
    if source.accounting.is_empty() {
        let names = site.common().read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
        for rotated in names.filter(|name| name.as_encoded_bytes().starts_with(b"accounting") && name != "accounting") {
            let disposition = Disposition::WithoutEffect("it is read only if --accounting names it".into());
            source.settings.push(ImportedSetting::new("accounting", "file", rotated.display(), disposition));
        }
        let exists = usual.try_exists().with_context(|| format!("cannot read {}", usual.display()))?;
        if exists {
            source.accounting.push(usual);
        }
    }
    Ok(source)
}

fn switch_queues(site: &dyn Site, config: &Config, source: &mut Source) -> anyhow::Result<()> {
    let mut note = |name: &str, state, disposition| {
        source.settings.push(ImportedSetting::new("queue instances", name, state, disposition))
    };
    let (Some(disabled), Some(suspended)) = (site.instances("d")?, site.instances("s")?) else {
        note("states", "", Disposition::WithoutEffect("saved files do not say which are disabled; use qmod -d".into()));
        return Ok(());
    };
    for instance in disabled {
        let (queue, host) = instance.split_once('@').unwrap_or_default();
        let host = short_host_name(host);
        if config.queues.get(queue).is_some_and(|queue| config.resolve_hosts(&queue.hostlist).contains(&host)) {
            source.disabled.push(format!("{queue}@{host}").into());
            note(&instance, "disabled", Disposition::CarriedOver);
        } else {
            note(&instance, "disabled", Disposition::WithoutEffect("its queue no longer has that host".into()));
        }
    }
    for instance in suspended {
        note(
            &instance,
            "suspended",
            Disposition::WithoutEffect("its jobs stay behind; to keep it idle, use qmod -d".into()),
        );
    }
    Ok(())
}

/// Nothing if there is no such file.
fn read_if_there(path: &Path) -> anyhow::Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// The qmaster's note of the last job number, in a directory that may be on its host alone.
fn sequence_number(directory: &Path) -> anyhow::Result<(JobId, ImportedSetting)> {
    let path = directory.join("jobseqnum");
    let Some(bytes) = read_if_there(&path)? else {
        let why = format!("there is no {}, so numbering goes on from the highest job that is known", path.display());
        return Ok((JobId(0), ImportedSetting::new("jobs", "jobseqnum", "", Disposition::WithoutEffect(why))));
    };
    let number = String::from_utf8_lossy(&bytes).trim().parse();
    let last = JobId(number.with_context(|| format!("{} holds no job number", path.display()))?);
    Ok((last, ImportedSetting::new("jobs", "jobseqnum", last, Disposition::CarriedOver)))
}
