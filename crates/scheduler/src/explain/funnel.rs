//! Where a request would go, or else the funnel: each host under the check that stops it.

use std::collections::BTreeMap;

use model::job::Allocation;
use model::reason::{Fit, JobReason, Stage};
use model::{Amount, Name};

use super::rank::{Progress, closeness, progress};
use crate::ids::{HostId, InstanceId};
use crate::place::eligibility::Eligibility;
use crate::place::matcher::{Matcher, Scenario};
use crate::place::search::{Outcome, ShortPart, search};
use crate::queue::group::Class;
use crate::request::CompiledRequest;
use crate::scheduler::Scheduler;

/// How many examples a reason gives.
pub(super) const EXAMPLES: usize = 4;
/// About a millisecond's worth of queue instances.
const INSTANCES_PER_STEP: usize = 1024;

/// A funnel takes a look at every host, so it may be worked out some hosts at a time.
#[derive(Default)]
pub(super) struct PartialFunnel {
    /// Set by the first step. Its part is kept to the end, so that a cluster which changes cannot prolong it for ever.
    subject: Option<Subject>,
    /// The hosts before this name have been judged.
    next_host: Name,
    stages: BTreeMap<Progress, (Amount, Stage)>,
}

/// What a funnel is about.
#[derive(Clone, Copy, PartialEq)]
struct Subject {
    scenario: Scenario,
    /// The part of the layout that came up short.
    part: Option<usize>,
    only_master_queues: bool,
}

impl Scheduler {
    /// In one go, for any request.
    pub(crate) fn fit_of(&mut self, request: &CompiledRequest, scenario: Scenario) -> Fit {
        let mut matcher = self.matcher(scenario);
        let eligibility = request.eligibility(matcher.site);
        let order = matcher.by_preference(request, eligibility.instances());
        let outcome = search(&mut matcher, request, &eligibility, order.iter().copied());
        let mut funnel = PartialFunnel::default();
        loop {
            if let Some(fit) = matcher.fit_from(request, &eligibility, &outcome, &mut funnel) {
                return fit;
            }
        }
    }

    /// Nothing until `funnel` is complete. Each call takes it a step further.
    pub(super) fn fit_in_steps(&mut self, class: Class, scenario: Scenario, funnel: &mut PartialFunnel) -> Option<Fit> {
        let request = self.request_of(class);
        let outcome = self.search_for(class, scenario);
        let (mut matcher, groups, _) = self.split(scenario);
        matcher.fit_from(&request, groups.eligibility(class.group), &outcome, funnel)
    }

    /// Where a class would go.
    pub(super) fn allocation_for(&mut self, class: Class, scenario: Scenario) -> Option<Allocation> {
        Some(self.search_for(class, scenario).placement?.allocation(&self.site))
    }

    /// What stops a class as a whole now, rather than on any one host.
    pub(super) fn reason_as_a_whole(&mut self, class: Class) -> Option<JobReason> {
        let outcome = self.search_for(class, Scenario::Now);
        if outcome.placement.is_some() { None } else { job_reason(&self.request_of(class), &outcome) }
    }

    fn search_for(&mut self, class: Class, scenario: Scenario) -> Outcome {
        let request = self.request_of(class);
        let (mut matcher, groups, _) = self.split(scenario);
        let instances = groups.worth_trying(class.group, &request, &matcher);
        let order = matcher.by_preference(&request, instances.into_iter());
        search(&mut matcher, &request, groups.eligibility(class.group), order.iter().copied())
    }
}

impl Matcher<'_> {
    /// What a search has found. Nothing while its funnel is not complete.
    fn fit_from(
        &mut self,
        request: &CompiledRequest,
        eligibility: &Eligibility,
        outcome: &Outcome,
        funnel: &mut PartialFunnel,
    ) -> Option<Fit> {
        let site = self.site;
        let considered = site.hosts.iter().filter(|host| !host.instances.is_empty()).count() as u32;
        if let Some(placement) = &outcome.placement {
            let allocation = Some(placement.allocation(site));
            return Some(Fit { allocation, considered, possible: true, ..Fit::default() });
        }
        if considered == 0 {
            return Some(Fit { job_reason: Some(JobReason::NoQueues), ..Fit::default() });
        }
        // If no master queue would take it at any time, what the others could give does not matter.
        let only_master_queues = !request.master_queues.is_empty()
            && request.choices().len() > 0
            && eligibility.script.is_clear()
            && site.instance_ids().any(|id| request.lists_for_script(site, id));
        let part = if only_master_queues { None } else { outcome.short.map(|short| short.part) };
        if funnel.subject.is_some_and(|subject| subject.scenario != self.scenario) {
            *funnel = PartialFunnel::default();
        }
        let Subject { part, only_master_queues, .. } =
            *funnel.subject.get_or_insert(Subject { scenario: self.scenario, part, only_master_queues });

        // The hosts are judged as the part of the layout that came up short would judge them.
        let judge = part.map_or(request, |part| request.of_part(part));
        let mut instances = 0;
        for host in site.host_ids_from(funnel.next_host.clone()) {
            if instances >= INSTANCES_PER_STEP {
                funnel.next_host = site.hosts[host].name.clone();
                return None;
            }
            instances += site.hosts[host].instances.len();
            self.add_to_funnel(judge, host, |id| !only_master_queues || request.lists_for_script(site, id), funnel);
        }
        let stages = std::mem::take(funnel).stages.into_values().map(|(_, stage)| stage).collect();
        let job_reason = if only_master_queues { None } else { job_reason(request, outcome) };
        Some(Fit { considered, funnel: stages, job_reason, ..Fit::default() })
    }

    /// A host stands under the reason of that queue of its which got furthest, among those that `count`.
    fn add_to_funnel(
        &mut self,
        request: &CompiledRequest,
        host: HostId,
        counts: impl Fn(InstanceId) -> bool,
        funnel: &mut PartialFunnel,
    ) {
        let site = self.site;
        let mut furthest = None;
        for id in site.hosts[host].instances.iter().copied().filter(|&id| counts(id)) {
            // A host with a queue that lacks nothing is not what stops the job.
            let Some(reason) = self.host_reason(request, id) else { return };
            let rank = (progress(&reason), closeness(&reason));
            if furthest.as_ref().is_none_or(|(known, _, _)| rank >= *known) {
                furthest = Some((rank, id, reason));
            }
        }
        let Some(((progress, closeness), id, reason)) = furthest else { return };

        let new_stage = || (closeness, Stage { host_reason: reason.clone(), closest: Vec::new(), hosts: 0 });
        let (best, stage) = funnel.stages.entry(progress).or_insert_with(new_stage);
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
