//! What new tasks add to a host's load values, and the alarms and ranks that follow.

use model::config::Relation;
use model::reason::Alarm;
use model::{Amount, Name, Value};

use super::state::SiteState;
use crate::ids::{ComplexId, HostId, InstanceId, value_of};
use crate::request::Constraint;
use crate::site::profile::Threshold;

impl SiteState<'_> {
    /// What the tasks that started lately add to a load value. Each task's part decays, and ends with the task.
    fn adjustment(&self, host: HostId, complex: ComplexId) -> Amount {
        let Some(each) = value_of(&self.site.adjustments, complex) else { return Amount::ZERO };
        let state = self.availability.host(host);
        let decay = self.site.config.scheduler.load_adjustment_decay_time.value;
        let mut slots = 0.0;
        for task in state.tasks.iter().rev() {
            let age = self.now - task.started;
            if age >= decay {
                break;
            }
            slots += f64::from(task.slots) * (1.0 - age.seconds_f64() / decay.seconds_f64()).min(1.0);
        }
        let mut processors = 1.0;
        if self.site.complexes[complex].name.starts_with("np_")
            && let Some(Value::Number(count)) = self.site.complex_id("num_proc").and_then(|id| state.load.get(id))
        {
            processors = count.to_f64().max(1.0);
        }
        Amount::from_f64(each.to_f64() * slots / processors)
    }

    /// A load value, made worse by its adjustment.
    pub fn adjusted(&self, host: HostId, complex: ComplexId, measured: &Value) -> Value {
        let Value::Number(amount) = *measured else { return measured.clone() };
        let adjustment = self.adjustment(host, complex);
        let more_is_worse = matches!(self.site.complexes[complex].relation, Relation::AtLeast | Relation::Greater);
        Value::Number(if more_is_worse { amount + adjustment } else { amount - adjustment })
    }

    /// The value of `load_formula`, in millionths. A host for which it cannot be worked out comes last.
    pub fn load_rank(&self, host: HostId) -> i64 {
        let value = |name: &Name| {
            let id = self.site.complex_id(name)?;
            if let Some(Value::Number(amount)) = self.watched_value(host, id, true) {
                return Some(amount.to_f64());
            }
            if id != self.site.slots {
                return None;
            }
            let instances = self.site.hosts[host].instances.iter();
            Some(instances.map(|&id| self.pools[self.site.instances[id].slots].free_now().to_f64()).sum())
        };
        let formula = &self.site.config.scheduler.load_formula.value;
        formula.evaluate(value).map_or(i64::MAX, |load| (load * 1e6) as i64)
    }

    /// What thresholds and the load formula see: a load value, else what is left of a consumable, else a fixed value.
    fn watched_value(&self, host: HostId, complex: ComplexId, adjusted: bool) -> Option<Value> {
        if let Some(own) = self.availability.host(host).load.get(complex) {
            return Some(if adjusted { self.adjusted(host, complex, own) } else { own.clone() });
        }
        let layer = &self.site.hosts[host].layer;
        if let Some(pool) = layer.pool(complex) {
            return Some(Value::Number(self.pools[pool].free_now()));
        }
        layer
            .fixed(complex)
            .or(self.availability.global_load().get(complex))
            .or(self.site.global.fixed(complex))
            .cloned()
    }

    /// A threshold on a value that nobody gives is an alarm too.
    pub fn alarm(&self, id: InstanceId, threshold: &Threshold, adjusted: bool) -> Option<Alarm> {
        let site = self.site;
        let instance = &site.instances[id];
        let value = |adjusted| {
            if self.is_unmeasured(instance.host, threshold.complex) {
                return None;
            }
            self.watched_value(instance.host, threshold.complex, adjusted).or_else(|| {
                let pool = instance.layer.pool(threshold.complex).or(site.global.pool(threshold.complex))?;
                Some(Value::Number(self.pools[pool].free_now()))
            })
        };
        if let Some(value) = value(adjusted)
            && !Constraint::new(site, threshold.complex, value).is_met_by(site, &threshold.value)
        {
            return None;
        }
        let complex = &site.complexes[threshold.complex];
        Some(Alarm {
            complex: complex.name.clone(),
            kind: complex.kind,
            measured: value(false),
            adjustment: if adjusted { self.adjustment(instance.host, threshold.complex) } else { Amount::ZERO },
            threshold: threshold.text.clone(),
        })
    }

    /// Whether the load sensor that gave this value, for the host or the whole cluster, has failed.
    pub fn is_unmeasured(&self, host: HostId, complex: ComplexId) -> bool {
        self.availability.host(host).load.unmeasured.contains(&complex)
            || self.availability.global_load().unmeasured.contains(&complex)
    }
}
