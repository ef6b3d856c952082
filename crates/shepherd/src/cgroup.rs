//! Cgroups: one for each step, under a name that is never used again, beneath the execd's own.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use model::Name;
use model::topology::Processor;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use wire::manifest::at;

use crate::devices::{self, Device};
use crate::processes::{field, read};
use crate::sys;

/// A directory in each tree that is used. The same type serves for the host's base and for a step's own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cgroup {
    pub(crate) unified: Option<PathBuf>,
    /// The unified tree has the memory controller.
    pub(crate) unified_memory: bool,
    pub(crate) memory_v1: Option<PathBuf>,
    /// Only where there is no unified tree.
    pub(crate) cpuacct_v1: Option<PathBuf>,
    /// Device filters can be attached in the unified tree.
    #[serde(default)]
    pub(crate) unified_devices: bool,
    /// Only where they cannot.
    #[serde(default)]
    pub(crate) devices_v1: Option<PathBuf>,
    /// The unified tree has the cpuset controller.
    #[serde(default, skip_serializing_if = "model::is_default")]
    pub(crate) unified_cpuset: bool,
    /// Only for a step that is bound.
    #[serde(default, skip_serializing_if = "model::is_default")]
    pub(crate) cpuset_v1: Option<PathBuf>,
}

/// A v1 memory cgroup that never had a limit, and holds no process and no shared memory: nothing that would count against
/// the next step. Renaming one costs far less than making and removing it. v2 cannot rename.
#[derive(Default)]
pub struct Spare(Option<PathBuf>);

impl Spare {
    fn take_as(&mut self, name: &Path) -> bool {
        self.0.take_if(|directory| fs::rename(directory, name).is_ok()).is_some()
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        self.0.iter().for_each(|directory| drop(fs::remove_dir(directory)));
    }
}

pub(crate) fn write(directory: &Path, file: &str, text: impl AsRef<[u8]>) -> io::Result<()> {
    let path = directory.join(file);
    File::options()
        .write(true)
        .open(&path)
        .and_then(|mut file| file.write_all(text.as_ref()))
        .map_err(|error| at(&path, error))
}

/// A v1 cpuset begins with no processors and no memory, and admits no process until it has both.
fn inherit_cpuset(directory: &Path) -> io::Result<()> {
    let parent = directory.parent().unwrap_or(directory);
    ["cpuset.mems", "cpuset.cpus"].iter().try_for_each(|file| write(directory, file, read(parent.join(file))?))
}

