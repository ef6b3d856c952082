//! Hosts in the order in which they will have some amount of one resource free.
//!
//! The search for a reservation starts with the first of them, and so never looks at most of the cluster. An index is
//! kept up to date a host at a time, when it is next used.

use std::collections::BTreeSet;

use foldhash::HashMap;
use model::{Amount, Name, Span, Timestamp};
use smallvec::SmallVec;

use crate::hosts::conditions::is_indefinite;
use crate::hosts::state::SiteState;
use crate::ids::{ComplexId, HostId, PoolId};
use crate::place::prefilter::rounded_down;
use crate::recent::Mark;

/// How many of an amount's leading binary digits an index goes by, so that there are few of them.
const AMOUNT_BITS: u32 = 2;
/// When there are more, all are dropped, and those that are still needed are made again.
const MAX_INDEXES: usize = 256;
const ALWAYS: Timestamp = Timestamp(i64::MIN);

/// A resource, and an amount of it.
pub(super) type IndexKey = (ComplexId, Amount);

/// Only looked up, so its order decides nothing.
#[derive(Default)]
pub(crate) struct RoomIndexes(HashMap<IndexKey, RoomIndex>);

#[derive(Default)]
pub(super) struct RoomIndex {
    by_host: Vec<Outlook>,
    by_time: BTreeSet<(Timestamp, Name, HostId)>,
    by_gap: BTreeSet<(Span, HostId)>,
    /// How far it has followed the hosts that change.
    mark: Mark,
}

/// When a host has the amount free, if tasks end as expected.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Outlook {
    /// From when it has it for good. Nothing is never.
    lasting_from: Option<Timestamp>,
    /// The longest time for which it has it before that, until a booking takes it.
    longest_gap: Span,
}

impl RoomIndexes {
    /// Brings the indexes for at least these amounts up to date, and returns them.
    pub(super) fn for_amounts(&mut self, amounts: &[IndexKey], state: SiteState) -> Vec<&RoomIndex> {
        if self.0.len() > MAX_INDEXES {
            self.0.clear();
        }
        let keys = amounts.iter().map(|&(complex, amount)| (complex, rounded_down(amount, AMOUNT_BITS)));
        let changes = state.availability.host_changes();
        for key in keys.clone() {
            let index = self.0.entry(key).or_default();
            for host in changes.since(index.mark).map(HostId) {
                index.set(host, &state.site.hosts[host].name, outlook(state, host, key));
            }
            index.mark = changes.latest();
        }
        keys.filter_map(|key| self.0.get(&key)).collect()
    }
}

impl RoomIndex {
    fn set(&mut self, host: HostId, name: &Name, new: Outlook) {
        if host.0 >= self.by_host.len() {
            self.by_host.resize(host.0 + 1, Outlook::default());
        }
        let old = std::mem::replace(&mut self.by_host[host], new);
        if old == new {
            return;
        }
        if let Some(time) = old.lasting_from {
            self.by_time.remove(&(time, name.clone(), host));
        }
        if let Some(time) = new.lasting_from {
            self.by_time.insert((time, name.clone(), host));
        }
        self.by_gap.remove(&(old.longest_gap, host));
        if new.longest_gap > Span::ZERO {
            self.by_gap.insert((new.longest_gap, host));
        }
    }

    /// Each host that will have the amount for good, with the time from which it does.
    pub fn by_time(&self) -> impl Iterator<Item = (Timestamp, HostId)> {
        self.by_time.iter().map(|&(time, _, host)| (time, host))
    }

    /// The hosts that may have it for this long at an earlier time too.
    pub fn with_gaps_of(&self, length: Span) -> impl Iterator<Item = HostId> {
        self.by_gap.range((length, HostId(0))..).map(|&(_, host)| host)
    }

    /// The host cannot have the amount for this long before then. Nothing if it never has.
    pub fn not_before(&self, host: HostId, length: Span) -> Option<Timestamp> {
        let outlook = self.by_host.get(host.0)?;
        if outlook.longest_gap >= length { Some(ALWAYS) } else { outlook.lasting_from }
    }
}

fn outlook(state: SiteState, host: HostId, (complex, amount): IndexKey) -> Outlook {
    let SiteState { site, pools, availability, now } = state;
    let mut queues: SmallVec<[PoolId; 4]> = SmallVec::new();
    for &id in &site.hosts[host].instances {
        if !availability.instance(id).conditions.iter().any(is_indefinite) {
            queues.push(site.instances[id].slots);
        }
    }
    if queues.is_empty() {
        return Outlook::default();
    }
    // The slots of a host's queues add up. Every other pool must have the whole amount.
    let mut limits = state.host_limits(host, complex);
    let surely_free = queues.iter().fold(Amount::ZERO, |sum, &id| sum + pools[id].surely_free().max(Amount::ZERO));
    if complex != site.slots || surely_free >= amount {
        queues.clear();
    } else if queues.len() == 1 {
        limits.extend(queues.drain(..));
    }
    limits.retain(|id| pools[*id].surely_free() < amount);

    if queues.is_empty() && !limits.iter().any(|&id| pools[id].has_bookings()) {
        let mut from = Some(ALWAYS);
        for id in limits {
            from = from.zip(pools[id].time_when_free(amount)).map(|(known, own)| known.max(own));
        }
        return Outlook { lasting_from: from, longest_gap: Span::ZERO };
    }

    let mut free = Vec::new();
    let mut changes = Vec::new();
    for (position, &id) in limits.iter().chain(&queues).enumerate() {
        free.push(pools[id].free_now());
        changes.extend(pools[id].changes().map(|(time, by)| (time, position, by)));
    }
    let has_amount = |free: &[Amount]| {
        let (of_limits, of_queues) = free.split_at(limits.len());
        let sum = of_queues.iter().fold(Amount::ZERO, |sum, &free| sum + free.max(Amount::ZERO));
        of_limits.iter().all(|&free| free >= amount) && (of_queues.is_empty() || sum >= amount)
    };
    sweep(free, changes, now, has_amount)
}

/// Goes through the `changes` to what some pools have `free`, in the order of time.
fn sweep(
    mut free: Vec<Amount>,
    mut changes: Vec<(Timestamp, usize, Amount)>,
    now: Timestamp,
    has_amount: impl Fn(&[Amount]) -> bool,
) -> Outlook {
    changes.sort_unstable();
    let mut outlook = Outlook { lasting_from: has_amount(&free).then_some(ALWAYS), longest_gap: Span::ZERO };
    for together in changes.chunk_by(|a, b| a.0 == b.0) {
        let time = together[0].0;
        for &(_, position, by) in together {
            free[position] += by;
        }
        if has_amount(&free) {
            outlook.lasting_from.get_or_insert(time);
        } else if let Some(from) = outlook.lasting_from.take() {
            outlook.longest_gap = outlook.longest_gap.max(time - from.max(now));
        }
    }
    outlook
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_that_a_booking_takes_again_is_only_a_gap() {
        let change = |time, by: i8| (Timestamp(time), 0, Amount::whole(by));
        let changes = vec![change(10, 2), change(25, -2), change(40, 1), change(40, -1), change(60, 2)];
        let outlook = sweep(vec![Amount::ZERO], changes, Timestamp(0), |free| free[0] >= Amount::ONE);
        assert_eq!(outlook, Outlook { lasting_from: Some(Timestamp(60)), longest_gap: Span(15) });
    }
}
