//! How a host's processors lie in cores, NUMA nodes and sockets.

use std::fmt;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// A hardware thread, by the kernel's number for it.
pub type Processor = u32;

/// By socket, then by node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    pub domains: Vec<Domain>,
}

/// The cores that share both a socket and a NUMA node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Domain {
    /// Counted from 0 with no holes.
    pub socket: u32,
    pub node: u32,
    /// The threads of each core.
    pub cores: Vec<SmallVec<[Processor; 2]>>,
}

/// A socket, and a core within it. Both count from 0 with no holes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CoreAddress {
    pub socket: u32,
    pub core: u32,
}

impl fmt::Display for CoreAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{}", self.socket, self.core)
    }
}

/// One core of a host, with its threads.
#[derive(Clone, Copy, Debug)]
pub struct Core<'a> {
    pub address: CoreAddress,
    pub node: u32,
    pub threads: &'a [Processor],
}

impl Topology {
    pub fn cores(&self) -> impl Iterator<Item = Core<'_>> {
        let cores = self.domains.iter().flat_map(|domain| domain.cores.iter().map(move |threads| (domain, threads)));
        cores.scan(CoreAddress::default(), |next, (domain, threads)| {
            let core = if next.socket == domain.socket { next.core } else { 0 };
            *next = CoreAddress { socket: domain.socket, core: core + 1 };
            Some(Core { address: CoreAddress { core, ..*next }, node: domain.node, threads })
        })
    }

    /// `SCTTcttSCTTCTT`: a letter for each socket, core and thread, and a small one for a core or thread that is
    /// taken. A core's only thread has no letter.
    pub fn picture(&self, is_taken: impl Fn(Processor) -> bool) -> String {
        let mut picture = String::new();
        for core in self.cores() {
            if core.address.core == 0 {
                picture.push('S');
            }
            picture.push(if core.threads.iter().all(|&thread| is_taken(thread)) { 'c' } else { 'C' });
            if core.threads.len() > 1 {
                picture.extend(core.threads.iter().map(|&thread| if is_taken(thread) { 't' } else { 'T' }));
            }
        }
        picture
    }
}
