//! What changes from moment to moment: queue states, and which instances are open for work.

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;
use model::api::QueueCondition;
use model::change::HostRecord;
use model::config::{CalendarState, QueueSort};
use model::exec::Load;
use model::{Amount, Name, Span, Timestamp, Value};

use crate::counter::CounterId;
use crate::site::{ComplexId, HostId, InstanceId, value_of};
use crate::{Scheduler, TaskKey, calendar};

/// How often a host is looked at again while an adjustment on it decays and may matter.
const DECAY_STEP: Span = Span::from_seconds(1);

/// All that is known of a host besides its configuration.
#[derive(Clone, Debug, Default)]
pub struct HostInput {
    pub record: HostRecord,
    pub connected: bool,
    pub load: Load,
    pub last_heard: Option<Timestamp>,
}

#[derive(Debug, Default)]
pub(crate) struct Availability {
    pub hosts: Vec<HostState>,
    pub instances: Vec<InstanceState>,
    pub global_load: Vec<(ComplexId, Value)>,
    pub calendars: BTreeMap<Name, (CalendarState, Option<Timestamp>)>,
    /// The instances that are in good order and have a free slot, best first.
    pub open: BTreeSet<(Rank, InstanceId)>,
    pub open_set: FixedBitSet,
    /// The open instances, by when they last gained room. A class catches up from where it last looked.
    pub openings: BTreeMap<u64, InstanceId>,
    pub last_opening: u64,
    /// Complexes that some class asks for, so that a change in their load values is news.
    pub requested: FixedBitSet,
    decaying: BTreeSet<HostId>,
    pub next_change: Option<Timestamp>,
}

pub(crate) type Rank = (i64, i64);

#[derive(Debug, Default)]
pub(crate) struct HostState {
    /// Scaled.
    pub load: Vec<(ComplexId, Value)>,
    /// The tasks here, oldest first, with their slots on this host. Every load report reads them all.
    pub tasks: Vec<((Timestamp, TaskKey), u32)>,
}

impl HostState {
    pub fn load(&self, complex: ComplexId) -> Option<&Value> {
        value_of(&self.load, complex)
    }

    pub fn has_reported(&self) -> bool {
        !self.load.is_empty()
    }
}

#[derive(Debug, Default)]
pub(crate) struct InstanceState {
    pub conditions: Vec<QueueCondition>,
    /// Slot-wise subordination would suspend a new task at once.
    pub crowded: Option<QueueCondition>,
    pub rank: Rank,
    /// Slots in use, those within advance reservations included.
    pub used: u32,
    /// Its key in `openings`, while it is open.
    opening: Option<u64>,
}

impl InstanceState {
    pub fn is_suspended(&self) -> bool {
        use QueueCondition::*;
        self.conditions.iter().any(|condition| matches!(condition, Suspended | CalendarSuspended(_) | Subordinated(_)))
    }
}

impl Availability {
    pub fn wake_at(&mut self, time: Timestamp) {
        self.next_change = Some(self.next_change.map_or(time, |next| next.min(time)));
    }

    fn set_open(&mut self, id: InstanceId, rank: Rank, open: bool, gained: bool) -> bool {
        let state = &mut self.instances[id];
        let news = open && (gained || state.opening.is_none());
        let is_in_place = state.opening.is_some() && open && rank == state.rank;
        if state.opening.is_some() && !is_in_place {
            self.open.remove(&(state.rank, id));
        }
        if let Some(opening) = state.opening.take_if(|_| news || !open) {
            self.openings.remove(&opening);
        }
        if news {
            self.last_opening += 1;
            state.opening = Some(self.last_opening);
            self.openings.insert(self.last_opening, id);
        }
        if open && !is_in_place {
            self.open.insert((rank, id));
        }
        state.rank = rank;
        self.open_set.set(id.0, open);
        news
    }
}

impl Scheduler {
    pub fn host(&self, name: &str) -> Option<&HostInput> {
        self.inputs.get(name)
    }

    pub fn hosts(&self) -> &BTreeMap<Name, HostInput> {
        &self.inputs
    }

    /// Changes what is known of a host, other than its load.
    pub fn update_host(&mut self, name: &Name, change: impl FnOnce(&mut HostInput)) {
        let input = self.inputs.entry(name.clone()).or_default();
        let size = |input: &HostInput| {
            input
                .record
                .facts
                .as_ref()
                .map(|it| (it.processors, it.capacities.clone(), it.topology.clone(), it.gpu_error.is_some()))
        };
        let (size_before, was_connected) = (size(input), input.connected);
        change(input);
        self.stale |= size(input) != size_before;
        if was_connected != input.connected && !input.load.global.is_empty() && !self.stale {
            self.read_global_load();
        }
        if let Some(host) = self.site.host_id(name).filter(|_| !self.stale) {
            self.refresh(host, true);
        }
    }

    pub fn forget_host(&mut self, name: &str) {
        self.inputs.remove(name);
        self.stale = true;
    }

    pub(crate) fn reset_availability(&mut self) {
        let load = |name: &Name| self.inputs.get(name).map_or(Vec::new(), |input| self.scaled(name, &input.load.host));
        self.availability = Availability {
            hosts: self
                .site
                .hosts
                .iter()
                .map(|host| HostState { load: load(&host.name), ..HostState::default() })
                .collect(),
            instances: self.site.instances.iter().map(|_| InstanceState::default()).collect(),
            global_load: self.merged_global_load(),
            open_set: FixedBitSet::with_capacity(self.site.instances.len()),
            requested: FixedBitSet::with_capacity(self.site.complexes.len()),
            ..Availability::default()
        };
        self.shifts.is_afresh = true;
        self.read_calendars();
    }