impl Cgroup {
    pub(crate) fn directories(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.unified, &self.cpuacct_v1, &self.memory_v1, &self.devices_v1, &self.cpuset_v1].into_iter().flatten()
    }

    fn memory(&self) -> Option<&PathBuf> {
        self.unified.as_ref().filter(|_| self.unified_memory).or(self.memory_v1.as_ref())
    }

    pub fn tracks_processes(&self) -> bool {
        self.unified.is_some() || self.cpuacct_v1.is_some()
    }

    /// `memory_limit` is on memory in use: the kernel gives back page cache before it kills.
    pub(crate) fn create(&self, memory_limit: Option<u64>, spare: &mut Spare) -> io::Result<()> {
        let taken = self.memory_v1.as_ref().filter(|name| memory_limit.is_none() && spare.take_as(name));
        let mut missing = self.directories().filter(|&directory| Some(directory) != taken);
        missing.try_for_each(|directory| fs::create_dir(directory).map_err(|error| at(directory, error)))?;
        let (Some(directory), Some(limit)) = (self.memory(), memory_limit.map(|limit| limit.to_string())) else {
            return Ok(());
        };
        // The files for swap exist only where the kernel accounts for it.
        if self.unified_memory {
            write(directory, "memory.max", &limit)?;
            let _ = (write(directory, "memory.swap.max", "0"), write(directory, "memory.oom.group", "1"));
        } else {
            write(directory, "memory.limit_in_bytes", &limit)?;
            let _ = write(directory, "memory.memsw.limit_in_bytes", &limit);
        }
        Ok(())
    }

    /// Keeps its processes from opening the devices at these paths, where the host can.
    pub(crate) fn withhold(&self, paths: &[Name]) -> io::Result<()> {
        let withheld: Vec<_> = paths.iter().filter_map(Device::at).collect();
        match (&self.unified, &self.devices_v1) {
            _ if withheld.is_empty() => Ok(()),
            (_, Some(directory)) => withheld.iter().try_for_each(|it| write(directory, "devices.deny", it.v1_rule())),
            (Some(directory), None) if self.unified_devices => {
                sys::attach_device_filter(File::open(directory)?.as_fd(), devices::filter(&withheld)?.as_fd())
            }
            _ => Ok(()),
        }
    }

    /// Keeps its processes on these processors whatever affinity they ask for, where the host can.
    pub(crate) fn confine(&self, processors: &[Processor]) -> io::Result<()> {
        let directory = match (&self.cpuset_v1, &self.unified) {
            (Some(directory), _) => {
                directory.parent().into_iter().chain([directory.as_path()]).try_for_each(inherit_cpuset)?;
                directory
            }
            (None, Some(directory)) if self.unified_cpuset => directory,
            _ => return Ok(()),
        };
        write(directory, "cpuset.cpus", crate::binding::listed(processors, ","))
    }

    pub(crate) fn open_unified(&self) -> io::Result<Option<File>> {
        self.unified.as_ref().map(File::open).transpose()
    }

    /// The files to which a process writes `0` to move itself in, wherever it was not born inside.
    pub(crate) fn entrances(&self, born_in_unified: bool) -> impl Iterator<Item = io::Result<File>> {
        let unified = self.unified.iter().filter(move |_| !born_in_unified).map(|it| it.join("cgroup.procs"));
        let others = [&self.cpuacct_v1, &self.memory_v1, &self.devices_v1, &self.cpuset_v1].into_iter().flatten();
        let paths = unified.chain(others.map(|directory| directory.join("tasks")));
        paths.map(|path| File::options().write(true).open(&path).map_err(|error| at(&path, error)))
    }

    pub(crate) fn enter(&self, born_in_unified: bool) -> io::Result<()> {
        self.entrances(born_in_unified).try_for_each(|entrance| entrance?.write_all(b"0"))
    }

    /// Nothing if no cgroup tracks them.
    pub(crate) fn processes(&self) -> Option<Vec<Pid>> {
        let listed = read(self.unified.as_ref().or(self.cpuacct_v1.as_ref())?.join("cgroup.procs")).unwrap_or_default();
        Some(listed.lines().filter_map(|line| line.parse().ok()).filter(|&pid| pid > 0).map(Pid::from_raw).collect())
    }

    pub(crate) fn cpu_us(&self) -> Option<u64> {
        match &self.unified {
            Some(directory) => field(&read(directory.join("cpu.stat")).ok()?, "usage_usec"),
            None => {
                Some(read(self.cpuacct_v1.as_ref()?.join("cpuacct.usage")).ok()?.trim().parse::<u64>().ok()? / 1000)
            }
        }
    }

    /// Anonymous and shared memory; not page cache.
    pub(crate) fn memory_in_use(&self) -> Option<u64> {
        let stat = read(self.memory()?.join("memory.stat")).ok()?;
        let (anonymous, shared) = if self.unified_memory { ("anon", "shmem") } else { ("total_rss", "total_shmem") };
        Some(field(&stat, anonymous)? + field(&stat, shared).unwrap_or(0))
    }

    pub(crate) fn limits_memory(&self) -> bool {
        self.memory().is_some()
    }

    /// If the kernel has killed for want of memory: the most that the cgroup held, or `limit` where it keeps no peak.
    pub(crate) fn out_of_memory(&self, limit: u64) -> Option<u64> {
        let directory = self.memory()?;
        let (events, peak) = if self.unified_memory {
            ("memory.events", "memory.peak")
        } else {
            ("memory.oom_control", "memory.max_usage_in_bytes")
        };
        field(&read(directory.join(events)).ok()?, "oom_kill").filter(|&kills| kills > 0)?;
        Some(read(directory.join(peak)).ok().and_then(|text| text.trim().parse().ok()).unwrap_or(limit))
    }

    /// `cgroup.kill` also gets what forks meanwhile. Without it, the caller repeats this until nothing is left.
    pub(crate) fn kill(&self) {
        if self.unified.as_ref().is_none_or(|directory| write(directory, "cgroup.kill", "1").is_err()) {
            self.processes().into_iter().flatten().for_each(|pid| _ = kill(pid, Signal::SIGKILL));
        }
    }

    /// Returns false if any of it is still there.
    pub(crate) fn remove(&self) -> bool {
        let is_gone = |directory: &&PathBuf| {
            fs::remove_dir(directory).err().is_none_or(|error| error.kind() == io::ErrorKind::NotFound)
        };
        self.directories().filter(is_gone).count() == self.directories().count()
    }

    /// Clears it away after a step that set no memory limit, but for what the next one can use.
    pub(crate) fn leave_to(mut self, spare: &mut Spare) {
        let memory = self.memory_v1.take();
        let holds_nothing = |directory: &&PathBuf| {
            read(directory.join("memory.stat")).is_ok_and(|stat| field(&stat, "total_shmem") == Some(0))
        };
        // That the others can be removed shows that no process is left.
        let parked = memory.as_ref().filter(holds_nothing).filter(|_| self.remove()).and_then(|directory| {
            let parked = directory.with_file_name(format!("spare-{}", std::process::id()));
            fs::rename(directory, &parked).ok().map(|()| parked)
        });
        if parked.is_some() {
            spare.0 = parked;
        } else {
            Self { memory_v1: memory, ..self }.clear_away();
        }
    }

    pub(crate) fn clear_away(&self) {
        if !self.remove() {
            self.destroy();
        }
    }

    /// Ends whatever is in it and removes it. Returns the CPU time that it had used.
    pub fn destroy(&self) -> u64 {
        let (cpu_us, deadline) = (self.cpu_us().unwrap_or(0), Instant::now() + Duration::from_secs(5));
        while !self.remove() && Instant::now() < deadline {
            self.kill();
            std::thread::sleep(Duration::from_millis(5));
        }
        cpu_us
    }
}
