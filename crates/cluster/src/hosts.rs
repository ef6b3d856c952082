//! Execution hosts: enrolment, reports, and agreeing again on what runs after either side has been away.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use model::accounting::Failure;
use model::change::{Change, HostRecord};
use model::config::{ALL_HOSTS, Edit, ExecHost, GLOBAL_HOST, Object};
use model::exec::{Exit, Hello, HostSettings, Order, Report, StepCommand};
use model::job::{Run, Stop};
use model::{AttemptId, Name, StepId};

use crate::finish::key_of;
use crate::steps::live_steps;
use crate::{Cluster, Effect};

/// Hosts that call for the first time, with all that they have said since. Each changes the site, which must then be
/// compiled again, so those of one batch are taken on together.
pub(crate) type Newcomers = BTreeMap<Name, (Hello, Vec<Report>)>;

impl Cluster {
    pub(crate) fn report(&mut self, host: &Name, report: Report) {
        if let Some((_, later)) = self.newcomers.get_mut(host) {
            return later.push(report);
        }
        match report {
            Report::Hello(hello) if !self.is_enrolled(host) => match self.check_enrolment(host) {
                Ok(()) => drop(self.newcomers.insert(host.clone(), (*hello, Vec::new()))),
                Err(why) => self.effect(Effect::Order(host.clone(), Order::NotEnrolled(why))),
            },
            Report::Hello(hello) => self.hello(host, *hello),
            _ if !self.is_connected(host) => {}
            Report::Load(load) => self.scheduler.report_load(host, load),
            Report::Started(step) => self.confirm(host, step),
            Report::Usage(samples) => {
                samples.into_iter().for_each(|(step, usage)| _ = self.take_usage(host, step, usage))
            }
            Report::Answer { ticket, answer } => self.answered(host, ticket, answer),
            Report::Exited(exit) => {
                self.order(host, Order::Forget(exit.step));
                self.exited(host, *exit);
            }
        }
    }

    /// Not stored: after a restart the host's hello says the same.
    fn confirm(&mut self, host: &str, step: StepId) {
        let is_news = step.is_main() && self.run_awaiting(host, step).is_some_and(|run| !run.confirmed);
        if let Some(run) = self.runs.get_mut(&key_of(step)).filter(|_| is_news) {
            Arc::make_mut(run).confirmed = true;
        }
    }

    fn hello(&mut self, host: &Name, hello: Hello) {
        let known = self.scheduler.host(host).and_then(|input| input.record.facts.clone());
        let has_forgotten = known.as_ref().is_some_and(|known| known.incarnation != hello.facts.incarnation);
        self.scheduler.report_load(host, hello.load);
        self.scheduler
            .update_host(host, |input| (input.connected, input.record.facts) = (true, Some(hello.facts.clone())));
        if known != Some(hello.facts) {
            self.save_host(host);
        }
        self.stop_awaiting_host(host);
        self.order(host, Order::Configure(self.host_settings(host)));
        if hello.fresh {
            self.apply_initial_states(host);
        }

        let present: BTreeSet<StepId> = hello.steps.into_iter().collect();
        self.reconcile_restored(host, &present);
        for &step in &present {
            if self.run_awaiting(host, step).is_none() {
                self.order(host, Order::Signal { step, signal: StepCommand::Kill });
            }
        }
        for key in self.scheduler.tasks_on(host) {
            let Some(run) = self.runs.get(&key).cloned() else { continue };
            for (_, step) in live_steps(&run).into_iter().filter(|(on, _)| on == host) {
                let never_arrived = step.is_main() && !run.confirmed && !has_forgotten;
                if present.contains(&step) {
                    self.confirm(host, step);
                } else if never_arrived && run.stopping.is_none() {
                    self.order_start(&run);
                } else {
                    let why = if never_arrived {
                        "it was stopped before it reached"
                    } else {
                        "there is no trace of it since the restart of"
                    };
                    self.exited(
                        host,
                        Exit::failed(step, run.started, self.now, Failure::Lost(format!("{why} {host}"))),
                    );
                    continue;
                }
                self.order(host, Order::Signal { step, signal: due_signal(&run, step) });
                if let Some(seconds) = run.altered_run_time.filter(|_| step.is_main()) {
                    self.order(host, Order::Signal { step, signal: StepCommand::RunTime(seconds) });
                }
            }
        }
        present.into_iter().for_each(|step| self.number_next_attempt_after(step.attempt));
    }

    /// A restored store knows nothing of later attempts. A host would take a start under the same number for a repeat.
    fn number_next_attempt_after(&mut self, AttemptId { job: id, task, number }: AttemptId) {
        let would_repeat = self.jobs.get(id).is_some_and(|job| {
            job.waiting.contains(task) && job.retries.get(&task).is_none_or(|retry| retry.attempt <= number)
        });
        if let Some(job) = self.jobs.edit_if(id, would_repeat) {
            job.retries.entry(task).or_default().attempt = number.saturating_add(1);
        }
    }

    fn is_enrolled(&self, host: &Name) -> bool {
        self.config.exec_hosts.contains_key(host)
            && self.scheduler.host(host).is_some_and(|it| it.record.facts.is_some())
    }

