//! What keeps one queue instance from giving its part to a request.

use model::reason::HostReason;

use crate::ids::InstanceId;
use crate::place::matcher::{Matcher, Room, Scenario};
use crate::request::{Choice, CompiledRequest};

impl Matcher<'_> {
    /// The first of a request's layouts that the queue offers.
    pub(super) fn choice_for<'r>(&self, request: &'r CompiledRequest, id: InstanceId) -> Option<Choice<'r>> {
        let offered = &self.site.instances[id].settings().pe_list;
        request.choices().find(|choice| choice.pe.is_none_or(|pe| offered.contains(self.site.pe_name(pe))))
    }

    /// A lack that would outlast the running jobs is named first.
    pub(super) fn host_reason(&mut self, request: &CompiledRequest, id: InstanceId) -> Option<HostReason> {
        if let Err(reason) = request.check_eligible(self.site, id) {
            return Some(reason);
        }
        let Choice { layout, pe } = self.choice_for(request, id)?;
        let part = request.part_of(layout);
        let needed = part.min_slots_on_a_host();

        let scenario = std::mem::replace(&mut self.scenario, Scenario::Idle);
        let when_idle = self.probe(request, pe, id, needed);
        self.scenario = scenario;
        if let Some(rejection) = when_idle.rejection {
            return Some(rejection.reason);
        }
        if let Some((reason, _)) = self.shared_shortage(request, pe) {
            return Some(reason);
        }
        // Where a host may give any number of slots, the evidence is about the first one that does not fit.
        let wanted = if part.ranks_per_host.is_none() { part.min_slots() } else { needed };
        let Room { slots: granted, mut rejection } = self.probe(request, pe, id, wanted);
        let first_that_fails = (granted + part.slots_per_rank).clamp(needed, wanted);
        if first_that_fails != wanted {
            rejection = self.probe(request, pe, id, first_that_fails).rejection;
        }
        let reason = rejection?.reason;
        // The job's own reason counts the chunks that were found. It does not say that room for more is reserved.
        let gives_a_chunk = layout.single_queue && granted >= needed;
        if gives_a_chunk && !matches!(reason, HostReason::Reserved { .. }) { None } else { Some(reason) }
    }
}
