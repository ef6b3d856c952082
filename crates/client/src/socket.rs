//! Finding a daemon on this host: the leading master, else the execd or agent, else a master that stands by.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use cell::{Cell, Manifest};
use model::api::Refusal;
use wire::local::connect;

use crate::{Error, Result};

/// The link that led to the master, and where it pointed.
pub(crate) struct Leader {
    link: PathBuf,
    target: Option<PathBuf>,
}

impl Leader {
    /// How long a master may be silent before the link is looked at again.
    pub const CHECK: Duration = Duration::from_secs(1);

    /// Nothing is left to watch where no master can stand by.
    pub fn check(self, cell: &Cell) -> Result<Option<Self>> {
        if self.link.read_link().ok() != self.target {
            return Err(Error::outage("another master has taken over"));
        }
        Ok(Manifest::read(cell).is_ok_and(|manifest| manifest.failover).then_some(self))
    }
}

pub(crate) fn open(cell: &Cell) -> Result<(UnixStream, Option<Leader>)> {
    let host = cell::host_name().map_err(Error::outage)?;
    let root = cell.root().display();
    let link = cell.master_socket(&host);
    let leader = Leader { target: link.read_link().ok(), link };
    let standby = |error| {
        let manifest = Manifest::read(cell).ok().filter(|manifest| manifest.failover);
        // The first master is not among the standbys, and may be followed by one that is too new to be.
        let slots = manifest.map_or(0..1, |manifest| 0..manifest.standbys.len() as u32 + 2);
        slots.into_iter().find_map(|slot| connect(&cell.slot_socket(&host, slot)).ok()).ok_or(error)
    };
    let connected = match connect(&leader.link) {
        Ok(stream) => Ok((stream, Some(leader))),
        Err(_) => match connect(&cell.agent_socket(&host)) {
            Ok(stream) => Ok((stream, None)),
            Err(error) => standby(error).map(|stream| (stream, None)),
        },
    };
    let (stream, leader) = connected.map_err(|error: io::Error| match error.kind() {
        _ if !cell.exists() => {
            Error::outage(format!("there is no cell in {root}; set GRIDMILL_ROOT, or run \"gridmill up\""))
        }
        io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => {
            Error::outage(format!("no master, execd or agent of {root} runs on {host}"))
        }
        _ => Error::outage(format!("cannot reach the agent of {root} on {host}: {error}")),
    })?;
    // A request may hold secrets, so it goes only to root or to the cell's owner.
    let listener = wire::local::peer(&stream).map_err(Error::outage)?.uid();
    if listener != 0 && listener != cell.root().metadata().map_err(Error::outage)?.uid() {
        let why = format!("the agent's socket is held by uid {listener}, who does not own {root}");
        return Err(Refusal::Denied(why).into());
    }
    Ok((stream, leader))
}
