//! What every daemon of a cell must know before it can ask the master: the cell's id and where the master is.

use std::net::IpAddr;
use std::{fs, io};

use model::Name;
use model::api::MasterAddress;
use serde::{Deserialize, Serialize};

use crate::directory::Cell;
use crate::files::{at, replace};

/// The contents of `cell.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// Random. It keeps this cell's cgroups apart from those of others on the same machine.
    pub id: Name,
    /// The first master's name as a host of the cluster.
    pub master: Name,
    /// The name or address at which other hosts reach it.
    pub address: String,
    pub listen: IpAddr,
    /// 0 until the master has first picked one.
    pub port: u16,
    /// Whether the store is one on which masters can stand by.
    #[serde(default)]
    pub failover: bool,
    /// The masters besides the first. Any of them may be the one that leads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub standbys: Vec<MasterAddress>,
}

impl Manifest {
    /// The address and port of every master that has one yet.
    pub fn endpoints(&self) -> std::collections::BTreeSet<(String, u16)> {
        let standbys = self.standbys.iter().map(|master| (master.address.clone(), master.port));
        standbys.chain([(self.address.clone(), self.port)]).filter(|&(_, port)| port != 0).collect()
    }

    pub fn read(cell: &Cell) -> io::Result<Self> {
        let path = cell.manifest();
        let text = fs::read(&path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => io::Error::other(format!(
                "there is no cell in {}; make one with \"gridmill init\"",
                cell.root().display()
            )),
            _ => at(&path, error),
        })?;
        serde_json::from_slice(&text).map_err(|error| at(&path, error.into()))
    }

    pub fn write(&self, cell: &Cell) -> io::Result<()> {
        replace(&cell.manifest(), &serde_json::to_vec_pretty(self)?, 0o644)
    }
}
