//! Reading from sysfs the layout of this host's processors.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{read_dir, read_to_string};
use std::ops::RangeInclusive;
use std::path::Path;

use model::NameValue;
use model::topology::{Domain, Processor, Topology};

/// The kernel's way of writing a set of processors: `0-3,8,10-11`.
#[derive(Clone, Debug, Default)]
pub struct ProcessorList(Vec<RangeInclusive<Processor>>);

impl ProcessorList {
    pub fn parse(text: &str) -> Option<Self> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        text.trim().split_terminator(',').map(range).collect::<Option<_>>().map(Self)
    }

    pub fn contains(&self, processor: Processor) -> bool {
        self.0.iter().any(|range| range.contains(&processor))
    }

    fn read(path: &Path) -> Option<Self> {
        Self::parse(&read_to_string(path).ok()?)
    }
}

/// Only what this process may run on, so that an execd in a container or under `taskset` hands out no more.
pub fn of_this_host() -> Topology {
    let status = read_to_string("/proc/self/status").unwrap_or_default();
    let allowed = status.lines().find_map(|line| ProcessorList::parse(line.strip_prefix("Cpus_allowed_list:")?));
    read(Path::new("/sys/devices/system"), &allowed.unwrap_or_default())
}

/// The numbers of the entries `PREFIXn` in the directory `PREFIX`.
fn numbered(system: &Path, prefix: &str) -> BTreeSet<u32> {
    let entries = read_dir(system.join(prefix)).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()).collect()
}

/// `system` stands for /sys/devices/system. Where it does not say, a processor is a core of socket 0 and node 0.
pub fn read(system: &Path, allowed: &ProcessorList) -> Topology {
    let node = |number| Some((number, ProcessorList::read(&system.join(format!("node/node{number}/cpulist")))?));
    let nodes: Vec<_> = numbered(system, "node").into_iter().filter_map(node).collect();
    let online = ProcessorList::read(&system.join("cpu/online"));
    let is_usable = |&it: &Processor| allowed.contains(it) && online.as_ref().is_none_or(|online| online.contains(it));

    let mut domains: BTreeMap<(i64, u32), BTreeMap<Processor, Vec<Processor>>> = BTreeMap::new();
    for processor in numbered(system, "cpu").into_iter().filter(is_usable) {
        let directory = system.join(format!("cpu/cpu{processor}/topology"));
        let package = read_to_string(directory.join("physical_package_id")).ok().and_then(|id| id.trim().parse().ok());
        let node = nodes.iter().find(|(_, members)| members.contains(processor)).map_or(0, |(number, _)| *number);
        // `core_id` may repeat within a package, so a core goes by its first thread.
        let siblings = ProcessorList::read(&directory.join("thread_siblings_list")).unwrap_or_default();
        let core = siblings.0.first().map_or(processor, |range| *range.start());
        domains.entry((package.unwrap_or(0), node)).or_default().entry(core).or_default().push(processor);
    }
    let packages: BTreeSet<i64> = domains.keys().map(|&(package, _)| package).collect();
    let domain = |((package, node), cores): ((i64, u32), BTreeMap<_, Vec<_>>)| Domain {
        socket: packages.range(..package).count() as u32,
        node,
        cores: cores.into_values().map(Into::into).collect(),
    };
    Topology { domains: domains.into_iter().map(domain).collect() }
}

/// The master marks what is in use, since it decides that.
pub fn load_values(topology: &Topology) -> Vec<NameValue> {
    let picture = Some(topology.picture(|_| false)).filter(|picture| !picture.is_empty()).unwrap_or("NONE".into());
    let counts = [
        ("m_socket", topology.cores().filter(|core| core.address.core == 0).count()),
        ("m_core", topology.cores().count()),
        ("m_thread", topology.cores().map(|core| core.threads.len()).sum()),
    ];
    let pictures = ["m_topology", "m_topology_inuse"].map(|name| NameValue::new(name, &picture));
    pictures.into_iter().chain(counts.map(|(name, count)| NameValue::new(name, count.to_string()))).collect()
}
