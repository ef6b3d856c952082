//! What /proc says of a step's processes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use nix::unistd::{Pid, SysconfVar, sysconf};

/// A process may name itself with any bytes, so its files need not be UTF-8.
pub fn read(path: impl AsRef<Path>) -> io::Result<String> {
    let mut bytes = Vec::with_capacity(4096);
    io::Read::read_to_end(&mut io::Read::take(std::fs::File::open(path)?, u64::MAX), &mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The number after `key` at the start of a line.
pub fn field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        line.strip_prefix(key).filter(|rest| rest.starts_with([' ', '\t']))?.split_whitespace().next()?.parse().ok()
    })
}

pub fn io_bytes(text: &str) -> u64 {
    field(text, "rchar:").unwrap_or(0).saturating_add(field(text, "wchar:").unwrap_or(0))
}

/// The fields of /proc/PID/stat from the third on, by the numbers that proc(5) gives them.
fn stat(pid: Pid) -> Option<impl Fn(usize) -> u64> {
    let text = read(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<u64> =
        text.rsplit_once(") ")?.1.split(' ').map(|field| field.trim().parse().unwrap_or(0)).collect();
    Some(move |number: usize| fields.get(number - 3).copied().unwrap_or(0))
}

pub fn pids_in(directory: &str) -> Vec<Pid> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw).collect()
}

/// Everything under this process, parents before their children.
pub fn descendants() -> Vec<Pid> {
    descendants_of(&[Pid::this()])
}

/// None of the ancestors themselves, even where one is under another.
pub fn descendants_of(ancestors: &[Pid]) -> Vec<Pid> {
    // Not every kernel lists a thread's children; without that, every process must be asked for its parent.
    let mut by_parent: Option<BTreeMap<u64, Vec<Pid>>> = None;
    if !Path::new("/proc/thread-self/children").exists() {
        let children = by_parent.insert(BTreeMap::new());
        for pid in pids_in("/proc") {
            children.entry(stat(pid).map_or(0, |stat| stat(4))).or_default().push(pid);
        }
    }
    let children = |pid: Pid| match &by_parent {
        Some(children) => children.get(&(pid.as_raw() as u64)).cloned().unwrap_or_default(),
        None => {
            let lists = pids_in(&format!("/proc/{pid}/task"))
                .into_iter()
                .filter_map(|thread| read(format!("/proc/{pid}/task/{thread}/children")).ok());
            lists
                .collect::<Vec<_>>()
                .join(" ")
                .split_whitespace()
                .filter_map(|word| word.parse().ok())
                .map(Pid::from_raw)
                .collect()
        }
    };
    let known: BTreeSet<&Pid> = ancestors.iter().collect();
    let mut found = ancestors.to_vec();
    let mut visited = 0;
    while let Some(&pid) = found.get(visited) {
        found.extend(children(pid).into_iter().filter(|child| !known.contains(child)));
        visited += 1;
    }
    found.split_off(ancestors.len())
}

/// The live processes of a step, added up.
#[derive(Debug, Default)]
pub struct ProcessTotals {
    /// With the children that they have reaped, as is `io_bytes`.
    pub cpu_us: u64,
    pub busiest_cpu_us: u64,
    pub io_bytes: u64,
    pub io_wait_us: u64,
    /// Anonymous and shared memory that is resident. A page counts once for each process that maps it.
    pub rss_bytes: u64,
    /// The same with what is in swap.
    pub vmem_bytes: u64,
    /// The peaks of the single processes that have the highest.
    pub largest_rss_peak: u64,
    pub largest_address_space: u64,
}

impl ProcessTotals {
    /// Parents are read before their children, so one that is reaped meanwhile is missed for once, not counted twice.
    pub fn of(pids: &[Pid]) -> Self {
        let tick_us = 1_000_000 / sysconf(SysconfVar::CLK_TCK).ok().flatten().map_or(100, |ticks| ticks.max(1) as u64);
        let mut totals = Self::default();
        for &pid in pids {
            let (Some(stat), Ok(status)) = (stat(pid), read(format!("/proc/{pid}/status"))) else { continue };
            let bytes = |key| field(&status, key).unwrap_or(0) * 1024;
            totals.cpu_us += (stat(14) + stat(15) + stat(16) + stat(17)) * tick_us;
            totals.busiest_cpu_us = totals.busiest_cpu_us.max((stat(14) + stat(15)) * tick_us);
            totals.io_wait_us += stat(42) * tick_us;
            totals.io_bytes += read(format!("/proc/{pid}/io")).map_or(0, |text| io_bytes(&text));
            // A child that has not yet called exec after vfork shows its parent's address space as its own.
            const FORKED_WITHOUT_EXEC: u64 = 0x40;
            let is_borrowing =
                stat(9) & FORKED_WITHOUT_EXEC != 0 && crate::sys::shares_memory(pid, Pid::from_raw(stat(4) as i32));
            if !is_borrowing {
                let resident = bytes("RssAnon:") + bytes("RssShmem:");
                totals.rss_bytes += resident;
                totals.vmem_bytes += resident + bytes("VmSwap:");
            }
            totals.largest_rss_peak = totals.largest_rss_peak.max(bytes("VmHWM:"));
            totals.largest_address_space = totals.largest_address_space.max(bytes("VmPeak:"));
        }
        totals
    }

    /// Counts each page once, however many forked workers share it. The kernel walks all their page tables for this.
    pub fn discount_shared_pages(&mut self, pids: &[Pid]) {
        let mut resident = 0;
        let mut swapped = 0;
        for pid in pids {
            let shares = read(format!("/proc/{pid}/smaps_rollup")).unwrap_or_default();
            let bytes = |text: &str, key| field(text, key).unwrap_or(0) * 1024;
            if field(&shares, "Pss_Anon:").is_some() {
                resident += bytes(&shares, "Pss_Anon:") + bytes(&shares, "Pss_Shmem:");
                swapped += bytes(&shares, "SwapPss:");
            } else {
                // The kernel is older than 5.3, or this process may not be looked into.
                let status = read(format!("/proc/{pid}/status")).unwrap_or_default();
                resident += bytes(&status, "RssAnon:") + bytes(&status, "RssShmem:");
                swapped += bytes(&status, "VmSwap:");
            }
        }
        self.rss_bytes = self.rss_bytes.min(resident);
        self.vmem_bytes = self.vmem_bytes.min(resident + swapped);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn counts_of_bytes_add_up_without_overflow() {
        assert_eq!(super::io_bytes("rchar: 2\nwchar: 3\n"), 5);
        assert_eq!(super::io_bytes("rchar: 18446744073709551615\nwchar: 1\n"), u64::MAX);
    }
}
