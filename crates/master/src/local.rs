//! This master within the cell: its lock, port and socket, the way to the store, and telling others where it is.

use std::fs::{self, File};
use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use cell::{Cell, Manifest};
use model::api::MasterAddress;
use model::config::Config;
use store::{Location, Store};
use wire::identity::{Authority, HostIdentity};

/// The lock of a host's first master.
pub fn lock_path(cell: &Cell, host: &str) -> PathBuf {
    slot_lock(cell, host, 0)
}

fn slot_lock(cell: &Cell, host: &str, slot: u32) -> PathBuf {
    cell.host(host).join(format!("master.{slot}.lock"))
}

/// It may hold a password, so it is not in the manifest.
fn location_path(cell: &Cell) -> PathBuf {
    cell.private().join("store.url")
}

pub fn store_location(cell: &Cell) -> anyhow::Result<Location> {
    let path = location_path(cell);
    match fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Ok(Location::Sqlite(cell.private().join("store.sqlite")))
        }
        url => Ok(url.map_err(|error| cell::files::at(&path, error))?.trim().parse()?),
    }
}

pub fn set_store_location(cell: &Cell, location: &Location) -> io::Result<()> {
    cell::files::replace(&location_path(cell), format!("{}\n", location.url()).as_bytes(), 0o600)
}

/// Makes the store and the authority of a new cell. If the store cannot be made, nothing is left behind.
pub fn initialise(cell: &Cell, id: &str, given: Option<&Location>, config: &Config) -> anyhow::Result<()> {
    let location = match given {
        Some(location) => location.clone(),
        None => store_location(cell)?,
    };
    Store::create(&location, id, config, wire::now()).with_context(|| format!("cannot make a store in {location}"))?;
    cell::files::make_directory(&cell.private(), 0o700)?;
    if let Some(location) = given {
        set_store_location(cell, location)?;
    }
    Ok(Authority::create(cell)?)
}

/// The identity of this process among the cell's masters. It holds the lock of its slot.
pub struct LocalMaster {
    pub cell: Cell,
    /// As it was at the start.
    pub manifest: Manifest,
    pub own: MasterAddress,
    /// Whether this is the master that the manifest names first, which alone may use SQLite.
    pub is_first: bool,
    /// Of the certificates with which this host calls the leader.
    pub serial: u64,
    _lock: File,
}

impl LocalMaster {
    /// Takes the host's first free slot, and opens the port that hosts call.
    pub fn take(cell: &Cell, address: Option<String>) -> anyhow::Result<(Self, TcpListener)> {
        let manifest = Manifest::read(cell)?;
        let host = cell::host_name()?;
        let failover = store_location(cell)?.is_shared();
        if HostIdentity::saved(cell)?.is_some() && !location_path(cell).exists() {
            bail!("{host} has not joined as a standby; invite it with \"gridmill host invite --standby {host}\"");
        }
        // A one-machine cell goes on working when its machine is renamed.
        let is_home = host == manifest.master || (manifest.listen.is_loopback() && !failover);
        if !is_home && !failover {
            bail!("this cell's master is {}, and this host is {host}; standbys need PostgreSQL", manifest.master);
        }
        let serial = HostIdentity::of(cell, &host)?.certificate.serial;
        cell::files::make_directory(&cell.host(&host), 0o755)?;
        let mut slot = 0;
        let lock = loop {
            match cell::lock(&slot_lock(cell, &host, slot), "master") {
                Err(error) if failover && error.kind() == io::ErrorKind::ResourceBusy => slot += 1,
                taken => break taken?,
            }
        };
        let is_first = is_home && slot == 0;
        let known = manifest.standbys.iter().find(|known| known.host == host && known.slot == slot);
        let port = known.map_or(if slot == 0 { manifest.port } else { 0 }, |known| known.port);
        // Hosts learn of another port only from a leader, or from a directory that they share.
        let listener = match TcpListener::bind((manifest.listen, port)) {
            Err(_) if manifest.listen.is_loopback() || !is_first => TcpListener::bind((manifest.listen, 0)),
            bound => bound,
        };
        let listener = listener.with_context(|| {
            format!("cannot listen on {}:{port}, which {} names", manifest.listen, cell.manifest().display())
        })?;
        listener.set_nonblocking(true)?;
        // After a restart, every host calls at once.
        nix::sys::socket::listen(&listener, nix::sys::socket::Backlog::MAXALLOWABLE)?;
        let assumed =
            if is_home || manifest.listen.is_loopback() { manifest.address.clone() } else { host.to_string() };
        let address = address.or(known.map(|known| known.address.clone())).unwrap_or(assumed);
        let own = MasterAddress { host, slot, address, port: listener.local_addr()?.port() };
        Ok((Self { cell: cell.clone(), manifest, own, is_first, serial, _lock: lock }, listener))
    }

    pub fn socket(&self) -> PathBuf {
        self.cell.slot_socket(&self.own.host, self.own.slot)
    }

    /// The manifest that names these masters, or this one alone if none can stand by.
    pub fn manifest_with(&self, masters: Option<Vec<MasterAddress>>) -> Manifest {
        if let Some(masters) = masters {
            return with_masters(&self.manifest, masters);
        }
        let MasterAddress { address, port, .. } = self.own.clone();
        Manifest { failover: false, standbys: Vec::new(), address, port, ..self.manifest.clone() }
    }

    /// Points the hosts and the commands at this master, which leads.
    pub fn publish(&self, manifest: &Manifest) -> io::Result<()> {
        let cell = &self.cell;
        let host = &self.own.host;
        write_manifest(cell, manifest)?;
        // Commands on the host of a leader that has merely stopped must turn to another daemon there.
        for other in manifest.standbys.iter().map(|master| &master.host).chain([&manifest.master]) {
            if other != host {
                let _ = fs::remove_file(cell.master_socket(other));
            }
        }
        cell::files::link(Path::new(self.socket().file_name().unwrap_or_default()), &cell.master_socket(host))?;
        write_leader(cell, host)
    }
}

/// The manifest of a cell that has these masters, on a store where they can stand by.
pub fn with_masters(known: &Manifest, masters: Vec<MasterAddress>) -> Manifest {
    let mut manifest = Manifest { failover: true, standbys: Vec::new(), ..known.clone() };
    for master in masters {
        if master.host == manifest.master && master.slot == 0 {
            manifest.address = master.address;
            manifest.port = master.port;
        } else {
            manifest.standbys.push(master);
        }
    }
    manifest
}

pub fn write_manifest(cell: &Cell, manifest: &Manifest) -> io::Result<()> {
    if Manifest::read(cell).is_ok_and(|old| old == *manifest) { Ok(()) } else { manifest.write(cell) }
}

pub fn write_leader(cell: &Cell, host: &str) -> io::Result<()> {
    let path = cell.common("act_qmaster");
    let name = format!("{host}\n");
    if fs::read_to_string(&path).is_ok_and(|old| old == name) {
        Ok(())
    } else {
        cell::files::replace(&path, name.as_bytes(), 0o644)
    }
}
