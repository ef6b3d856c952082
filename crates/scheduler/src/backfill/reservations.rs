//! The backfill reservations that stand, and how many more may be made.

use model::config::{Policy, SchedulerConfig};
use model::reason::Holder;
use model::resource::ResourceRequest;
use model::{JobId, Span, Timestamp};

use crate::ids::PoolId;
use crate::place::tentative::TentativePlacement;
use crate::pools::pool::{Booking, merged};
use crate::pools::table::ResourcePools;

/// Ranks drift with time, and with them who is due a reservation. So they are made anew this often.
const REVIEW_INTERVAL: Span = Span::from_seconds(1);

/// Room kept for one task of a waiting job.
#[derive(Debug)]
struct BackfillReservation {
    job: JobId,
    until: Timestamp,
    pools: Vec<PoolId>,
}

/// They are not stored, and are made anew whenever they could matter.
#[derive(Debug, Default)]
pub(crate) struct BackfillReservations {
    all: Vec<BackfillReservation>,
    /// When the last pass ran, if it made any.
    made_at: Option<Timestamp>,
}

impl BackfillReservations {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn ends(&self) -> impl Iterator<Item = Timestamp> {
        self.all.iter().map(|reservation| reservation.until)
    }

    pub fn add(&mut self, pools: &mut ResourcePools, job: JobId, from: Timestamp, placement: TentativePlacement) {
        let until = from + placement.length;
        let debits = merged(placement.debits);
        for &(pool, amount) in &debits {
            pools[pool].book(Booking { holder: Holder::Job(job), from, until, amount });
        }
        self.all.push(BackfillReservation { job, until, pools: debits.into_iter().map(|(pool, _)| pool).collect() });
    }

    pub fn clear(&mut self, pools: &mut ResourcePools) {
        for reservation in self.all.drain(..) {
            for pool in reservation.pools {
                pools[pool].cancel(Holder::Job(reservation.job));
            }
        }
    }

    /// `time` is nothing for a pass that tried no job.
    pub fn note_pass(&mut self, time: Option<Timestamp>) {
        self.made_at = if self.all.is_empty() { None } else { time };
    }

    pub fn are_due_for_review(&self, now: Timestamp) -> bool {
        self.made_at.is_some_and(|time| now - time >= REVIEW_INTERVAL)
    }
}

/// The reservations that one walk through the priority queue may still make.
pub(crate) struct BackfillBudget {
    /// The policy gives one to the first job that is blocked, whether or not it asks.
    for_first: bool,
    /// What is left of `max_reservation`.
    on_request: u32,
}

impl BackfillBudget {
    pub fn new(config: &SchedulerConfig, policy: Policy) -> Self {
        Self { for_first: policy != Policy::Priority, on_request: config.max_reservation }
    }

    /// How many tasks of the next blocked class would get one, if it had this request.
    pub fn available_for(&self, request: &ResourceRequest) -> u32 {
        if request.immediate || request.reservation.is_some() {
            return 0;
        }
        let on_request = if request.reserve { self.on_request } else { 0 };
        on_request.max(self.for_first.into())
    }

    pub fn spend(&mut self, request: &ResourceRequest) {
        self.for_first = false;
        if request.reserve {
            self.on_request = self.on_request.saturating_sub(1);
        }
    }

    pub fn is_spent(&self) -> bool {
        !self.for_first && self.on_request == 0
    }
}
