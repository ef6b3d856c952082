//! Load values: what hosts report, what new tasks add to it, and the alarms and ranks that follow.

use std::collections::BTreeMap;

use model::config::{Factor, GLOBAL_HOST, Relation};
use model::exec::Load;
use model::reason::Alarm;
use model::{Amount, Name, NameValue, Timestamp, Value};

use crate::Scheduler;
use crate::availability::Availability;
use crate::counter::CounterId;
use crate::site::{ComplexId, HostId, InstanceId, Site, Threshold, value_of};
use crate::wish::Request;

impl Availability {
    /// What the tasks that started lately add to a load value. Each task's part decays, and ends with the task.
    pub fn adjustment(&self, site: &Site, host: HostId, complex: ComplexId, now: Timestamp) -> Amount {
        let Some(each) = value_of(&site.adjustments, complex) else { return Amount::ZERO };
        let (state, decay) = (&self.hosts[host], site.config.scheduler.load_adjustment_decay_time.value);
        let recent = state.tasks.iter().rev().take_while(|((started, _), _)| now - *started < decay);
        let weight = |started: Timestamp| (1.0 - (now - started).seconds_f64() / decay.seconds_f64()).min(1.0);
        let slots: f64 = recent.map(|&((started, _), slots)| f64::from(slots) * weight(started)).sum();
        let processors = site.complex_id("num_proc").filter(|_| site.complexes[complex].name.starts_with("np_"));
        let processors =
            processors.and_then(|id| state.load(id)?.number()).map_or(1.0, |count| count.to_f64().max(1.0));
        Amount::from_f64(each.to_f64() * slots / processors)
    }

    /// A load value, made worse by its adjustment.
    pub fn adjusted(&self, site: &Site, host: HostId, complex: ComplexId, measured: &Value, now: Timestamp) -> Value {
        let Value::Number(amount) = *measured else { return measured.clone() };
        let adjustment = self.adjustment(site, host, complex, now);
        let more_is_worse = matches!(site.complexes[complex].relation, Relation::AtLeast | Relation::Greater);
        Value::Number(if more_is_worse { amount + adjustment } else { amount - adjustment })
    }
}

impl Scheduler {
    /// Whether any host reports a value for this resource.
    pub fn is_load_value(&self, name: &str) -> bool {
        let Some(id) = self.site.complex_id(name) else { return false };
        let Availability { hosts, global_load, .. } = &self.availability;
        value_of(global_load, id).is_some() || hosts.iter().any(|host| host.load(id).is_some())
    }

    pub fn report_load(&mut self, name: &Name, load: Load) {
        let input = self.inputs.entry(name.clone()).or_default();
        let global_changed = input.load.global != load.global;
        let is_first = input.load.host.is_empty();
        (input.load, input.last_heard) = (load, Some(self.now));
        if self.stale {
            return;
        }
        if global_changed {
            self.read_global_load();
        }
        if let Some(host) = self.site.host_id(name) {
            let load = self.scaled(name, &self.inputs[name].load.host);
            let old = std::mem::replace(&mut self.availability.hosts[host].load, load);
            if !self.counters.processors.is_empty() {
                self.show_bound_processors(host);
            }
            if is_first {
                self.matcher(crate::matching::Outlook::Now).work_out_formulas(host);
            }
            let state = &self.availability.hosts[host];
            let news = self.availability.requested.ones().map(ComplexId).any(|id| value_of(&old, id) != state.load(id));
            self.refresh(host, news || is_first);
        }
    }

    pub(crate) fn scaled(&self, host: &str, settings: &[NameValue]) -> Vec<(ComplexId, Value)> {
        let mut load = self.site.typed(settings);
        let factors = self.config.exec_hosts.get(host).map_or(&[][..], |host| &host.load_scaling);
        for (id, value) in &mut load {
            if let (Some(factor), Value::Number(amount)) =
                (Factor::find(factors, &self.site.complexes[*id].name), value)
            {
                *amount = Amount::from_f64(amount.to_f64() * factor);
            }
        }
        load
    }

    /// Where several hosts report a value for the whole cluster, the latest report holds.
    pub(crate) fn merged_global_load(&self) -> Vec<(ComplexId, Value)> {
        let mut reporters: Vec<_> =
            self.inputs.values().filter(|input| input.connected && !input.load.global.is_empty()).collect();
        reporters.sort_by_key(|input| input.last_heard);
        let values = reporters.iter().flat_map(|input| self.scaled(GLOBAL_HOST, &input.load.global));
        values.collect::<BTreeMap<_, _>>().into_iter().collect()
    }

    pub(crate) fn read_global_load(&mut self) {
        let load = self.merged_global_load();
        if load != self.availability.global_load {
            self.availability.global_load = load;
            self.refresh_all();
        }
    }

    /// A host whose formula cannot be worked out comes last.
    pub(crate) fn load_rank(&self, host: HostId) -> i64 {
        let value = |name: &Name| {
            let id = self.site.complex_id(name)?;
            let own = &self.site.hosts[host];
            let free = |counter: CounterId| self.counters.all[counter].free_now().to_f64();
            let value = self.watched_value(host, id, true).and_then(|value| value.number()).map(Amount::to_f64);
            value.or_else(|| {
                (id == self.site.slots)
                    .then(|| own.instances.iter().map(|&id| free(self.site.instances[id].slots)).sum())
            })
        };
        self.config.scheduler.load_formula.value.evaluate(value).map_or(i64::MAX, |load| (load * 1e6) as i64)
    }

    /// What thresholds and the load formula see: a load value, else what is left of a consumable, else a fixed value.
    fn watched_value(&self, host: HostId, complex: ComplexId, adjusted: bool) -> Option<Value> {
        let (site, availability) = (&self.site, &self.availability);
        if let Some(own) = availability.hosts[host].load(complex) {
            return Some(if adjusted {
                availability.adjusted(site, host, complex, own, self.now)
            } else {
                own.clone()
            });
        }
        let layer = &site.hosts[host].layer;
        let left = layer.counter(complex).map(|counter| Value::Number(self.counters.all[counter].free_now()));
        left.or_else(|| {
            layer
                .fixed(complex)
                .or(value_of(&availability.global_load, complex))
                .or(site.global.fixed(complex))
                .cloned()
        })
    }

    pub(crate) fn alarm(&self, id: InstanceId, threshold: &Threshold, adjusted: bool) -> Option<Alarm> {
        let (site, instance) = (&self.site, &self.site.instances[id]);
        let counter = instance.layer.counter(threshold.complex).or(site.global.counter(threshold.complex));
        let own = counter.map(|counter| Value::Number(self.counters.all[counter].free_now()));
        let value = |adjusted| self.watched_value(instance.host, threshold.complex, adjusted).or(own.clone());
        if value(adjusted)
            .is_some_and(|value| !Request::new(site, threshold.complex, value).is_met_by(site, &threshold.value))
        {
            return None;
        }
        let complex = &site.complexes[threshold.complex];
        let adjustment = if adjusted {
            self.availability.adjustment(site, instance.host, threshold.complex, self.now)
        } else {
            Amount::ZERO
        };
        Some(Alarm {
            complex: complex.name.clone(),
            kind: complex.kind,
            measured: value(false),
            adjustment,
            threshold: threshold.text.clone(),
        })
    }
}
