//! Where a request would go, or else the funnel: each host under the check that stops it.

use std::collections::BTreeMap;

use model::Amount;
use model::reason::{Fit, JobReason, Stage};

use super::rank::{Progress, closeness, progress};
use crate::ids::InstanceId;
use crate::place::matcher::{Matcher, Scenario};
use crate::place::search::{Outcome, ShortPart, search};
use crate::request::CompiledRequest;
use crate::scheduler::Scheduler;

/// How many examples a reason gives.
pub(super) const EXAMPLES: usize = 4;

impl Scheduler {
    pub(crate) fn fit_of(&mut self, request: &CompiledRequest, scenario: Scenario) -> Fit {
        let mut matcher = self.matcher(scenario);
        let site = matcher.site;
        let eligibility = request.eligibility(site);
        let order = matcher.by_preference(request, eligibility.instances());
        let outcome = search(&mut matcher, request, &eligibility, order.iter().copied());
        let considered = site.hosts.iter().filter(|host| !host.instances.is_empty()).count() as u32;
        if let Some(placement) = outcome.placement {
            return Fit { allocation: Some(placement.allocation(site)), considered, possible: true, ..Fit::default() };
        }
        if considered == 0 {
            return Fit { job_reason: Some(JobReason::NoQueues), ..Fit::default() };
        }
        if !request.master_queues.is_empty() && request.choices().len() > 0 && eligibility.script.is_clear() {
            // No master queue would take it at any time, so what the others could give does not matter.
            let funnel = matcher.funnel(request, |id| request.lists_for_script(site, id));
            if !funnel.is_empty() {
                return Fit { considered, funnel, ..Fit::default() };
            }
        }
        // The hosts are judged as the part of the layout that came up short would judge them.
        let judge = outcome.short.map_or(request, |short| request.of_part(short.part));
        let funnel = matcher.funnel(judge, |_| true);
        Fit { considered, funnel, job_reason: job_reason(request, &outcome), ..Fit::default() }
    }
}

impl Matcher<'_> {
    /// Each host stands under the reason of that queue of its which got furthest, among those that `count`.
    fn funnel(&mut self, request: &CompiledRequest, counts: impl Fn(InstanceId) -> bool) -> Vec<Stage> {
        let site = self.site;
        let mut stages: BTreeMap<Progress, (Amount, Stage)> = BTreeMap::new();
        'hosts: for host in &site.hosts {
            let mut reasons = Vec::new();
            for id in host.instances.iter().copied().filter(|&id| counts(id)) {
                // A host with a queue that lacks nothing is not what stops the job.
                let Some(reason) = self.host_reason(request, id) else { continue 'hosts };
                reasons.push(((progress(&reason), closeness(&reason)), id, reason));
            }
            let furthest = reasons.into_iter().max_by(|a, b| a.0.cmp(&b.0));
            let Some(((progress, closeness), id, reason)) = furthest else { continue };

            let new_stage = || (closeness, Stage { host_reason: reason.clone(), closest: Vec::new(), hosts: 0 });
            let (best, stage) = stages.entry(progress).or_insert_with(new_stage);
            stage.hosts += 1;
            if closeness > *best {
                *best = closeness;
                stage.host_reason = reason;
                stage.closest.clear();
            }
            if closeness == *best && stage.closest.len() < EXAMPLES {
                stage.closest.push(site.instances[id].name.clone());
            }
        }
        stages.into_values().map(|(_, stage)| stage).collect()
    }
}

/// What a failed search says of the job as a whole.
fn job_reason(request: &CompiledRequest, outcome: &Outcome) -> Option<JobReason> {
    if let Some(pe) = &request.key.request.pe {
        let Some(first) = request.choices().next() else { return Some(JobReason::NoSuchPe { pe: pe.clone() }) };
        if first.layout.max_slots_within(u32::MAX).is_none() {
            return Some(JobReason::NotAMultiple { pe: pe.clone(), per_host: first.layout.parts[0].slot_step() });
        }
        if outcome.most_slots > 0 && !request.stays_on_one_host() {
            let wanted = request.min_slots();
            return Some(JobReason::TooFewSlots { pe: pe.clone(), wanted, offered: outcome.most_slots });
        }
    }
    if let Some(ShortPart { part, found }) = outcome.short {
        let part = &request.key.request.layouts[0].parts[part];
        let slots = part.slot_step();
        let distinct_hosts = part.ranks_per_host.is_some();
        return Some(JobReason::TooFewPlaces { wanted: part.min_slots() / slots, slots, found, distinct_hosts });
    }
    if !request.master_queues.is_empty() && outcome.most_slots == 0 && outcome.awaited.is_none() {
        return Some(JobReason::NoMasterQueue);
    }
    None
}
