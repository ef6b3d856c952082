//! `gridmill backup` and `restore`.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use client::scratch::Scratch;
use store::{CellFile, Location, Store};
use wire::Cell;
use wire::identity::{AUTHORITY_CERTIFICATE, AUTHORITY_KEY};
use wire::manifest::{self, Manifest};

use crate::store::{await_leader, is_led};

/// What a cell cannot make again by itself. The way to the store is left out, since it may hold a password.
const CELL_FILES: [&str; 8] = [
    AUTHORITY_KEY,
    AUTHORITY_CERTIFICATE,
    "default/common/sge_request",
    "default/common/sge_qstat",
    "default/common/sge_aliases",
    "default/common/sge_ar_request",
    "default/common/qtask",
    "cell.json",
];

#[derive(clap::Args)]
pub struct Restore {
    /// What "gridmill backup" wrote
    file: PathBuf,
    /// Where the store is to be, for a cell that has been lost
    #[arg(long, value_name = "URL")]
    store: Option<String>,
}

/// A directory beside `path` that only its owner may enter.
fn scratch_beside(path: &Path) -> anyhow::Result<Scratch> {
    scratch_in(std::path::absolute(path)?.parent().unwrap_or(Path::new("/")))
}

fn scratch_in(directory: &Path) -> anyhow::Result<Scratch> {
    Scratch::private_in(directory, ".gridmill.").with_context(|| format!("cannot write in {}", directory.display()))
}

fn cell_files(cell: &Cell) -> anyhow::Result<Vec<CellFile>> {
    let mut files = Vec::new();
    for name in CELL_FILES {
        let path = cell.root().join(name);
        match fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound && name != AUTHORITY_KEY => {}
            read => files.push(CellFile {
                contents: read.map_err(|error| manifest::at(&path, error))?,
                mode: path.metadata()?.permissions().mode() & 0o777,
                path: name.into(),
            }),
        }
    }
    Ok(files)
}

pub fn back_up(cell: &Cell, file: &Path) -> anyhow::Result<()> {
    Manifest::read(cell)?;
    let files = cell_files(cell)?;
    let location = master::store_location(cell)?;
    ensure!(location != Location::Sqlite(std::path::absolute(file)?), "{} is the store itself", file.display());
    // SQLite cannot work on NFS, where a backup may well belong.
    let (local, beside) = (scratch_in(&std::env::temp_dir())?, scratch_beside(file)?);
    let (made, draft) = (local.path().join("backup"), beside.path().join("backup"));
    Store::back_up(&location, &made, &files).with_context(|| format!("cannot back up {location}"))?;
    let place = || {
        fs::rename(&made, &draft).or_else(|_| fs::copy(&made, &draft).map(drop))?;
        fs::File::open(&draft)?.sync_all()?;
        fs::rename(&draft, file)
    };
    Ok(place().map_err(|error| manifest::at(file, error))?)
}

pub fn restore(cell: &Cell, arguments: &Restore, out: &mut dyn Write) -> anyhow::Result<()> {
    let scratch = scratch_in(&std::env::temp_dir())?;
    let (file, copy) = (&arguments.file, scratch.path().join("backup"));
    let mut original = fs::File::open(file).map_err(|error| manifest::at(file, error))?;
    std::io::copy(&mut original, &mut fs::File::options().write(true).create_new(true).mode(0o600).open(&copy)?)
        .map_err(|error| manifest::at(file, error))?;
    let (backup, files) = Store::open_backup(&copy).with_context(|| format!("{} is no backup", file.display()))?;
    let (id, exists) = (backup.seat()?.cell, cell.exists());
    ensure!(exists || !files.is_empty(), "{} is a store, not a backup: it lacks the cell's keys", file.display());
    if exists && Manifest::read(cell)?.id != id {
        bail!("{} is a backup of another cell than {}", file.display(), cell.root().display());
    }
    for CellFile { path, .. } in &files {
        let is_inside = Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(is_inside, "{path} is outside the cell");
    }
    let given = arguments.store.as_deref().map(str::parse::<Location>).transpose()?;
    let (usual, was_led) = (master::store_location(cell)?, is_led(cell));
    if was_led && given.as_ref().is_some_and(|given| *given != usual) {
        bail!("a master leads on {usual}; stop it, or restore there and then use \"gridmill store move\"");
    }
    manifest::make_directory(cell.root(), 0o755)?;
    let location = given.as_ref().unwrap_or(&usual);
    // Before the restore opens its store, since the two may be one under different names.
    let is_leaving = exists && *location != usual;
    if is_leaving && let Err(error) = Store::set_closed(&usual, &id, true) {
        client::command::warn(format_args!("stop any master that still runs on {usual}; it cannot be closed: {error}"));
    }
    let restored = Store::restore(&backup, location, wire::now());
    if is_leaving && restored.is_err() {
        let _ = Store::set_closed(&usual, &id, false);
    }
    let continuity = restored.with_context(|| format!("cannot restore to {location}"))?;
    manifest::make_directory(&cell.private(), 0o700)?;
    given.as_ref().map_or(Ok(()), |location| master::set_store_location(cell, location))?;
    if !exists {
        crate::cell::init::install(cell)?;
    }
    for CellFile { path, mode, contents } in files {
        if !cell.root().join(&path).exists() {
            manifest::replace(&cell.root().join(path), &contents, mode)?;
        }
    }
    writeln!(out, "Restored to {location}. The next job is {}.", continuity.next_job)?;
    writeln!(out, "Jobs that were queued at the time of the backup are queued again, even if they have run since.")?;
    await_leader(cell, location, was_led)
}