    /// Returns whether any calendar has changed its state.
    fn read_calendars(&mut self) -> bool {
        let mut changed = false;
        for (name, calendar) in &self.config.calendars {
            let known = self.availability.calendars.get(name).copied();
            let current = known.filter(|(_, until)| until.is_none_or(|until| self.now < until));
            let (state, until) = current.unwrap_or_else(|| calendar::period(calendar, &self.zone, self.now));
            changed |= known != Some((state, until));
            self.availability.calendars.insert(name.clone(), (state, until));
            until.into_iter().for_each(|until| self.availability.wake_at(until));
        }
        self.wake_for_advance_reservations();
        changed
    }

    pub(crate) fn refresh_timed(&mut self) {
        self.availability.next_change = None;
        self.unsettled = true;
        let decaying = std::mem::take(&mut self.availability.decaying);
        if self.read_calendars() {
            self.refresh_all();
        }
        decaying.into_iter().for_each(|host| self.refresh(host, false));
    }

    pub(crate) fn refresh_all(&mut self) {
        self.unsettled = true;
        (0..self.site.hosts.len()).for_each(|host| self.refresh(HostId(host), true));
    }

    /// Works out the states of a host's queues again. `gained` says that it may have room which it lacked before.
    pub(crate) fn refresh(&mut self, host: HostId, gained: bool) {
        let load = self.load_rank(host);
        let host_slots = self.site.hosts[host].layer.counter(self.site.slots);
        let has_room = |this: &Self, counter: CounterId| this.counters.all[counter].free_now() >= Amount::ONE;
        for at in 0..self.site.hosts[host].instances.len() {
            let id = self.site.hosts[host].instances[at];
            let (conditions, crowded) = (self.conditions(id), self.crowded(id));
            let instance = &self.site.instances[id];
            let seq_no = instance.profile.settings.seq_no.into();
            let rank = if self.config.scheduler.queue_sort_method == QueueSort::Load {
                (load, seq_no)
            } else {
                (seq_no, load)
            };
            let open = conditions.is_empty()
                && crowded.is_none()
                && has_room(self, instance.slots)
                && host_slots.is_none_or(|slots| has_room(self, slots));

            let decays = |condition: &QueueCondition| matches!(condition, QueueCondition::LoadAlarm(alarm) if alarm.adjustment > Amount::ZERO);
            if conditions.iter().any(decays) {
                self.availability.decaying.insert(host);
                self.availability.wake_at(self.now + DECAY_STEP);
            }
            let state = &mut self.availability.instances[id];
            let was_suspended = state.is_suspended();
            // A queue that closes may have been promised to a job, which must then be promised room elsewhere.
            self.unsettled |= conditions.len() != state.conditions.len();
            (state.conditions, state.crowded) = (conditions, crowded);
            let settings = &instance.profile.settings;
            if was_suspended != state.is_suspended()
                || settings.subordinate_list != Default::default()
                || !settings.suspend_thresholds.is_empty()
            {
                self.shifts.hosts.insert(instance.name.host.clone());
            }
            self.unsettled |= self.availability.set_open(id, rank, open, gained);
        }
    }

    fn conditions(&self, id: InstanceId) -> Vec<QueueCondition> {
        let instance = &self.site.instances[id];
        let (profile, input) = (&instance.profile, self.inputs.get(&instance.name.host));
        let mut conditions = Vec::from_iter(profile.defect.clone());
        if !input.is_some_and(|input| input.connected) {
            conditions.push(QueueCondition::Unknown);
        }
        let is_offline = self.config.host_labels.get(&instance.name.host).is_some_and(|labels| labels.offline);
        let is_stopped = self.config.intake_setting(&instance.name.queue, |intake| (!intake.started).then_some(()));
        conditions.extend(is_offline.then_some(QueueCondition::Offline));
        conditions.extend(is_stopped.map(|()| QueueCondition::Stopped));
        if let Some(switches) = input.and_then(|input| input.record.queues.get(&instance.name.queue)) {
            conditions.extend(switches.error.clone().map(QueueCondition::Error));
            conditions.extend(switches.disabled.then_some(QueueCondition::Disabled));
            conditions.extend(switches.suspended.then_some(QueueCondition::Suspended));
        }
        match profile.settings.calendar.as_ref().and_then(|name| self.availability.calendars.get_key_value(name)) {
            Some((name, (CalendarState::Off, _))) => conditions.push(QueueCondition::CalendarDisabled(name.clone())),
            Some((name, (CalendarState::Suspended, _))) => {
                conditions.push(QueueCondition::CalendarSuspended(name.clone()))
            }
            _ => {}
        }
        conditions.extend(self.superordinate(id).map(QueueCondition::Subordinated));
        let suspend_alarms = profile.suspend_thresholds.iter().filter_map(|threshold| self.alarm(id, threshold, false));
        conditions.extend(suspend_alarms.filter(|alarm| alarm.measured.is_some()).map(QueueCondition::SuspendAlarm));
        conditions.extend(
            profile
                .load_thresholds
                .iter()
                .filter_map(|threshold| self.alarm(id, threshold, true))
                .map(QueueCondition::LoadAlarm),
        );
        conditions
    }
}
