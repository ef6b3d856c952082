//! `gridmill backup`, and reading what it wrote.

use std::fs;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path};

use anyhow::{Context, ensure};
use frontend::scratch::Scratch;
use store::{CellFile, Location, Store};
use wire::Cell;
use wire::identity::{AUTHORITY_CERTIFICATE, AUTHORITY_KEY};
use wire::manifest::{self, Manifest};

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

/// A private copy of a backup, opened.
pub struct Backup {
    pub store: Store,
    pub files: Vec<CellFile>,
    _copy: Scratch,
}

impl Backup {
    pub fn open(file: &Path) -> anyhow::Result<Self> {
        let scratch = scratch_in(&std::env::temp_dir())?;
        let path = scratch.path().join("backup");
        let mut original = fs::File::open(file).map_err(|error| manifest::at(file, error))?;
        let mut copy = fs::File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        std::io::copy(&mut original, &mut copy).map_err(|error| manifest::at(file, error))?;
        drop(copy);
        let (store, files) = Store::open_backup(&path).with_context(|| format!("{} is no backup", file.display()))?;
        for CellFile { path, .. } in &files {
            let is_inside = Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
            ensure!(is_inside, "{path} is outside the cell");
        }
        Ok(Self { store, files, _copy: scratch })
    }
}
