//! Booking and ending advance reservations.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::api::{Caller, QueueFilter, Refusal};
use model::change::Change;
use model::config::{Config, Slots};
use model::job::{Allocation, Owner, Part, ResourceSpec};
use model::reservation::{Fence, Reservation, ReservationSpec};
use model::{Name, NameValue, ReservationId, ValueType};
use scheduler::Claim;

use crate::{Cluster, Timer, invalid};

impl Cluster {
    pub(crate) fn reserve(
        &mut self,
        caller: &Caller,
        mut spec: ReservationSpec,
        verify_only: bool,
    ) -> Result<Arc<Reservation>, Refusal> {
        let owner = self.jobs.intern_owner(&caller.owner);
        self.require_submit_host(caller)?;
        if !self.config.userset_has("arusers", &owner.user, &owner.group) && !self.is_manager(caller) {
            return Err(Refusal::Denied(format!(
                "denied: \"{}\" must be a manager or in the userset arusers to reserve",
                owner.user
            )));
        }
        spec.name.as_ref().map_or(Ok(()), |name| model::job::check_selectable_name(name)).map_err(Refusal::Invalid)?;
        if spec.end <= spec.start.max(self.now) {
            return invalid("a reservation must end after it starts, and in the future");
        }
        let resources = Arc::make_mut(&mut spec.resources);
        resources.reservation = None;
        self.admit_demand(resources)?;
        let claim = Claim::new(owner.clone(), spec.resources.clone());
        let allocation = match &spec.fence {
            Some(fence) => self.fenced_slots(caller, fence)?,
            None => self.scheduler.find_reservation(&claim, spec.start, spec.end).map_err(Refusal::NoSuitableQueue)?,
        };
        let id = ReservationId(if verify_only { 0 } else { self.sequences.last_reservation.0 + 1 });
        let reservation = Arc::new(Reservation { id, owner, submitted: self.now, spec, allocation });
        if !verify_only {
            self.sequences.last_reservation = id;
            self.change(Change::Reservation(id, Some(reservation.clone())));
            self.enter_reservation(reservation.clone());
        }
        Ok(reservation)
    }

    /// The largest queue of each host behind a fence, which is what listings show of it.
    fn fenced_slots(&mut self, caller: &Caller, fence: &Fence) -> Result<Allocation, Refusal> {
        self.require_operator(caller, "keep jobs off hosts")?;
        let queues = self.scheduler.select_queues(&QueueFilter::default(), |_| Name::default());
        let mut views = self.scheduler.queue_views(&queues, None);
        views.sort_by_key(|view| view.slots);
        let largest: BTreeMap<_, _> = views.iter().map(|view| (&view.instance.host, view)).collect();
        let part = |host: &Name| match largest.get(host) {
            Some(view) => Ok(Part { instance: view.instance.clone(), slots: view.slots }),
            None => Err(Refusal::unknown("host", host, largest.keys().map(|name| name.as_str()))),
        };
        match fence.hosts.iter().map(part).collect::<Result<Vec<_>, _>>()? {
            parts if parts.is_empty() => invalid("a reservation needs a host"),
            parts => Ok(Allocation { parts, ..Allocation::default() }),
        }
    }

    pub(crate) fn enter_reservation(&mut self, reservation: Arc<Reservation>) {
        self.timers.set(Timer::ReservationEnds(reservation.id), reservation.spec.end);
        self.scheduler.add_reservation(reservation.clone());
        self.reservations.insert(reservation.id, reservation);
    }

    fn require_reservation(&self, id: ReservationId) -> Result<&Reservation, Refusal> {
        self.reservations
            .get(&id)
            .map(Arc::as_ref)
            .ok_or_else(|| Refusal::unknown("advance reservation", &id.to_string(), []))
    }

