//! Disabling, suspending and clearing queue instances.

use std::collections::BTreeSet;

use model::api::{Caller, QueueAction, QueueOutcome, Refusal};
use model::change::QueueSwitches;
use model::config::InitialState;
use model::{Name, QueueInstance};
use scheduler::QueuePattern;

use crate::Cluster;

/// Each is held against every queue instance.
const MAX_PATTERNS: usize = 100;

impl Cluster {
    pub(crate) fn control_queues(
        &mut self,
        caller: &Caller,
        patterns: &[Name],
        action: QueueAction,
    ) -> Vec<QueueOutcome> {
        if patterns.len() > MAX_PATTERNS && !self.is_operator(caller) {
            let why =
                format!("{} queues are over the limit of {MAX_PATTERNS} for a user who is no operator", patterns.len());
            return vec![QueueOutcome::Refused(Refusal::Invalid(why))];
        }
        let (mut outcomes, mut refused) = (Vec::new(), BTreeSet::new());
        for pattern in patterns {
            let instances = self.scheduler.instances_matching(&QueuePattern::new(pattern));
            if instances.is_empty() {
                let known = self.config.queues.keys().map(Name::as_str).filter(|name| name != pattern);
                outcomes.push(QueueOutcome::Refused(Refusal::unknown("queue", pattern, known)));
            }
            for instance in instances {
                outcomes.push(match self.control_queue(caller, &instance, action) {
                    Ok(true) => QueueOutcome::Done(instance),
                    Ok(false) => QueueOutcome::Unchanged(instance),
                    Err(refusal) if refused.insert(instance.clone()) => QueueOutcome::Refused(refusal),
                    Err(_) => continue,
                });
            }
        }
        outcomes
    }

    fn control_queue(
        &mut self,
        caller: &Caller,
        instance: &QueueInstance,
        action: QueueAction,
    ) -> Result<bool, Refusal> {
        let is_owner =
            self.scheduler.queue_settings(instance).is_some_and(|queue| queue.owner_list.contains(&caller.owner.user));
        match action {
            QueueAction::Clean | QueueAction::RequeueJobs { force: true } => {
                self.require_manager(caller, &format!("force jobs out of {instance}"))?
            }
            _ if is_owner && !matches!(action, QueueAction::RequeueJobs { .. }) => {
                if caller.host != instance.host {
                    self.require_trusted_host(caller)?
                }
            }
            _ => self.require_operator(caller, &format!("change the state of {instance}"))?,
        }
        let mut tasks = self.scheduler.tasks_on(&instance.host);
        tasks.retain(|key| {
            self.runs.get(key).is_some_and(|run| run.allocation.parts.iter().any(|part| part.instance == *instance))
        });
        let by = caller.signature();
        Ok(match action {
            QueueAction::Disable | QueueAction::Enable => {
                self.switch_queue(instance, |state| state.disabled = action == QueueAction::Disable)
            }
            QueueAction::Suspend | QueueAction::Resume => {
                self.switch_queue(instance, |state| state.suspended = action == QueueAction::Suspend)
            }
            QueueAction::ClearError => self.switch_queue(instance, |state| state.error = None),
            // Jobs that are not rerunnable are left to run.
            QueueAction::RequeueJobs { force } => {
                tasks.into_iter().filter(|&key| self.requeue(key, force, &by) == Ok(true)).count() > 0
            }
            QueueAction::Clean => {
                tasks.iter().for_each(|&key| self.delete_run(key, &by, true));
                !tasks.is_empty()
            }
        })
    }

    /// Returns whether anything changed.
    pub(crate) fn switch_queue(&mut self, instance: &QueueInstance, change: impl FnOnce(&mut QueueSwitches)) -> bool {
        let known = self.scheduler.host(&instance.host).and_then(|input| input.record.queues.get(&instance.queue));
        let old = known.cloned().unwrap_or_default();
        let mut new = old.clone();
        change(&mut new);
        if new == old {
            return false;
        }
        self.scheduler.update_host(&instance.host, |input| {
            input.record.queues.insert(instance.queue.clone(), new);
            input.record.queues.retain(|_, switches| *switches != QueueSwitches::default());
        });
        self.save_host(&instance.host);
        true
    }

    fn has_initial_states(&self) -> bool {
        let is_set = |queue: &model::config::Queue| {
            queue.initial_state.default != InitialState::Default || !queue.initial_state.overrides.is_empty()
        };
        self.config.queues.values().any(is_set)
    }

    /// The instances whose `initial_state` could matter; none at all in most clusters.
    pub(crate) fn instances_with_initial_states(&mut self) -> Vec<QueueInstance> {
        if self.has_initial_states() { self.scheduler.instances_matching(&QueuePattern::new("*")) } else { Vec::new() }
    }

    /// For a host whose execd has just started.
    pub(crate) fn apply_initial_states(&mut self, host: &Name) {
        for instance in self.instances_with_initial_states().into_iter().filter(|instance| instance.host == *host) {
            self.apply_initial_state(&instance);
        }
    }

    pub(crate) fn apply_initial_state(&mut self, instance: &QueueInstance) {
        if let Some(state) = self
            .scheduler
            .queue_settings(instance)
            .map(|queue| queue.initial_state)
            .filter(|&state| state != InitialState::Default)
        {
            self.switch_queue(instance, |switches| switches.disabled = state == InitialState::Disabled);
        }
    }
}
