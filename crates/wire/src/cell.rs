//! Where things lie in a cell's directory. Several hosts may share it, so what is a host's own carries its name.

use std::io;
use std::path::{Path, PathBuf};

use model::Name;
pub use model::config::short_host_name;

pub const ROOT_VARIABLE: &str = "GRIDMILL_ROOT";
/// The value of `SGE_CELL`. The cell's directory itself is `SGE_ROOT`.
pub const SGE_CELL: &str = "default";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cell {
    root: PathBuf,
}

impl Cell {
    pub fn at(root: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self { root: std::path::absolute(root)? })
    }

    /// `$GRIDMILL_ROOT`; else `$SGE_ROOT` if it is a cell; else the cell whose command link was run; else the
    /// user's own cell if they have one; else the machine's.
    pub fn locate() -> io::Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        if let Some(root) = variable(ROOT_VARIABLE) {
            return Self::at(root);
        }
        let command = std::env::args_os().next().map(PathBuf::from).unwrap_or_default();
        let own = variable("XDG_STATE_HOME").or_else(|| Some(variable("HOME")?.join(".local/state")));
        let own = own.filter(|_| !nix::unistd::geteuid().is_root()).map(|state| state.join("gridmill"));
        let machine = PathBuf::from("/var/lib/gridmill");
        let known =
            [variable("SGE_ROOT"), command.ancestors().nth(3).map(Path::to_owned), own.clone(), Some(machine.clone())];
        let found = known.into_iter().flatten().filter_map(|root| Self::at(root).ok()).find(Self::exists);
        found.map_or_else(|| Self::at(own.unwrap_or(machine)), Ok)
    }

    pub fn exists(&self) -> bool {
        self.manifest().exists()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn manifest(&self) -> PathBuf {
        self.root.join("cell.json")
    }

    /// `settings.sh`, `act_qmaster`, `accounting`, `sge_request` and the like.
    pub fn common(&self, file: &str) -> PathBuf {
        self.root.join(SGE_CELL).join("common").join(file)
    }

    /// Links to the binary, named after Grid Engine's commands.
    pub fn commands(&self) -> PathBuf {
        self.root.join("bin").join(crate::ARCH)
    }

    /// The store and the keys. Only the cell's owner may enter.
    pub fn private(&self) -> PathBuf {
        self.root.join("private")
    }

    pub fn host(&self, host: &str) -> PathBuf {
        self.root.join("hosts").join(host)
    }

    /// The socket of one of a host's masters. One that stands by passes requests on to the leader.
    pub fn slot_socket(&self, host: &str, slot: u32) -> PathBuf {
        self.host(host).join(format!("master.{slot}.sock"))
    }

    /// A link to the leader's socket, on its own host.
    pub fn master_socket(&self, host: &str) -> PathBuf {
        self.host(host).join("master.sock")
    }

    pub fn agent_socket(&self, host: &str) -> PathBuf {
        self.host(host).join("agent.sock")
    }
}

/// This host's name in the cluster: the kernel's, in lower case and without a domain. No look-up is involved.
pub fn host_name() -> io::Result<Name> {
    Ok(short_host_name(&nix::unistd::gethostname()?.to_string_lossy()))
}
