//! Advance reservations. Each is booked on the real pools, and its jobs draw on private pools of that size.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::job::Owner;
use model::reservation::Reservation;
use model::{QueueInstance, ReservationId, Timestamp};

use crate::ids::PoolId;

#[derive(Debug)]
pub(crate) struct BookedReservation {
    pub reservation: Arc<Reservation>,
    /// Each real pool, in order, with the private one that takes its place.
    private_pools: Vec<(PoolId, PoolId)>,
}

impl BookedReservation {
    /// Whether its jobs may run in a queue instance, whose slots are this pool.
    pub fn covers(&self, instance: &QueueInstance, slots: PoolId) -> bool {
        let fence = self.reservation.spec.fence.as_ref();
        self.pool_for(slots) != slots || fence.is_some_and(|fence| fence.hosts.contains(&instance.host))
    }

    /// Each real pool that it has booked, with its private one.
    pub fn pools(&self) -> impl Iterator<Item = (PoolId, PoolId)> {
        self.private_pools.iter().copied()
    }

    /// What the reservation did not book, its jobs take from the real pool like any others.
    pub fn pool_for(&self, pool: PoolId) -> PoolId {
        match self.private_pools.binary_search_by_key(&pool, |&(real, _)| real) {
            Ok(position) => self.private_pools[position].1,
            Err(_) => pool,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct AdvanceReservations(BTreeMap<ReservationId, BookedReservation>);

impl FromIterator<Arc<Reservation>> for AdvanceReservations {
    fn from_iter<I: IntoIterator<Item = Arc<Reservation>>>(reservations: I) -> Self {
        let mut all = Self::default();
        for reservation in reservations {
            all.insert(reservation);
        }
        all
    }
}

impl AdvanceReservations {
    pub fn insert(&mut self, reservation: Arc<Reservation>) {
        self.0.insert(reservation.id, BookedReservation { reservation, private_pools: Vec::new() });
    }

    pub fn remove(&mut self, id: ReservationId) -> Option<BookedReservation> {
        self.0.remove(&id)
    }

    pub fn set_private_pools(&mut self, id: ReservationId, private_pools: Vec<(PoolId, PoolId)>) {
        if let Some(booked) = self.0.get_mut(&id) {
            booked.private_pools = private_pools;
        }
    }

    pub fn get(&self, id: ReservationId) -> Option<&BookedReservation> {
        self.0.get(&id)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn reservations(&self) -> impl Iterator<Item = &Arc<Reservation>> {
        self.0.values().map(|booked| &booked.reservation)
    }

    /// Whether any has slots on this host.
    pub fn any_is_on(&self, host: &str) -> bool {
        self.reservations().any(|reservation| reservation.allocation.slots_on(host) > 0)
    }

    /// All but the fences.
    pub fn that_book_resources(&self) -> Vec<Arc<Reservation>> {
        self.reservations().filter(|reservation| reservation.spec.fence.is_none()).cloned().collect()
    }

    pub fn ends(&self) -> impl Iterator<Item = Timestamp> {
        self.reservations().map(|reservation| reservation.spec.end)
    }

    /// Every start and end.
    pub fn edges(&self) -> impl Iterator<Item = Timestamp> {
        self.reservations().map(|reservation| reservation.spec.start).chain(self.ends())
    }

    /// The first fence that a task of this owner would run into on an instance, between two times.
    pub fn first_fence(
        &self,
        owner: &Owner,
        instance: &QueueInstance,
        from: Timestamp,
        until: Timestamp,
    ) -> Option<&Arc<Reservation>> {
        let is_in_the_way = |reservation: &&Arc<Reservation>| {
            let spec = &reservation.spec;
            let Some(fence) = &spec.fence else { return false };
            let keeps_out = fence.hosts.contains(&instance.host) && !fence.lets_in(owner, &instance.queue);
            keeps_out && spec.start < until && from < spec.end
        };
        self.reservations().filter(is_in_the_way).min_by_key(|reservation| reservation.spec.start)
    }
}
