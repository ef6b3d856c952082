//! `gridmill import gridengine`. The cell's configuration becomes Grid Engine's, but for what Gridmill needs itself.

mod common;
mod dispositions;
mod live;
mod own;
mod saved;
mod site;

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use cell::Manifest;
use frontend::remarks::{Disposition, ImportedSetting};
use model::config::{Config, short_host_name};

use self::site::Site;
use super::source::Source;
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

pub fn read(arguments: &Arguments, current: &Config, manifest: &Manifest) -> anyhow::Result<Source> {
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
        source.settings.extend(own::keep(&mut wanted, current, manifest)?);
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