    pub(crate) fn is_removed(&self, host: &str) -> bool {
        self.scheduler.host(host).is_some_and(|input| input.record.removed)
    }

    fn is_in_a_queue(&self, host: &Name) -> bool {
        self.config.queues.values().any(|queue| self.config.resolve_hosts(&queue.hostlist).contains(host))
    }

    /// Forgets all of a deleted execution host but its names, and keeps it from enrolling again.
    pub(crate) fn remove_host(&mut self, host: &Name) {
        let names = self.scheduler.host(host).map(|input| input.record.names.clone()).unwrap_or_default();
        self.scheduler.forget_host(host);
        self.scheduler
            .update_host(host, |input| input.record = HostRecord { names, removed: true, ..HostRecord::default() });
        self.save_host(host);
    }

    /// Lets a removed host enrol as a new one would. Returns whether it had been removed.
    pub(crate) fn undo_removal(&mut self, host: &Name) -> bool {
        let was_removed = self.is_removed(host);
        if was_removed {
            self.scheduler.update_host(host, |input| input.record.removed = false);
            self.save_host(host);
        }
        was_removed
    }

    fn check_enrolment(&self, host: &Name) -> Result<(), String> {
        if self.is_removed(host) && !self.config.exec_hosts.contains_key(host) && !self.is_in_a_queue(host) {
            return Err(format!(
                "{host} has been removed; a manager lets it in again with \"gridmill host readmit {host}\""
            ));
        }
        if host == GLOBAL_HOST || !self.config.exec_hosts.contains_key(host) && !self.may_enrol(host) {
            return Err(format!(
                "{host} is neither an execution host nor an admin host; a manager adds it with \"qconf -ah {host}\""
            ));
        }
        Ok(())
    }

    pub(crate) fn welcome_newcomers(&mut self) {
        self.publish_host_names();
        let mut newcomers = std::mem::take(&mut self.newcomers);
        let all: Vec<Name> = newcomers.keys().cloned().collect();
        // One that is refused must not keep the others out.
        if !all.is_empty() && self.enrol(&all).is_err() {
            for host in all {
                if let Err(why) = self.enrol(std::slice::from_ref(&host)) {
                    newcomers.remove(&host);
                    self.effect(Effect::Order(host, Order::NotEnrolled(why)));
                }
            }
        }
        for (host, (hello, _)) in &newcomers {
            self.scheduler.update_host(host, |input| {
                input.record.facts = Some(hello.facts.clone());
                input.record.removed = false;
                // It may have been enrolled after a backup, and run jobs of the store that was lost.
                input.record.restored = self.sequences.lost_jobs.is_some();
            });
            self.save_host(host);
        }
        for (host, (hello, later)) in newcomers {
            self.hello(&host, hello);
            later.into_iter().for_each(|report| self.report(&host, report));
        }
    }

    /// At its first enrolment only, a host joins `@allhosts`. One that the configuration has brought back is left where
    /// that has put it.
    fn enrol(&mut self, hosts: &[Name]) -> Result<(), String> {
        let unknown = hosts.iter().filter(|host| !self.config.exec_hosts.contains_key(*host));
        let add = |host: &Name| Edit::Add(Object::ExecHost(ExecHost { hostname: host.clone(), ..ExecHost::default() }));
        let mut edits: Vec<Edit> = unknown.map(add).collect();
        if let Some(old) = self.config.host_groups.get(ALL_HOSTS) {
            let (members, mut all) = (self.config.resolve_hosts(&old.hostlist), old.clone());
            for host in hosts.iter().filter(|host| !members.contains(host) && !self.is_removed(host)) {
                all.hostlist.insert(all.hostlist.partition_point(|other| other < host), host.clone());
            }
            edits.push(Edit::Replace(Object::HostGroup(all)));
        }
        let who = if let [host] = hosts { host.to_string() } else { format!("{} hosts", hosts.len()) };
        self.edit_config(edits, format!("the enrolment of {who}").into())
            .map(drop)
            .map_err(|refusal| refusal.to_string())
    }

    pub(crate) fn host_settings(&self, host: &str) -> HostSettings {
        let (own, global) = (self.config.host_configs.get(host), &self.config.global);
        let mut load_sensors = global.load_sensor.clone();
        if let Some(sensors) = own.and_then(|own| own.load_sensor.as_ref()) {
            load_sensors.clone_from(sensors);
        }
        HostSettings {
            load_report_time: own
                .and_then(|own| own.load_report_time.as_ref())
                .unwrap_or(&global.load_report_time)
                .value,
            load_sensors,
            sensor_timeout: global.max_unheard.value,
        }
    }

    pub(crate) fn save_host(&mut self, host: &Name) {
        self.change(Change::Host(host.clone(), self.scheduler.host(host).map(|input| input.record.clone())));
    }
}

/// The signal that brings a step into the state in which the master holds it to be.
fn due_signal(run: &Run, step: StepId) -> StepCommand {
    match run.stopping {
        Some(Stop::Migrate) if step.is_main() => StepCommand::Migrate,
        Some(Stop::Delete { .. } | Stop::Requeue) => StepCommand::Kill,
        _ if run.exit.is_some() => StepCommand::Kill,
        _ if run.suspension.any() => StepCommand::Suspend,
        _ => StepCommand::Resume,
    }
}
