//! Binding to cores. A processor becomes a counter of capacity 1 when it is first given out, so promises, advance
//! reservations and forecasts treat it like any other resource, and a cluster that binds nothing has none.

mod choose;

use std::collections::{BTreeMap, BTreeSet};

use model::binding::{Binder, Binding, Bound, HostBinding};
use model::job::ResourceSpec;
use model::reason::{HostReason, InsufficientCores, Origin};
use model::topology::{Processor, Topology};
use model::{Amount, Span, Value};

use crate::Scheduler;
use crate::counter::{Booking, CounterId, Counters, Debit};
use crate::matching::{Draft, Matcher, Miss, Outlook};
use crate::site::{HostId, InstanceId, Site};
use crate::wish::Wish;
use choose::Board;

/// The processors of one host that a task cannot have.
#[derive(Default)]
struct Taken<'a> {
    /// They lie outside the task's advance reservation.
    barred: BTreeSet<Processor>,
    running: BTreeSet<Processor>,
    booked: BTreeMap<Processor, &'a Booking>,
}

impl Taken<'_> {
    fn unbooked(&self) -> BTreeSet<Processor> {
        &self.barred | &self.running
    }

    fn all(&self) -> BTreeSet<Processor> {
        self.barred.iter().chain(&self.running).chain(self.booked.keys()).copied().collect()
    }
}

fn own_binding(resources: &ResourceSpec) -> Option<&Binding> {
    resources.binding.as_deref().filter(|binding| binding.strategy.units_for(1) > 0)
}

impl Site {
    /// The job's own, or else the one that the cluster gives to all.
    pub(crate) fn binding_of(&self, resources: &ResourceSpec) -> Option<Box<Binding>> {
        own_binding(resources)
            .cloned()
            .or_else(|| self.config.scheduler.bind().map(Binding::one_per_slot))
            .map(Box::new)
    }
}

impl Counters {
    fn processors_on(&self, host: HostId) -> impl Iterator<Item = (Processor, CounterId)> {
        self.processors.range((host, 0)..=(host, Processor::MAX)).map(|(&(_, processor), &id)| (processor, id))
    }
}

