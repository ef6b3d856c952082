//! Booking and ending advance reservations.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::api::{Caller, QueueFilter, Refusal};
use model::change::Change;
use model::exec::LimitKind;
use model::job::{Allocation, Owner, Part, check_selectable_name};
use model::reservation::{Fence, Reservation, ReservationSpec};
use model::resource::ResourceRequest;
use model::{JobId, Name, ReservationId};
use scheduler::{ClassKey, TaskKey};

use crate::admission::checks::invalid;
use crate::admission::routing;
use crate::cluster::Cluster;
use crate::state::timers::Timer;

impl Cluster {
    pub(crate) fn reserve(
        &mut self,
        caller: &Caller,
        mut spec: ReservationSpec,
        verify_only: bool,
    ) -> Result<Arc<Reservation>, Refusal> {
        let rights = self.rights(caller);
        rights.require_submit_host()?;
        if !rights.is_manager_or_in("arusers") {
            let user = &caller.owner.user;
            return Err(Refusal::Denied(format!(
                "denied: \"{user}\" must be a manager or in the userset arusers to reserve"
            )));
        }
        if let Some(name) = &spec.name {
            check_selectable_name(name).map_err(Refusal::Invalid)?;
        }
        if spec.end <= spec.start.max(self.now) {
            return invalid("a reservation must end after it starts, and in the future");
        }
        let resources = Arc::make_mut(&mut spec.resources);
        resources.reservation = None;
        self.admit_resources(resources)?;
        let request = self.config.resolve(resources);
        // The scheduler applies the rules of every queue but the one that a request names.
        if let Some(rules) = request.queue().and_then(|queue| routing::Rules::of(&self.config, queue))
            && !rights.is_manager()
        {
            rules.admits(&caller.owner, &request, false).map_err(|error| routing::refusal(&rules, error))?;
        }

        let owner = self.jobs.intern_owner(&caller.owner);
        let allocation = match &spec.fence {
            Some(fence) => self.fenced_slots(caller, fence)?,
            None => {
                let key = ClassKey::new(owner.clone(), Arc::new(request));
                self.scheduler.find_reservation(&key, spec.start, spec.end).map_err(Refusal::NoSuitableQueue)?
            }
        };
        let id = ReservationId(if verify_only { 0 } else { self.sequences.last_reservation.0 + 1 });
        let reservation = Arc::new(Reservation { id, owner, submitted: self.now, spec, allocation });
        if !verify_only {
            self.sequences.last_reservation = id;
            self.batch.store(Change::Reservation(id, Some(reservation.clone())));
            self.timers.set(Timer::ReservationEnds(id), reservation.spec.end);
            self.scheduler.add_reservation(reservation.clone());
            self.reservations.insert(id, reservation.clone());
        }
        Ok(reservation)
    }

    /// The largest queue of each host behind a fence, which is what listings show of it.
    fn fenced_slots(&self, caller: &Caller, fence: &Fence) -> Result<Allocation, Refusal> {
        self.rights(caller).require_operator("keep jobs off hosts")?;
        if fence.hosts.is_empty() {
            return invalid("a reservation needs a host");
        }
        let queues = self.scheduler.select_queues(&QueueFilter::default(), |_| Name::default());
        let mut views = self.scheduler.queue_views(&queues, None);
        views.sort_by_key(|view| view.slots);
        let largest: BTreeMap<_, _> = views.iter().map(|view| (&view.instance.host, view)).collect();
        let mut parts = Vec::new();
        for host in &fence.hosts {
            let Some(view) = largest.get(host) else {
                return Err(Refusal::unknown("host", host, largest.keys().map(|name| name.as_str())));
            };
            parts.push(Part { instance: view.instance.clone(), slots: view.slots });
        }
        Ok(Allocation { parts, ..Allocation::default() })
    }

    fn require_reservation(&self, id: ReservationId) -> Result<&Reservation, Refusal> {
        match self.reservations.get(&id) {
            Some(reservation) => Ok(reservation),
            None => Err(Refusal::unknown("advance reservation", &id.to_string(), [])),
        }
    }

    pub(crate) fn check_reservation_access(&self, owner: &Owner, id: ReservationId) -> Result<(), Refusal> {
        let reservation = self.require_reservation(id)?;
        let ReservationSpec { users, barred_users, fence, .. } = &reservation.spec;
        let is_them = |entry: &Name| match entry.strip_prefix('@') {
            Some(set) => self.config.userset_has(set, &owner.user, &owner.group),
            None => *entry == owner.user,
        };
        let is_admitted = if let Some(fence) = fence {
            // Which queue it will be in is the scheduler's to judge.
            !fence.queues.is_empty() || fence.lets_in(owner, &Name::default())
        } else if users.is_empty() && barred_users.is_empty() {
            reservation.owner.is_same_account(owner)
        } else {
            (users.is_empty() || users.iter().any(is_them)) && !barred_users.iter().any(is_them)
        };
        if !is_admitted {
            return Err(Refusal::Denied(format!("denied: advance reservation {id} does not admit {}", owner.user)));
        }
        Ok(())
    }

    /// A job ends with its reservation, so it cannot have a longer time limit.
    pub(crate) fn check_reservation_length(&self, request: &ResourceRequest, id: ReservationId) -> Result<(), Refusal> {
        let spec = &self.require_reservation(id)?.spec;
        let length = spec.end - spec.start;
        for hard in [true, false] {
            if let Some(limit) = request.run_time_limit(hard)
                && !limit.is_infinite()
                && limit.to_span() > length
            {
                let name = LimitKind::RunTime.complex(hard).unwrap_or_default();
                return invalid(format!("{name} is longer than advance reservation {id}, which lasts {length}"));
            }
        }
        Ok(())
    }

    pub(crate) fn delete_reservation(&mut self, caller: &Caller, id: ReservationId) -> Result<(), Refusal> {
        let rights = self.rights(caller);
        let owner = &self.require_reservation(id)?.owner;
        if !owner.is_same_account(&caller.owner) {
            let owner = owner.name_for(&caller.owner);
            rights.require_operator(&format!("delete advance reservation {id}, which belongs to {owner}"))?;
        }
        rights.require_trusted_host()?;
        self.end_reservation(id, format!("{}, with advance reservation {id}", caller.signature()));
        Ok(())
    }

    /// Its jobs end with it.
    pub(crate) fn end_reservation(&mut self, id: ReservationId, by: String) {
        let running = self.runs.iter().filter(|run| run.resources.reservation == Some(id));
        let running: Vec<TaskKey> = running.map(|run| run.key()).collect();
        for key in running {
            self.delete_run(key, &by.as_str().into(), false);
        }
        let waiting = self.jobs.iter().filter(|job| job.spec.resources.reservation == Some(id));
        let waiting: Vec<JobId> = waiting.map(|job| job.id).collect();
        for job in waiting {
            self.cancel_waiting(job, by.clone());
        }
        self.reservations.remove(&id);
        self.timers.cancel(&Timer::ReservationEnds(id));
        self.scheduler.remove_reservation(id);
        self.batch.store(Change::Reservation(id, None));
    }
}
