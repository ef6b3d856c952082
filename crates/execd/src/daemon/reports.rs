//! What the master is told of the host itself: its hello, and its load by the kernel and the sensors.

use std::time::Duration;

use model::exec::{Hello, HostSettings, Load, Report};
use tokio::task::JoinSet;
use wire::link::Upstream;

use super::{Daemon, SPARE_TIME, Timer};
use crate::sensors;

impl Daemon {
    pub(super) fn report_interval(&self) -> Duration {
        self.settings.as_ref().map_or(SPARE_TIME, |settings| {
            settings.load_report_time.duration().clamp(Duration::from_secs(1), Duration::from_secs(43_200))
        })
    }

    pub(super) fn configure(&mut self, settings: HostSettings) {
        self.last_refusal.clear();
        if self.settings.replace(settings.clone()).as_ref() != Some(&settings) {
            self.sensors = JoinSet::new();
            self.readings.retain(|sensor, _| settings.load_sensors.contains(sensor));
            for sensor in settings.load_sensors {
                self.sensors.spawn(sensors::run(
                    sensor,
                    self.host.clone(),
                    self.report_interval(),
                    self.events.clone(),
                ));
            }
        }
        self.set(Timer::Report, Duration::ZERO);
    }

    /// A sensor's value replaces the kernel's of the same name.
    pub(super) fn load(&mut self) -> Load {
        let mut load = Load { host: self.gauge.read(), time: wire::now(), ..Load::default() };
        for reading in self.readings.values() {
            load.host.retain(|own| model::Setting::find(&reading.host, &own.name).is_none());
            load.host.extend(reading.host.iter().cloned());
            load.global.extend(reading.global.iter().cloned());
        }
        load
    }

    pub(super) fn greet(&mut self) {
        self.has_greeted = self.call_in_until.is_none() && self.relay.link().is_some();
        if self.has_greeted {
            let hello = Hello {
                facts: self.facts.clone(),
                load: self.load(),
                steps: self.flock.take_stock(),
                fresh: self.settings.is_none(),
            };
            self.report(Report::Hello(Box::new(hello)));
            self.flock.report_exits();
        }
    }

    /// What a master misses, it is told after the next hello.
    pub(super) fn report(&self, report: Report) {
        if let Some(link) = self.relay.link().filter(|_| self.has_greeted) {
            link.send(Upstream::Report(report));
        }
    }
}