    pub(crate) fn check_reservation_access(&self, owner: &Owner, id: ReservationId) -> Result<(), Refusal> {
        let reservation = self.require_reservation(id)?;
        let is_them = |entry: &Name| match entry.strip_prefix('@') {
            Some(set) => self.config.userset_has(set, &owner.user, &owner.group),
            None => *entry == owner.user,
        };
        let (allowed, barred) = (&reservation.spec.users, &reservation.spec.barred_users);
        let admitted = match (allowed.is_empty(), barred.is_empty()) {
            (true, true) => reservation.owner.is_same_account(owner),
            (everyone, _) => (everyone || allowed.iter().any(is_them)) && !barred.iter().any(is_them),
        };
        // Which queue it will be in is the scheduler's to judge.
        let passes = |fence: &Fence| !fence.queues.is_empty() || fence.lets_in(owner, &Name::default());
        if reservation.spec.fence.as_ref().map_or(admitted, passes) {
            Ok(())
        } else {
            Err(Refusal::Denied(format!("denied: advance reservation {id} does not admit {}", owner.user)))
        }
    }

    /// A job ends with its reservation, so it cannot have a longer time limit.
    pub(crate) fn check_reservation_length(&self, resources: &ResourceSpec, id: ReservationId) -> Result<(), Refusal> {
        let spec = &self.require_reservation(id)?.spec;
        let length = spec.end - spec.start;
        for name in ["h_rt", "s_rt"] {
            let limit =
                NameValue::find(&resources.hard, name).and_then(|text| ValueType::Time.parse(text).ok()?.number());
            if limit.is_some_and(|limit| !limit.is_infinite() && limit.to_span() > length) {
                return invalid(format!("{name} is longer than advance reservation {id}, which lasts {length}"));
            }
        }
        Ok(())
    }

    /// What a changed configuration would take from a reservation that was granted.
    pub(crate) fn reservation_objection(&self, changed: &Config) -> Option<String> {
        let booked = self.reservations.values().filter(|known| known.spec.fence.is_none());
        booked.filter(|known| loss(&self.config, &known.allocation).is_none()).find_map(|known| {
            Some(format!("advance reservation {} needs {}", known.id, loss(changed, &known.allocation)?))
        })
    }

    pub(crate) fn delete_reservation(&mut self, caller: &Caller, id: ReservationId) -> Result<(), Refusal> {
        let owner = &self.require_reservation(id)?.owner;
        if !owner.is_same_account(&caller.owner) {
            let owner = owner.name_for(&caller.owner);
            self.require_operator(caller, &format!("delete advance reservation {id}, which belongs to {owner}"))?;
        }
        self.require_trusted_host(caller)?;
        self.end_reservation(id, format!("{}, with advance reservation {id}", caller.signature()));
        Ok(())
    }

    /// Its jobs end with it.
    pub(crate) fn end_reservation(&mut self, id: ReservationId, by: String) {
        let running = self.runs.iter().filter(|(_, run)| run.resources.reservation == Some(id));
        for key in running.map(|(&key, _)| key).collect::<Vec<_>>() {
            self.delete_run(key, &by.as_str().into(), false);
        }
        for job in
            self.jobs.iter().filter(|job| job.spec.resources.reservation == Some(id)).cloned().collect::<Vec<_>>()
        {
            self.cancel_waiting(job.id, &job.waiting, by.clone());
        }
        self.reservations.remove(&id);
        self.timers.cancel(&Timer::ReservationEnds(id));
        self.scheduler.remove_reservation(id);
        self.change(Change::Reservation(id, None));
    }
}

/// A part of an allocation that the configuration does not offer.
fn loss(config: &Config, allocation: &Allocation) -> Option<String> {
    if let Some(pe) = &allocation.pe
        && config.pes.get(pe).is_none_or(|pe| pe.slots < allocation.slots())
    {
        return Some(format!("{} slots of parallel environment {pe}", allocation.slots()));
    }
    allocation.parts.iter().find_map(|Part { instance, slots }| {
        let queue = config.queues.get(&instance.queue);
        let Some(queue) = queue.filter(|queue| config.resolve_hosts(&queue.hostlist).contains(&instance.host)) else {
            return Some(format!("queue {instance}"));
        };
        let in_group = |group: &str| config.resolve_hosts(&[group.into()]).contains(&instance.host);
        let (settings, _) = queue.on(&instance.host, &in_group);
        if matches!(settings.slots, Slots::Count(count) if count < *slots) {
            return Some(format!("{slots} slots of queue {instance}"));
        }
        let pe = allocation.pe.as_ref().filter(|pe| !settings.pe_list.contains(pe))?;
        Some(format!("parallel environment {pe} in queue {instance}"))
    })
}
