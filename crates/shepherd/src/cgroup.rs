//! Cgroups: one for each step, under a name that is never used again, beneath the execd's own.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use model::exec::Containment;
use model::topology::Processor;
use model::{Name, StepId};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};
use serde::{Deserialize, Serialize};
use wire::manifest::at;

use crate::devices::{self, Device};
use crate::processes::{field, read};
use crate::sys;

const PREFIX: &str = "gridmill-";

/// A directory in each tree that is used. The same type serves for the host's base and for a step's own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cgroup {
    unified: Option<PathBuf>,
    /// The unified tree has the memory controller.
    unified_memory: bool,
    memory_v1: Option<PathBuf>,
    /// Only where there is no unified tree.
    cpuacct_v1: Option<PathBuf>,
    /// Device filters can be attached in the unified tree.
    #[serde(default)]
    unified_devices: bool,
    /// Only where they cannot.
    #[serde(default)]
    devices_v1: Option<PathBuf>,
    /// The unified tree has the cpuset controller.
    #[serde(default, skip_serializing_if = "model::is_default")]
    unified_cpuset: bool,
    /// Only for a step that is bound.
    #[serde(default, skip_serializing_if = "model::is_default")]
    cpuset_v1: Option<PathBuf>,
}

/// Where a host's steps get their cgroups.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Hierarchy(Cgroup);

/// This process's cgroup in the unified tree (`""`) or in a v1 controller's, given the texts from /proc/self.
fn own_directory(cgroups: &str, mounts: &str, controller: &str) -> Option<PathBuf> {
    let own = cgroups.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        controllers.split(',').any(|name| name == controller).then_some(path)
    })?;
    mounts.lines().find_map(|line| {
        let (mount, source) = line.split_once(" - ")?;
        let (mount, source): (Vec<&str>, Vec<&str>) = (mount.split(' ').collect(), source.split(' ').collect());
        let is_it = match *source.first()? {
            "cgroup2" => controller.is_empty(),
            "cgroup" => source.get(2)?.split(',').any(|option| option == controller),
            _ => false,
        };
        Some(Path::new(mount.get(4).filter(|_| is_it)?).join(Path::new(own).strip_prefix(mount.get(3)?).ok()?))
    })
}

fn write(directory: &Path, file: &str, text: impl AsRef<[u8]>) -> io::Result<()> {
    let path = directory.join(file);
    File::options()
        .write(true)
        .open(&path)
        .and_then(|mut file| file.write_all(text.as_ref()))
        .map_err(|error| at(&path, error))
}

impl Hierarchy {
    /// Makes the base cgroups, in as many trees as allow it. Keep the locks for as long as they are needed.
    pub fn establish(cell_id: &str, host: &str) -> (Self, Vec<File>) {
        let (cgroups, mounts) =
            (read("/proc/self/cgroup").unwrap_or_default(), read("/proc/self/mountinfo").unwrap_or_default());
        let mut locks = Vec::new();
        let mut base = |controller| {
            let own = own_directory(&cgroups, &mounts, controller)?;
            let base = own.join(format!("{PREFIX}{cell_id}-{host}"));
            // Another execd's sweep may take it between the making and the locking.
            let made = || {
                Some(fs::create_dir(&base))
                    .filter(|_| base.is_dir())
                    .and_then(|_| lock(&base))
                    .filter(|_| base.is_dir())
            };
            locks.push(made().or_else(made)?);
            sweep(&own);
            Some(base)
        };
        let unified = base("");
        let cpuacct_v1 = if unified.is_none() { base("cpuacct") } else { None };
        let unified_memory = unified.as_deref().is_some_and(|base| enable_memory(base).is_ok());
        let memory_v1 = if unified.is_some() || cpuacct_v1.is_some() { base("memory") } else { None };
        let unified_devices = unified.is_some() && devices::filter(&[]).is_ok();
        let is_tracked = unified.is_some() || cpuacct_v1.is_some();
        // Only root may write the rules, whoever owns the directory.
        let devices_v1 = if is_tracked && !unified_devices && geteuid().is_root() { base("devices") } else { None };
        // Unlike memory, the kernel lets cpuset be handed down beside processes, and then admits none to the children.
        let unified_cpuset = unified_memory && unified.as_deref().is_some_and(|base| enable_cpuset(base).is_ok());
        let cpuset_v1 = if is_tracked && !unified_cpuset { base("cpuset") } else { None };
        let base = Cgroup {
            unified,
            unified_memory,
            memory_v1,
            cpuacct_v1,
            unified_devices,
            devices_v1,
            unified_cpuset,
            cpuset_v1,
        };
        (Self(base), locks)
    }

    pub fn has_cpusets(&self) -> bool {
        self.0.unified_cpuset || self.0.cpuset_v1.is_some()
    }

    pub fn isolates_devices(&self) -> bool {
        self.0.unified_devices || self.0.devices_v1.is_some()
    }

    /// Marks the base cgroups as in use, by this process and by all that it forks.
    pub(crate) fn hold(&self) -> Vec<File> {
        self.0.directories().filter_map(|base| lock(base)).collect()
    }

