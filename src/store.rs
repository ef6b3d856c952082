//! `gridmill store`, `backup` and `restore`.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use store::{CellFile, Location, Store};
use wire::Cell;
use wire::identity::{AUTHORITY_CERTIFICATE, AUTHORITY_KEY};
use wire::manifest::{self, Manifest};

use crate::cell::local::wait_until;

/// What a cell cannot make again by itself. The way to the store is left out, since it may hold a password.
const CELL_FILES: [&str; 6] = [
    AUTHORITY_KEY,
    AUTHORITY_CERTIFICATE,
    "default/common/sge_request",
    "default/common/sge_qstat",
    "default/common/sge_aliases",
    "cell.json",
];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say where the store is, and which master leads
    Show,
    /// Move the cell to another store; masters that run pause meanwhile, and then follow
    Move {
        /// sqlite:PATH or postgres://USER@HOST/DATABASE
        #[arg(value_name = "URL")]
        to: String,
    },
}

#[derive(clap::Args)]
pub struct Restore {
    /// What "gridmill backup" wrote
    file: PathBuf,
    /// Where the store is to be, for a cell that has been lost
    #[arg(long, value_name = "URL")]
    store: Option<String>,
}

pub fn run(cell: &Cell, command: Command, out: &mut dyn Write) -> anyhow::Result<()> {
    let (manifest, from) = (Manifest::read(cell)?, master::store_location(cell)?);
    let to: Location = match command {
        Command::Show => return show(&from, out),
        Command::Move { to } => to.parse()?,
    };
    let host = wire::cell::host_name()?;
    if !(from.is_shared() && to.is_shared()) && host != manifest.master && !manifest.listen.is_loopback() {
        bail!("a SQLite store lies on the first master's host; run this on {}", manifest.master);
    }
    let was_led = is_led(cell);
    let switch = || master::set_store_location(cell, &to).map_err(|error| store::Error::Location(error.to_string()));
    Store::relocate(&from, &to, switch).with_context(|| format!("cannot move the store from {from} to {to}"))?;
    writeln!(out, "The store is now {to}.")?;
    if from != to {
        writeln!(out, "{from} is closed, and may be removed.")?;
    }
    await_leader(cell, &to, was_led)
}

fn show(location: &Location, out: &mut dyn Write) -> anyhow::Result<()> {
    let seat = Store::open(location).and_then(|store| store.seat()).with_context(|| location.to_string())?;
    let leader = seat.holder.split_once('/').map_or(&*seat.holder, |(_cell, master)| master);
    let leader = if leader.is_empty() { "none" } else { leader };
    Ok(writeln!(out, "store   {location}\nformat  {}\nepoch   {}\nleader  {leader}", seat.format, seat.epoch)?)
}

fn is_led(cell: &Cell) -> bool {
    client::Client::connect_to(cell.clone()).and_then(|mut client| client.ping()).is_ok()
}

/// So that the next command meets the new state.
fn await_leader(cell: &Cell, location: &Location, was_led: bool) -> anyhow::Result<()> {
    let has_leader = || Ok(!Store::open(location)?.seat()?.holder.is_empty() && is_led(cell));
    ensure!(!was_led || wait_until(has_leader)?, "no master has taken the store over; their logs say why");
    Ok(())
}

/// A directory beside `path` that only its owner may enter.
fn scratch_beside(path: &Path) -> anyhow::Result<tempfile::TempDir> {
    let directory = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
    let made = tempfile::Builder::new().prefix(".gridmill.").tempdir_in(&directory);
    made.with_context(|| format!("cannot write in {}", directory.display()))
}

pub fn back_up(cell: &Cell, file: &Path) -> anyhow::Result<()> {
    Manifest::read(cell)?;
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
    let location = master::store_location(cell)?;
    ensure!(location != Location::Sqlite(std::path::absolute(file)?), "{} is the store itself", file.display());
    // SQLite cannot work on NFS, where a backup may well belong.
    let (local, beside) = (tempfile::tempdir()?, scratch_beside(file)?);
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
    let scratch = tempfile::tempdir()?;
    let (file, copy) = (&arguments.file, scratch.path().join("backup"));
    std::io::copy(
        &mut fs::File::open(file).map_err(|error| manifest::at(file, error))?,
        &mut fs::File::create(&copy)?,
    )?;
    let (backup, files) = Store::open_backup(&copy).with_context(|| format!("{} is no backup", file.display()))?;
    let (id, exists) = (backup.seat()?.cell, cell.exists());
    ensure!(exists || !files.is_empty(), "{} is a store, not a backup: it lacks the cell's keys", file.display());
    if exists && Manifest::read(cell)?.id != id {
        bail!("{} is a backup of another cell than {}", file.display(), cell.root().display());
    }
    let given = arguments.store.as_deref().map(str::parse::<Location>).transpose()?;
    let (usual, was_led) = (master::store_location(cell)?, is_led(cell));
    if was_led && given.as_ref().is_some_and(|given| *given != usual) {
        bail!("a master leads on {usual}; stop it, or restore there and then use \"gridmill store move\"");
    }
    manifest::make_directory(cell.root(), 0o755)?;
    let location = given.as_ref().unwrap_or(&usual);
    let continuity =
        Store::restore(&backup, location, wire::now()).with_context(|| format!("cannot restore to {location}"))?;
    manifest::make_directory(&cell.private(), 0o700)?;
    given.as_ref().map_or(Ok(()), |location| master::set_store_location(cell, location))?;
    if !exists {
        crate::cell::init::install(cell)?;
    }
    for CellFile { path, mode, contents } in files {
        ensure!(
            Path::new(&path).components().all(|part| matches!(part, Component::Normal(_))),
            "{path} is outside the cell"
        );
        if !cell.root().join(&path).exists() {
            manifest::replace(&cell.root().join(path), &contents, mode)?;
        }
    }
    writeln!(out, "Restored to {location}. The next job is {}.", continuity.next_job)?;
    writeln!(out, "Jobs that were queued at the time of the backup are queued again, even if they have run since.")?;
    await_leader(cell, location, was_led)
}
