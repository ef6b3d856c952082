//! Why a queue instance takes no new job.

use model::api::QueueCondition;
use model::config::CalendarState;

use super::state::SiteState;
use crate::ids::InstanceId;

/// Whether a condition keeps a queue closed for a time that nobody knows, so that no plan may count on its end.
pub(crate) fn is_indefinite(condition: &QueueCondition) -> bool {
    use QueueCondition::{Ambiguous, Disabled, Error, Offline, Orphaned, Stopped, Suspended, Unknown};
    matches!(condition, Unknown | Disabled | Offline | Stopped | Suspended | Error(_) | Ambiguous(_) | Orphaned)
}

impl SiteState<'_> {
    pub fn conditions(&self, id: InstanceId) -> Vec<QueueCondition> {
        let config = &self.site.config;
        let instance = &self.site.instances[id];
        let input = self.availability.inputs().get(&instance.name.host);
        let mut conditions = Vec::from_iter(instance.profile.defect.clone());
        if !input.is_some_and(|input| input.connected) {
            conditions.push(QueueCondition::Unknown);
        }
        if config.host_labels.get(&instance.name.host).is_some_and(|labels| labels.offline) {
            conditions.push(QueueCondition::Offline);
        }
        if config.is_stopped(&instance.name.queue) {
            conditions.push(QueueCondition::Stopped);
        }
        if let Some(switches) = input.and_then(|input| input.record.queues.get(&instance.name.queue)) {
            if let Some(error) = &switches.error {
                conditions.push(QueueCondition::Error(error.clone()));
            }
            if switches.disabled {
                conditions.push(QueueCondition::Disabled);
            }
            if switches.suspended {
                conditions.push(QueueCondition::Suspended);
            }
        }
        if let Some(calendar) = &instance.settings().calendar {
            match self.availability.calendars().state(calendar) {
                CalendarState::On => {}
                CalendarState::Off => conditions.push(QueueCondition::CalendarDisabled(calendar.clone())),
                CalendarState::Suspended => conditions.push(QueueCondition::CalendarSuspended(calendar.clone())),
            }
        }
        if let Some(queue) = self.superordinate(id) {
            conditions.push(QueueCondition::Subordinated(queue));
        }
        for threshold in &instance.profile.suspend_thresholds {
            if let Some(alarm) = self.alarm(id, threshold, false)
                && alarm.measured.is_some()
            {
                conditions.push(QueueCondition::SuspendAlarm(alarm));
            }
        }
        for threshold in &instance.profile.load_thresholds {
            if let Some(alarm) = self.alarm(id, threshold, true) {
                conditions.push(QueueCondition::LoadAlarm(alarm));
            }
        }
        conditions
    }
}