    /// Removes the base cgroups, unless steps still run in them.
    pub fn dissolve(&self) {
        self.0.remove();
    }

    pub fn containment(&self) -> Containment {
        match &self.0 {
            base if base.unified_memory => Containment::CgroupV2,
            base if base.memory_v1.is_some() => Containment::Hybrid,
            base if base.tracks_processes() => Containment::CgroupWithoutMemory,
            _ => Containment::Subreaper,
        }
    }

    pub(crate) fn name(&self, step: StepId, is_bound: bool) -> Cgroup {
        let under = |base: &Option<PathBuf>| base.as_ref().map(|base| base.join(format!("job-{step}")));
        let base = &self.0;
        Cgroup {
            unified: under(&base.unified),
            unified_memory: base.unified_memory,
            memory_v1: under(&base.memory_v1),
            cpuacct_v1: under(&base.cpuacct_v1),
            unified_devices: base.unified_devices,
            devices_v1: under(&base.devices_v1),
            unified_cpuset: base.unified_cpuset,
            cpuset_v1: if is_bound { under(&base.cpuset_v1) } else { None },
        }
    }
}

fn lock(directory: &Path) -> Option<File> {
    File::open(directory).ok().filter(|directory| directory.lock_shared().is_ok())
}

/// Clears away the empty cgroups of execds that were killed and have no shepherd left.
fn sweep(own: &Path) {
    let bases = fs::read_dir(own)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()));
    for base in bases.map(|entry| entry.path()) {
        if let Some(_unused) = File::open(&base).ok().filter(|base| base.try_lock().is_ok()) {
            let entries = fs::read_dir(&base).into_iter().flatten().flatten();
            entries.filter(|entry| entry.path().is_dir()).for_each(|entry| drop(fs::remove_dir(entry.path())));
            let _ = fs::remove_dir(&base);
        }
    }
}

/// A cgroup that holds processes cannot hand a controller down, so the execd first moves to a leaf.
fn enable_memory(base: &Path) -> io::Result<()> {
    let own = base.parent().unwrap_or(base);
    if !read(own.join("cgroup.controllers"))?.split_whitespace().any(|name| name == "memory") {
        return Err(io::ErrorKind::Unsupported.into());
    }
    if write(own, "cgroup.subtree_control", "+memory").is_err() {
        // Moving would not empty a cgroup that others are in, and would keep the base from being removed.
        if read(own.join("cgroup.procs"))?.lines().count() > 1 {
            return Err(io::ErrorKind::ResourceBusy.into());
        }
        let leaf = base.join("daemons");
        let _ = fs::create_dir(&leaf);
        write(&leaf, "cgroup.procs", "0")?;
        write(own, "cgroup.subtree_control", "+memory")?;
    }
    write(base, "cgroup.subtree_control", "+memory")
}

/// A process that enters a cpuset may lose its affinity, so the base takes over the execd's.
fn enable_cpuset(base: &Path) -> io::Result<()> {
    let status = read("/proc/self/status")?;
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap_or_default();
    write(base.parent().unwrap_or(base), "cgroup.subtree_control", "+cpuset")?;
    write(base, "cpuset.cpus", allowed.trim())?;
    write(base, "cgroup.subtree_control", "+cpuset")
}

/// A v1 cpuset begins with no processors and no memory, and admits no process until it has both.
fn inherit_cpuset(directory: &Path) -> io::Result<()> {
    let parent = directory.parent().unwrap_or(directory);
    ["cpuset.mems", "cpuset.cpus"].iter().try_for_each(|file| write(directory, file, read(parent.join(file))?))
}

impl Cgroup {
    fn directories(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.unified, &self.cpuacct_v1, &self.memory_v1, &self.devices_v1, &self.cpuset_v1].into_iter().flatten()
    }

    fn memory(&self) -> Option<&PathBuf> {
        self.unified.as_ref().filter(|_| self.unified_memory).or(self.memory_v1.as_ref())
    }

    pub fn tracks_processes(&self) -> bool {
        self.unified.is_some() || self.cpuacct_v1.is_some()
    }

    /// `memory_limit` is on memory in use: the kernel gives back page cache before it kills.
    pub(crate) fn create(&self, memory_limit: Option<u64>) -> io::Result<()> {
        self.directories().try_for_each(|directory| fs::create_dir(directory).map_err(|error| at(directory, error)))?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_own_cgroup_is_found_under_its_mount() {
        let cgroups = "4:cpu,cpuacct:/box/a\n3:memory:/box/b\n0::/system.slice/x.service\n";
        let mounts = "30 1 0:1 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n\
            31 1 0:2 /box /sys/fs/cgroup/memory rw shared:1 - cgroup cgroup rw,memory\n\
            32 1 0:3 /elsewhere /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct\n";
        let find = |controller| own_directory(cgroups, mounts, controller);
        assert_eq!(find(""), Some("/sys/fs/cgroup/unified/system.slice/x.service".into()));
        assert_eq!(find("memory"), Some("/sys/fs/cgroup/memory/b".into()));
        assert_eq!(find("cpuacct"), None);
    }
}