impl Matcher<'_> {
    fn taken(&self, wish: &Wish, host: HostId, topology: &Topology, length: Span) -> Taken<'_> {
        let advance = wish.claim.resources.reservation.and_then(|id| self.advance.get(&id));
        let reserved = advance.and_then(|it| it.reservation.allocation.bound.as_ref()?.on(&self.site.hosts[host].name));
        let mut taken = Taken::default();
        if let Some(reserved) = reserved {
            let all = topology.cores().flat_map(|core| core.threads);
            taken.barred.extend(all.filter(|processor| reserved.processors.binary_search(processor).is_err()));
        }
        for (processor, id) in self.counters.processors_on(host).filter(|_| self.outlook != Outlook::Idle) {
            let (counter, start) = (&self.counters.all[id], self.start());
            if counter.running_at(self.now, start) > Amount::ZERO {
                taken.running.insert(processor);
            } else if let (None, (_, Some(booking))) = (reserved, counter.free(self.now, start, start + length)) {
                taken.booked.insert(processor, booking);
            }
        }
        taken
    }

    /// The slots that a host has processors for, if fewer than `granted`, and the evidence in terms of `wanted`.
    pub(crate) fn core_shortage(
        &self,
        wish: &Wish,
        host: HostId,
        length: Span,
        granted: u32,
        wanted: u32,
    ) -> Option<(u32, Miss)> {
        // A host that has never reported takes no job now, and may have any topology later.
        let (strategy, topology) = (&wish.binding.as_ref()?.strategy, self.site.hosts[host].topology.as_deref()?);
        let (taken, drafted) = (self.taken(wish, host, topology, length), self.drafted_on(wish, host));
        let fits = |board: &Board, slots: u32| board.choose(drafted.saturating_add(slots)).is_some();
        let board = Board::new(topology, strategy, &taken.all());
        if granted == 0 || fits(&board, granted) {
            return None;
        }
        let (mut enough, mut too_many) = (0, granted);
        while enough + 1 < too_many {
            let middle = enough.midpoint(too_many);
            if fits(&board, middle) { enough = middle } else { too_many = middle }
        }

        let unbooked = Board::new(topology, strategy, &taken.unbooked());
        let usable = unbooked.choose(drafted.saturating_add(wanted)).into_iter().flatten();
        let host_reason = match usable.filter_map(|processor| taken.booked.get(&processor)).next() {
            Some(booking) => HostReason::Reserved { holder: booking.holder, from: booking.from },
            None => {
                let idle = Board::new(topology, strategy, &taken.barred);
                HostReason::Cores(InsufficientCores {
                    unit: strategy.unit(),
                    wanted: strategy.units_for(drafted.saturating_add(wanted)),
                    free: unbooked.free_units(),
                    capacity: idle.free_units(),
                    in_positions: strategy.minds_positions(),
                    fits_when_idle: fits(&idle, wanted),
                    asked: own_binding(&wish.claim.resources).is_some(),
                    set_by: match wish.claim.resources.reservation.filter(|_| !taken.barred.is_empty()) {
                        Some(reservation) => Origin::Reservation(reservation),
                        None => Origin::Detected(self.site.hosts[host].name.clone()),
                    },
                })
            }
        };
        Some((enough, Miss { host_reason, local: taken.booked.is_empty() }))
    }

    /// Names the processors of a finished draft, for which [`Self::take`] has only made sure of room.
    pub(crate) fn bind(&mut self, wish: &Wish, mut draft: Draft) -> Option<Draft> {
        let Some(binding) = &wish.binding else { return Some(draft) };
        let mut slots: BTreeMap<HostId, u32> = BTreeMap::new();
        let host_of = |&(id, _): &(InstanceId, u32)| self.site.instances[id].host;
        draft.takes.iter().for_each(|take| *slots.entry(host_of(take)).or_default() += take.1);
        let mut bound = Bound {
            confined: binding.binder == Binder::Shepherd || self.site.config.scheduler.bind().is_some(),
            in_host_file: binding.binder == Binder::ParallelEnvironment,
            hosts: Vec::new(),
        };
        for (host, slots) in draft.takes.iter().map(host_of).filter_map(|host| slots.remove_entry(&host)) {
            let Some(topology) = self.site.hosts[host].topology.as_deref() else { continue };
            let taken = self.taken(wish, host, topology, draft.length).all();
            let chosen = Board::new(topology, &binding.strategy, &taken).choose(slots)?;
            let cores = topology.cores().filter(|core| core.threads.iter().any(|thread| chosen.contains(thread)));
            bound.hosts.push(HostBinding {
                host: self.site.hosts[host].name.clone(),
                cores: cores.filter(|_| bound.in_host_file).map(|core| core.address).collect(),
                picture: topology.picture(|processor| chosen.contains(&processor)).into(),
                processors: chosen.into_iter().collect(),
            });
        }
        self.debit_processors(&bound, &mut draft.debits);
        Some(Draft { bound: Some(Box::new(bound)), ..draft })
    }

    /// A task in an advance reservation debits the real counters too, so that one that overstays is never joined.
    pub(crate) fn debit_processors(&mut self, bound: &Bound, debits: &mut Vec<Debit>) {
        for HostBinding { host: name, processors, .. } in &bound.hosts {
            let Some(host) = self.site.host_id(name) else { continue };
            for &processor in processors {
                let known = self.counters.processors.get(&(host, processor)).copied();
                let counter = known
                    .unwrap_or_else(|| self.counters.add(self.site.slots, Amount::ONE, Origin::Detected(name.clone())));
                self.counters.processors.insert((host, processor), counter);
                debits.push((counter, Amount::ONE));
            }
        }
    }
}

impl Scheduler {
    /// Marks the bound processors in the load value `m_topology_inuse`, which a host reports with none marked.
    pub(crate) fn show_bound_processors(&mut self, host: HostId) {
        let in_use = self.counters.processors_on(host).filter(|&(_, id)| self.counters.all[id].used > Amount::ZERO);
        let in_use: BTreeSet<Processor> = in_use.map(|(processor, _)| processor).collect();
        let Some(topology) = self.site.hosts[host].topology.as_deref() else { return };
        let complex = self.site.complex_id("m_topology_inuse");
        if let Some((_, value)) = self.availability.hosts[host].load.iter_mut().find(|(id, _)| Some(*id) == complex) {
            *value = Value::Text(topology.picture(|processor| in_use.contains(&processor)).into());
        }
    }
}
