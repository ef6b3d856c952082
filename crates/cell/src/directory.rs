//! Where things are in a cell's directory. Several hosts may share it, so what is a host's own carries its name.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::host::ARCH;

pub const ROOT_VARIABLE: &str = "GRIDMILL_ROOT";
/// The value of `SGE_CELL`. The cell's directory itself is `SGE_ROOT`.
pub const SGE_CELL: &str = "default";
/// The systemd units read it too, so that daemons and commands agree on the machine's cell.
const DEFAULTS_FILE: &str = "/etc/default/gridmill";

/// The directory in which a cluster keeps its store, its keys, its sockets and its commands.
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
        let mut own = None;
        if !nix::unistd::geteuid().is_root() {
            let state = variable("XDG_STATE_HOME").or_else(|| Some(variable("HOME")?.join(".local/state")));
            own = state.map(|state| state.join("gridmill"));
        }
        let machine = || {
            let defaults = std::fs::read_to_string(DEFAULTS_FILE).unwrap_or_default();
            PathBuf::from(root_in(&defaults).unwrap_or("/var/lib/gridmill"))
        };
        let known = [variable("SGE_ROOT"), command_path().ancestors().nth(3).map(Path::to_owned), own.clone()];
        let known = known.into_iter().flatten().chain(std::iter::once_with(machine));
        let found = known.filter_map(|root| Self::at(root).ok()).find(Self::exists);
        found.map_or_else(|| Self::at(own.unwrap_or_else(machine)), Ok)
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

    /// The links to the default dialect's commands. Each other dialect names a directory beside it.
    pub fn commands(&self) -> PathBuf {
        self.root.join("bin").join(ARCH)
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

/// The last `GRIDMILL_ROOT=` in a file of variables.
fn root_in(defaults: &str) -> Option<&str> {
    let assignments = defaults.lines().filter_map(|line| line.split_once('='));
    let (_, value) = assignments.rev().find(|(name, _)| name.trim() == ROOT_VARIABLE)?;
    Some(value.trim().trim_matches(['"', '\''])).filter(|value| !value.is_empty())
}

/// The path by which this program was run. Its first argument is a bare name if it was found on `PATH`.
pub fn command_path() -> &'static Path {
    Path::new(OsStr::from_bytes(rustix::param::linux_execfn().to_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_root_of_the_defaults_file_counts() {
        assert_eq!(root_in("GRIDMILL_ROOT=/a\nGRIDMILL_ROOT = \"/b c\"\n#GRIDMILL_ROOT=/d\nX=1\n"), Some("/b c"));
        assert_eq!(root_in("GRIDMILL_ROOT=/a\nGRIDMILL_ROOT=\n"), None);
    }
}
