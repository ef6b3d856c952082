//! TCP connections whose callers have not yet proved who they are.
//!
//! Their number is bounded. At the bound, a new one takes the place of the oldest from the address that has the most,
//! so a stranger's idle connections crowd out only each other.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

/// No connection is closed sooner, so that hosts which all come at once do not cut each other's handshakes short.
const GRACE: Duration = Duration::from_secs(1);

/// The unproven connections of one listening socket.
pub struct Unauthenticated {
    capacity: usize,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    waiting: Mutex<Waiting>,
    one_has_left: Notify,
}

#[derive(Default)]
struct Waiting {
    /// Each address's connections by their numbers, which rise. No map is empty.
    by_address: HashMap<IpAddr, BTreeMap<u64, Entry>>,
    count: usize,
    last_number: u64,
}

struct Entry {
    since: Instant,
    eviction: Arc<Notify>,
}

/// A connection's share of the bound. Drop it once the caller is known.
pub struct UnauthenticatedSlot {
    shared: Arc<Shared>,
    key: (IpAddr, u64),
    eviction: Arc<Notify>,
}

impl Default for Unauthenticated {
    fn default() -> Self {
        let capacity = (crate::agent::descriptor_limit() / 16).clamp(64, 4096) as usize;
        Self { capacity, shared: Arc::default() }
    }
}

impl Unauthenticated {
    /// The future may be dropped without losing a connection.
    pub async fn accept(&self, listener: &TcpListener) -> io::Result<(TcpStream, SocketAddr, UnauthenticatedSlot)> {
        while let Some(left) = self.make_room() {
            let _ = tokio::time::timeout(left, self.shared.one_has_left.notified()).await;
        }
        let (stream, address) = listener.accept().await?;
        Ok((stream, address, self.enter(address.ip(), Instant::now())))
    }

    /// Returns how long to wait, if there is no room yet.
    fn make_room(&self) -> Option<Duration> {
        let mut waiting = self.shared.lock();
        if waiting.count < self.capacity {
            return None;
        }
        let (key, since) = waiting.next_to_go()?;
        let left = GRACE.saturating_sub(since.elapsed());
        if !left.is_zero() {
            return Some(left);
        }
        waiting.remove(key)?.eviction.notify_one();
        None
    }

    fn enter(&self, address: IpAddr, since: Instant) -> UnauthenticatedSlot {
        let mut waiting = self.shared.lock();
        waiting.count += 1;
        waiting.last_number += 1;
        let number = waiting.last_number;
        let eviction = Arc::new(Notify::new());
        waiting.by_address.entry(address).or_default().insert(number, Entry { since, eviction: eviction.clone() });
        UnauthenticatedSlot { shared: self.shared.clone(), key: (address, number), eviction }
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Waiting {
    /// Of addresses that have equally many, the one with the oldest connection counts.
    fn next_to_go(&self) -> Option<((IpAddr, u64), Instant)> {
        let (&address, entries) = self
            .by_address
            .iter()
            .max_by_key(|(_, entries)| (entries.len(), std::cmp::Reverse(entries.keys().next())))?;
        let (&number, entry) = entries.first_key_value()?;
        Some(((address, number), entry.since))
    }

    fn remove(&mut self, (address, number): (IpAddr, u64)) -> Option<Entry> {
        let entries = self.by_address.get_mut(&address)?;
        let entry = entries.remove(&number)?;
        if entries.is_empty() {
            self.by_address.remove(&address);
        }
        self.count -= 1;
        Some(entry)
    }
}

impl UnauthenticatedSlot {
    /// Ends when the connection must be closed to make room. After the ticket is dropped, that never happens.
    pub fn evicted(&self) -> impl Future<Output = ()> + use<> {
        let eviction = self.eviction.clone();
        async move { eviction.notified().await }
    }
}

impl Drop for UnauthenticatedSlot {
    fn drop(&mut self) {
        self.shared.lock().remove(self.key);
        self.shared.one_has_left.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_with_the_most_connections_loses_its_oldest_once_its_grace_is_over() {
        let unauthenticated = Unauthenticated { capacity: 3, shared: Arc::default() };
        let [host, stranger] = [1, 2].map(|last| IpAddr::from([10, 0, 0, last]));
        let (past, future) = (Instant::now() - GRACE, Instant::now() + 1000 * GRACE);
        let is_inside = |slot: &UnauthenticatedSlot| {
            unauthenticated.shared.lock().by_address[&slot.key.0].contains_key(&slot.key.1)
        };
        let slots = [
            unauthenticated.enter(host, past),
            unauthenticated.enter(stranger, past),
            unauthenticated.enter(stranger, future),
        ];
        assert_eq!(unauthenticated.make_room(), None);
        assert_eq!(slots.each_ref().map(is_inside), [true, false, true]);

        let newest = unauthenticated.enter(stranger, future);
        assert_eq!(unauthenticated.make_room(), Some(GRACE));
        drop(newest);
        assert_eq!(unauthenticated.make_room(), None);
        assert_eq!(slots.each_ref().map(is_inside), [true, false, true]);
    }
}
