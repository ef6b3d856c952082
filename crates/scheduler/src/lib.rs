//! Who runs where and when, and why not.
//!
//! A placement is decided and debited in one step, against the live state. The scheduler is told the time, iterates
//! in a fixed order and debits integers, so the same calls always lead to the same decisions.

mod advance;
mod availability;
mod backfill;
mod binding;
mod by_hand;
mod calendar;
mod class;
mod counter;
mod explain;
mod gates;
mod holding;
mod idle;
mod instances;
mod load;
mod matching;
mod openings;
mod pass;
mod place;
mod priority;
mod progress;
mod queue_pattern;
mod quota;
mod reach;
mod remedy;
mod room;
mod share;
mod short_first;
mod site;
mod size_limits;
mod spread;
mod subordination;
mod view;
mod wish;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use model::config::Config;
use model::job::{Allocation, Owner, ResourceSpec};
use model::{JobId, Name, ReservationId, Span, TaskId, TaskSet, Timestamp};

pub use availability::HostInput;
pub use jiff::tz::TimeZone;
pub use priority::Listing;
pub use queue_pattern::QueuePattern;
pub use subordination::Shifts;
pub use view::QueueSet;

/// What a task with no time limit is planned with. It is finite so that such tasks still end in an order.
pub const UNBOUNDED: Span = Span::from_seconds(10 * 365 * 86_400);

pub type TaskKey = (JobId, TaskId);

/// Who asks for what. Equal claims are one class.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Claim {
    pub owner: Arc<Owner>,
    pub resources: Arc<ResourceSpec>,
    /// Where it could not be started lately, in order.
    pub avoided_hosts: Vec<Name>,
}

impl Claim {
    pub fn new(owner: Arc<Owner>, resources: Arc<ResourceSpec>) -> Self {
        Self { owner, resources, avoided_hosts: Vec::new() }
    }
}

/// The tasks of one job that nothing holds back.
#[derive(Clone, Debug)]
pub struct Offer {
    pub submitted: Timestamp,
    pub tasks: TaskSet,
    /// How many of them may start before the job is offered again.
    pub allowance: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    pub job: JobId,
    pub task: TaskId,
    pub allocation: Allocation,
    pub expected: Span,
}

pub struct Scheduler {
    now: Timestamp,
    zone: TimeZone,
    config: Arc<Config>,
    inputs: BTreeMap<Name, HostInput>,
    /// The site and all that is derived from it must be compiled again before they are used.
    stale: bool,
    /// Something has changed that might let a waiting task start.
    unsettled: bool,
    site: site::Site,
    counters: counter::Counters,
    availability: availability::Availability,
    calendar_openings: calendar::Openings,
    classes: class::Classes,
    parties: priority::Parties,
    run_times: short_first::RunTimes,
    holdings: BTreeMap<TaskKey, holding::Holding>,
    taken: instances::Taken,
    /// The holdings in the order in which they are expected to end.
    ends: BTreeSet<(Timestamp, TaskKey)>,
    advance: BTreeMap<ReservationId, advance::Advance>,
    /// Room kept for waiting jobs. It is worked out anew whenever it could matter.
    promises: Vec<backfill::Promise>,
    /// When the last pass ran, if it made promises.
    promised_at: Option<Timestamp>,
    shifts: Shifts,
}

impl Scheduler {
    /// `zone` is the one in which calendars are read.
    pub fn new(config: Arc<Config>, zone: TimeZone, now: Timestamp) -> Self {
        Self {
            now,
            zone,
            config,
            inputs: BTreeMap::new(),
            stale: true,
            unsettled: true,
            site: site::Site::default(),
            counters: counter::Counters::default(),
            availability: availability::Availability::default(),
            calendar_openings: calendar::Openings::default(),
            classes: class::Classes::default(),
            parties: priority::Parties::default(),
            run_times: short_first::RunTimes::default(),
            holdings: BTreeMap::new(),
            taken: instances::Taken::default(),
            ends: BTreeSet::new(),
            advance: BTreeMap::new(),
            promises: Vec::new(),
            promised_at: None,
            shifts: Shifts::default(),
        }
    }

    pub fn configure(&mut self, config: Arc<Config>) {
        self.config = config;
        self.stale = true;
    }

    /// Like [`Self::configure`], for a change that touches only user objects, which no placement depends on.
    pub fn configure_users(&mut self, config: Arc<Config>) {
        self.config = config;
        self.parties.configure(&self.config);
        self.unsettled = true;
    }

    /// Moves the clock, and with it calendars, load adjustments and advance reservations.
    pub fn set_time(&mut self, now: Timestamp) {
        self.now = now;
        // Ranks drift with time, and with them who is due a promise.
        self.unsettled |= self.promised_at.is_some_and(|time| now - time >= Span::from_seconds(1));
        if !self.stale && self.availability.next_change.is_some_and(|due| due <= now) {
            self.refresh_timed();
        }
    }

    /// When the passing of time alone could next change a decision.
    pub fn next_change(&self) -> Option<Timestamp> {
        self.availability.next_change
    }

    /// Whether a pass has anything to look at.
    pub fn is_unsettled(&self) -> bool {
        self.unsettled || self.stale
    }

    /// How many times a queue instance has been tested for room. Tests guard the cost of scheduling with it.
    pub fn work(&self) -> u64 {
        self.counters.probes
    }

    /// Compiles the configuration if it has changed, and debits what is running again.
    fn compile(&mut self) {
        if !std::mem::take(&mut self.stale) {
            return;
        }
        self.promises.clear();
        self.counters.clear();
        self.calendar_openings = calendar::Openings::default();
        let in_use = self.holdings.values().flat_map(|holding| &holding.allocation.parts).map(|part| &part.instance);
        self.site = site::Site::compile(&self.config, &self.inputs, in_use, &mut self.counters);
        self.parties.configure(&self.config);
        self.classes.compile(&self.site, &self.config, &mut self.parties);
        self.reset_availability();
        self.book_advance_reservations();
        self.debit_holdings_again();
        self.refresh_all();
    }

    fn matcher(&mut self, outlook: matching::Outlook) -> matching::Matcher<'_> {
        self.split(outlook).0
    }

    /// The matcher, and the parts that it does not borrow.
    fn split(&mut self, outlook: matching::Outlook) -> (matching::Matcher<'_>, &mut class::Classes) {
        let matcher = matching::Matcher {
            site: &self.site,
            availability: &self.availability,
            advance: &self.advance,
            counters: &mut self.counters,
            zone: &self.zone,
            now: self.now,
            outlook,
        };
        (matcher, &mut self.classes)
    }
}

/// A position in one of the scheduler's tables.
macro_rules! index {
    ($name:ident) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(pub usize);

        impl<T> std::ops::Index<$name> for Vec<T> {
            type Output = T;

            fn index(&self, id: $name) -> &T {
                &self[id.0]
            }
        }

        impl<T> std::ops::IndexMut<$name> for Vec<T> {
            fn index_mut(&mut self, id: $name) -> &mut T {
                &mut self[id.0]
            }
        }
    };
}
use index;
