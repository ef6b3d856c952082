//! Everything that can be used up is a counter with a timeline: a queue's slots, a licence, a share of a quota.

use std::collections::BTreeMap;

use foldhash::HashMap;
use model::reason::{Holder, Origin};
use model::topology::Processor;
use model::{Amount, Timestamp};

use crate::quota::{QuotaKey, RuleId};
use crate::site::{ComplexId, HostId, InstanceId};

crate::index!(CounterId);

pub(crate) type Debit = (CounterId, Amount);

#[derive(Debug)]
pub(crate) struct Counter {
    pub complex: ComplexId,
    pub origin: Origin,
    pub capacity: Amount,
    /// By running tasks.
    pub used: Amount,
    /// By the placement that is being tried.
    pub drafted: Amount,
    /// When `used` is expected to fall, and by how much.
    releases: BTreeMap<Timestamp, Amount>,
    bookings: Vec<Booking>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Booking {
    pub holder: Holder,
    pub from: Timestamp,
    pub until: Timestamp,
    pub amount: Amount,
}

impl Counter {
    pub fn free_now(&self) -> Amount {
        self.capacity - self.used
    }

    /// What is free at any time even if no task ends, and all bookings meet.
    pub fn surely_free(&self) -> Amount {
        self.bookings.iter().fold(self.free_now(), |free, booking| free - booking.amount)
    }

    /// The least that is free at any time from `from` until `until`, and the booking that makes it so, if one does.
    pub fn free(&self, now: Timestamp, from: Timestamp, until: Timestamp) -> (Amount, Option<&Booking>) {
        let mut least = (self.capacity - self.running_at(now, from), None);
        // Use only rises where a booking begins.
        for booking in self.bookings.iter().filter(|booking| booking.from < until && from < booking.until) {
            let time = booking.from.max(from);
            let free = self.capacity - self.running_at(now, time) - self.booked_at(time, |_| true);
            if free < least.0 {
                least = (free, Some(booking));
            }
        }
        least
    }

    /// A task that is overdue still runs now, and is expected to end at any moment.
    pub fn running_at(&self, now: Timestamp, time: Timestamp) -> Amount {
        if time <= now {
            return self.used;
        }
        self.releases.range(..=time).fold(self.used, |used, (_, &released)| used - released)
    }

    /// When so much will be free if tasks end as expected and nothing is booked. Nothing if it is free now, or never.
    pub fn comes_free(&self, amount: Amount) -> Option<Timestamp> {
        let mut free = Some(self.free_now()).filter(|&free| free < amount)?;
        let (&time, _) = self.releases.iter().find(|&(_, &released)| {
            free += released;
            free >= amount
        })?;
        Some(time)
    }

    pub fn booked_at(&self, time: Timestamp, by: impl Fn(Holder) -> bool) -> Amount {
        let active = self.bookings.iter().filter(|booking| (booking.from..booking.until).contains(&time));
        active.filter(|booking| by(booking.holder)).fold(Amount::ZERO, |sum, booking| sum + booking.amount)
    }

    /// Debits a running task. The negated amount gives it back.
    pub fn debit(&mut self, amount: Amount, until: Timestamp) {
        self.used += amount;
        let release = self.releases.entry(until).or_default();
        *release += amount;
        if *release == Amount::ZERO {
            self.releases.remove(&until);
        }
    }

    pub fn book(&mut self, booking: Booking) {
        self.bookings.push(booking);
    }

    pub fn cancel(&mut self, holder: Holder) {
        self.bookings.retain(|booking| booking.holder != holder);
    }
}

#[derive(Debug, Default)]
pub(crate) struct Counters {
    pub all: Vec<Counter>,
    /// Made when a job first falls under them. Only looked up, so its order decides nothing.
    pub quotas: HashMap<QuotaKey, Option<CounterId>>,
    /// Made when a job is first bound to them.
    pub processors: BTreeMap<(HostId, Processor), CounterId>,
    /// The shares of quotas that a formula gives, by the host whose values it was worked out from.
    pub by_formula: HashMap<HostId, Vec<(CounterId, RuleId, InstanceId)>>,
    pub probes: u64,
}

impl Counters {
    pub fn add(&mut self, complex: ComplexId, capacity: Amount, origin: Origin) -> CounterId {
        let (used, drafted) = (Amount::ZERO, Amount::ZERO);
        self.all.push(Counter {
            complex,
            origin,
            capacity,
            used,
            drafted,
            releases: BTreeMap::new(),
            bookings: Vec::new(),
        });
        CounterId(self.all.len() - 1)
    }

    pub fn clear(&mut self) {
        self.all.clear();
        self.quotas.clear();
        self.by_formula.clear();
        self.processors.clear();
    }
}

/// One debit for each counter.
pub(crate) fn merged(mut debits: Vec<Debit>) -> Vec<Debit> {
    debits.sort_unstable();
    debits.dedup_by(|next, kept| {
        let same = next.0 == kept.0;
        if same {
            kept.1 += next.1;
        }
        same
    });
    debits.shrink_to_fit();
    debits
}

#[cfg(test)]
mod tests {
    use model::JobId;

    use super::*;

    #[test]
    fn a_booking_limits_only_windows_that_reach_it() {
        let mut counters = Counters::default();
        let id = counters.add(ComplexId(0), Amount::whole(8), Origin::Global);
        let counter = &mut counters.all[id];
        counter.debit(Amount::whole(5), Timestamp(100));
        let holder = Holder::Job(JobId(1));
        counter.book(Booking { holder, from: Timestamp(100), until: Timestamp(200), amount: Amount::whole(7) });
        let free = |now, from, until| counter.free(Timestamp(now), Timestamp(from), Timestamp(until)).0.to_u64();
        assert_eq!([free(0, 0, 100), free(0, 0, 101), free(0, 200, 300)], [3, 1, 8]);
        assert_eq!(free(250, 250, 300), 3, "an overdue task still holds its slots");
    }
}
