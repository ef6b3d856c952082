//! A cluster from what its store holds.

use std::sync::Arc;

use model::change::Snapshot;
use model::config::Config;
use model::job::Job;
use model::{JobId, Name, QueueInstance, Timestamp};
use scheduler::{ClassKey, Scheduler};

use crate::boundary::Setup;
use crate::cluster::Cluster;
use crate::state::credentials::Credentials;
use crate::state::jobs::Jobs;
use crate::state::requests::Requests;
use crate::state::runs::Runs;
use crate::state::timers::Timer;

impl Cluster {
    /// Every host starts out unknown, and its tasks stay as they were until it says what became of them.
    pub fn restore(snapshot: Snapshot, setup: Setup, now: Timestamp) -> Self {
        let Snapshot {
            sequences,
            objects,
            role_uids,
            hosts,
            credentials,
            mut jobs,
            runs: stored_runs,
            reservations,
            share_usage,
            submit_records,
            tokens,
        } = snapshot;
        let full_names = hosts.iter().filter_map(|(host, record)| Some((host.clone(), record.names.full()?))).collect();
        let config = Arc::new(Config { role_uids, full_names, ..Config::from_iter(objects) });

        let mut requests = Requests::default();
        let mut dependants: Vec<JobId> = Vec::new();
        for job in &mut jobs {
            requests.intern_those_of(&config, Arc::make_mut(job));
            if !job.predecessors.is_empty() || !job.blocked.is_empty() {
                dependants.push(job.id);
            }
        }
        let jobs = Jobs::restore(jobs, &stored_runs);

        let mut runs = Runs::default();
        let mut owners = Vec::with_capacity(stored_runs.len());
        for mut run in stored_runs {
            if jobs.get(run.attempt.job).is_some() {
                let resources = requests.intern(&config, run.resources.clone());
                Arc::make_mut(&mut run).resources = resources;
                runs.restore(run);
            }
        }
        for run in runs.iter() {
            if let Some(job) = jobs.get(run.attempt.job) {
                owners.push((ClassKey::new(job.owner.clone(), requests.get(&config, &run.resources)), run.as_ref()));
            }
        }

        let reservations: Vec<_> = reservations.into_iter().map(Arc::new).collect();
        let zone = setup.zone.clone();
        let mut scheduler =
            Scheduler::new(config.clone(), zone, now, hosts, reservations.iter().cloned(), owners.into_iter());
        scheduler.restore_share_usage(share_usage);

        let mut cluster = Self {
            setup,
            started: now,
            listening_since: now,
            now,
            batch: Default::default(),
            config,
            sequences,
            saved_sequences: sequences,
            jobs,
            runs,
            finished: Default::default(),
            reservations: reservations.into_iter().map(|reservation| (reservation.id, reservation)).collect(),
            credentials: Credentials::new(credentials),
            tokens: tokens.into_iter().collect(),
            submit_records: submit_records.into_iter().collect(),
            scheduler,
            requests,
            successors: Default::default(),
            task_counts: Default::default(),
            timers: Default::default(),
            has_new_host_names: false,
            watchers: Default::default(),
            listings: Default::default(),
            detail_queue: Default::default(),
            inquiries: Default::default(),
            pending_hosts: Default::default(),
            queue_faults: Default::default(),
            unknown_accounts: Default::default(),
            figures: Default::default(),
        };
        cluster.set_timers_again();
        for id in dependants {
            cluster.link(id);
        }
        cluster.administer_from_own_host();
        cluster
    }

    /// Takes in the jobs that ended last under an earlier master, oldest first.
    pub fn remember_finished(&mut self, jobs: Vec<Job>) {
        self.finished.restore(jobs);
    }

    fn set_timers_again(&mut self) {
        for (host, input) in self.scheduler.hosts() {
            for (queue, switches) in &input.record.queues {
                if switches.error.is_some() {
                    let instance = QueueInstance { queue: queue.clone(), host: host.clone() };
                    let error_time = self.queue_faults.resume(instance.clone(), self.now);
                    self.timers.set(Timer::RetryQueue(instance), self.now + error_time);
                }
            }
        }
        let hosts: Vec<Name> = self.scheduler.hosts().keys().cloned().collect();
        for host in &hosts {
            self.await_host(host);
        }
        for reservation in self.reservations.values() {
            self.timers.set(Timer::ReservationEnds(reservation.id), reservation.spec.end);
        }
        for run in self.runs.iter() {
            if run.exit.is_some() {
                self.timers.set(Timer::LostSteps(run.key()), self.now + self.config.global.max_unheard.value);
            }
        }
        self.plan_user_expiry();
    }
}
