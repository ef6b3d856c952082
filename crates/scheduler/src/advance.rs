//! Advance reservations. Each is booked on the real counters, and its jobs draw on private counters of that size.

use std::sync::Arc;

use model::job::Allocation;
use model::reason::{Fit, Holder, HostReason, Origin};
use model::reservation::{Fence, Reservation};
use model::{ReservationId, Span, Timestamp};

use crate::counter::{Booking, CounterId};
use crate::matching::{Matcher, Outlook};
use crate::site::Instance;
use crate::wish::Wish;
use crate::{Claim, Scheduler};

#[derive(Debug)]
pub(crate) struct Advance {
    pub reservation: Arc<Reservation>,
    /// Each real counter, in order, with its private stand-in.
    stand_ins: Vec<(CounterId, CounterId)>,
}

impl Advance {
    pub fn covers(&self, instance: &Instance) -> bool {
        let fence = self.reservation.spec.fence.as_ref();
        self.stand_in_for(instance.slots) != instance.slots
            || fence.is_some_and(|it| it.hosts.contains(&instance.name.host))
    }

    /// What the reservation did not book, its jobs take from the real counter like any others.
    pub fn stand_in_for(&self, counter: CounterId) -> CounterId {
        self.stand_ins.binary_search_by_key(&counter, |&(real, _)| real).map_or(counter, |at| self.stand_ins[at].1)
    }
}

impl Matcher<'_> {
    /// The first fence that a task would run into on an instance.
    pub fn fence_in_the_way(
        &self,
        wish: &Wish,
        instance: &Instance,
        start: Timestamp,
        length: Span,
    ) -> Option<HostReason> {
        let reservations = self.advance.values().filter(|_| self.outlook != Outlook::Idle).map(|it| &it.reservation);
        let in_the_way = reservations.filter(|reservation| {
            let (spec, place) = (&reservation.spec, &instance.name);
            let bars =
                |fence: &Fence| fence.hosts.contains(&place.host) && !fence.lets_in(&wish.claim.owner, &place.queue);
            spec.fence.as_ref().is_some_and(bars) && spec.start < start + length && start < spec.end
        });
        let first = in_the_way.min_by_key(|reservation| reservation.spec.start)?;
        Some(HostReason::Reserved { holder: Holder::Reservation(first.id), from: first.spec.start })
    }
}

impl Scheduler {
    /// Room for a claim from `start` until `end`, or why there is none. Promises to waiting jobs give way to it.
    pub fn find_reservation(
        &mut self,
        claim: &Claim,
        start: Timestamp,
        end: Timestamp,
    ) -> Result<Allocation, Box<Fit>> {
        self.compile();
        self.new_promises();
        self.unsettled = true;
        let start = start.max(self.now);
        let wish = Wish { run_time: end - start, must_last: true, ..self.reservation_wish(claim) };
        let mut fit = self.fit_of(&wish, Outlook::At(start));
        fit.allocation.take().ok_or_else(|| Box::new(fit))
    }

    pub fn add_reservation(&mut self, reservation: Arc<Reservation>) {
        self.advance.insert(reservation.id, Advance { reservation, stand_ins: Vec::new() });
        self.stale = true;
    }

    pub fn remove_reservation(&mut self, id: ReservationId) {
        self.advance.remove(&id);
        self.stale = true;
    }

    /// Quotas do not apply to reservations.
    fn reservation_wish(&self, claim: &Claim) -> Wish {
        Wish::compile(claim, &self.site).without_quotas()
    }

    pub(crate) fn book_advance_reservations(&mut self) {
        for reservation in self.advance.values().map(|advance| advance.reservation.clone()).collect::<Vec<_>>() {
            let Reservation { id, owner, spec, allocation, .. } = &*reservation;
            if spec.fence.is_some() {
                continue;
            }
            let wish = self.reservation_wish(&Claim::new(owner.clone(), spec.resources.clone()));
            let mut stand_ins = Vec::new();
            for (counter, amount) in self.matcher(Outlook::Now).debits(&wish, allocation) {
                let real = &mut self.counters.all[counter];
                real.book(Booking { holder: Holder::Reservation(*id), from: spec.start, until: spec.end, amount });
                let complex = real.complex;
                stand_ins.push((counter, self.counters.add(complex, amount, Origin::Reservation(*id))));
            }
            self.advance.insert(*id, Advance { reservation: reservation.clone(), stand_ins });
        }
    }

    pub(crate) fn wake_for_advance_reservations(&mut self) {
        let edges =
            self.advance.values().flat_map(|advance| [advance.reservation.spec.start, advance.reservation.spec.end]);
        edges.filter(|&edge| edge > self.now).for_each(|edge| self.availability.wake_at(edge));
    }
}
