//! `gridmill backup`, and reading what it wrote.

use std::fs;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path};

use anyhow::{Context, ensure};
use cell::{Cell, Manifest};
use frontend::scratch::Scratch;
use store::{CellFile, Location, Store};
use wire::identity::{AUTHORITY_CERTIFICATE, AUTHORITY_KEY};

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
/// Not in a backup, and not to be replaced by one either.
const OTHER_CELL_FILES: [&str; 3] = ["private/store.url", "private/credentials.json", "default/common/accounting"];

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
                contents: read.map_err(|error| cell::files::at(&path, error))?,
                mode: path.metadata()?.permissions().mode() & 0o777,
                path: name.into(),
            }),
        }
    }
    Ok(files)
}

/// A backup is renamed into place, which destroys whatever has that name.
fn require_replaceable(file: &Path, cell: &Cell, location: &Location) -> anyhow::Result<()> {
    let name = file.display();
    let existing = file.symlink_metadata().ok();
    if let Some(metadata) = &existing {
        ensure!(!metadata.is_symlink(), "{name} is a symbolic link; name the file itself");
        ensure!(metadata.is_file(), "{name} is not a regular file");
    }
    let is_target = |path: &Path| match (&existing, path.metadata()) {
        (Some(target), Ok(other)) => (target.dev(), target.ino()) == (other.dev(), other.ino()),
        _ => false,
    };
    if let Location::Sqlite(store) = location {
        let store = store.canonicalize().map_err(|error| cell::files::at(store, error))?;
        for suffix in ["", "-wal", "-shm"] {
            ensure!(!is_target(format!("{}{suffix}", store.display()).as_ref()), "{name} is the store itself");
        }
    }
    for own in CELL_FILES.into_iter().chain(OTHER_CELL_FILES) {
        ensure!(!is_target(&cell.root().join(own)), "{name} is the cell's {own}");
    }
    Ok(())
}

pub fn back_up(cell: &Cell, file: &Path) -> anyhow::Result<()> {
    Manifest::read(cell)?;
    let files = cell_files(cell)?;
    let location = master::store_location(cell)?;
    require_replaceable(file, cell, &location)?;
    // SQLite cannot work on NFS, where a backup may well belong.
    let local = scratch_in(&std::env::temp_dir())?;
    let beside = scratch_beside(file)?;
    let made = local.path().join("backup");
    let draft = beside.path().join("backup");
    Store::back_up(&location, &made, &files).with_context(|| format!("cannot back up {location}"))?;
    let place = || {
        if fs::rename(&made, &draft).is_err() {
            fs::copy(&made, &draft)?;
        }
        fs::File::open(&draft)?.sync_all()?;
        fs::rename(&draft, file)
    };
    Ok(place().map_err(|error| cell::files::at(file, error))?)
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
        let mut original = fs::File::open(file).map_err(|error| cell::files::at(file, error))?;
        let mut copy = fs::File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        std::io::copy(&mut original, &mut copy).map_err(|error| cell::files::at(file, error))?;
        drop(copy);
        let (store, files) = Store::open_backup(&path).with_context(|| format!("{} is no backup", file.display()))?;
        for CellFile { path, .. } in &files {
            let is_inside = Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
            ensure!(is_inside, "{path} is outside the cell");
        }
        Ok(Self { store, files, _copy: scratch })
    }
}
