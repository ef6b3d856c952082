//! `gridmill import`: another scheduler's configuration, history and job numbers, in one transaction of the store.
//!
//! Each scheduler's module only translates, into a [`Source`]. The rest is the same for all of them.

mod files;
mod gridengine;
mod history;
pub mod proposal;
mod report;
mod source;
mod torque;
mod usage;

use std::io::Write;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, ensure};
use cell::{Cell, Manifest};
use model::change::Change;
use model::config::{Config, Edit};
use store::{Import, Store};

use self::files::Files;
use self::history::History;
use self::proposal::Proposal;
use self::report::Report;

/// The command line of `gridmill import`.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    from: Scheduler,
    /// Report everything and change nothing
    #[arg(long, global = true)]
    dry_run: bool,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// List the settings that are carried over unchanged too
    #[arg(long, global = true)]
    all: bool,
    /// Leave out accounting lines that cannot be read, instead of refusing the import
    #[arg(long, global = true)]
    skip_bad_lines: bool,
}

#[derive(clap::Subcommand)]
enum Scheduler {
    /// From a live Grid Engine cell, or from its saved files
    Gridengine(gridengine::Arguments),
    /// From the files of Torque and Maui
    Torque(torque::Arguments),
}

pub fn run(cell: &Cell, arguments: &Arguments, out: &mut dyn Write) -> anyhow::Result<()> {
    let manifest = Manifest::read(cell)?;
    let user = nix::unistd::geteuid();
    let owner = cell.manifest().metadata()?.uid();
    ensure!(user.is_root() || user.as_raw() == owner, "only root or the owner of {} may import", cell.root().display());
    let location = master::store_location(cell)?;
    let unusable = || format!("cannot use the store {location}");
    let before = Store::open(&location).and_then(|store| store.load()).with_context(unusable)?;
    let config: Config = before.objects.iter().cloned().collect();
    let source = match &arguments.from {
        Scheduler::Gridengine(options) => gridengine::read(options, &config, &manifest.master)?,
        Scheduler::Torque(options) => torque::read(options, &config)?,
    };
    // What can be refused without the seat is refused before the master is held up.
    Proposal::make(before, &source, &manifest.master).map_err(|refusal| match &arguments.from {
        Scheduler::Gridengine(options) => options.advised(refusal),
        Scheduler::Torque(_) => refusal,
    })?;
    let files = Files::find(&source.accounting)?;

    let was_led = crate::store::is_led(cell);
    let begin = if arguments.dry_run { Import::dry_run } else { Import::begin };
    let mut import = begin(&location).with_context(unusable)?;
    let snapshot = import.store().load().with_context(unusable)?;
    ensure!(
        source.edits.is_empty() || Config::from_iter(snapshot.objects.iter().cloned()) == config,
        "this cell's configuration changed while the source was read; run the import again"
    );
    let usage = snapshot.share_usage.clone();
    let Proposal { config, mut changes, mut sequences, doctor } = Proposal::make(snapshot, &source, &manifest.master)?;
    let mut history = History::new(&config, usage, wire::now());
    history.read(&files, source.read_line, &mut import)?;
    let (accounting, usage) = history.finish(arguments.skip_bad_lines)?;
    sequences.last_job = sequences.last_job.max(source.last_job).max(accounting.highest_job);
    ensure!(sequences.last_job <= history::HIGHEST_JOB, "the job number {} is too high to go on from", source.last_job);
    changes.extend([Change::Sequences(sequences), Change::ShareUsage(usage)]);
    import.finish(&changes).with_context(unusable)?;

    if !arguments.dry_run {
        for (name, contents) in &source.files {
            cell::files::replace(&cell.common(name), contents, 0o644)
                .with_context(|| format!("the store is imported, but {name} is not; run the import again"))?;
        }
    }
    let dry_run = arguments.dry_run;
    let next_job = sequences.last_job.0 + 1;
    let gone = source.edits.iter().filter(|edit| matches!(edit, Edit::Remove(_)));
    let removed = gone.map(|edit| edit.key().to_string()).collect();
    let report = Report { dry_run, settings: source.settings, removed, accounting, next_job, doctor };
    if arguments.json { frontend::json::write(out, &report) } else { report.write(arguments.all, out) }?;
    crate::store::await_leader(cell, &location, was_led && !dry_run)
}
