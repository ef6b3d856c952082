//! A cluster from what its store holds.

use std::sync::Arc;

use model::change::Snapshot;
use model::config::Config;
use model::job::Run;
use model::{JobId, QueueInstance, Timestamp};
use scheduler::{Claim, Scheduler};

use crate::configure::USER_SWEEP;
use crate::jobs::Jobs;
use crate::{Cluster, Setup, Timer};

impl Cluster {
    /// Every host starts out unknown, and its tasks stay as they were until it says what became of them.
    pub fn restore(snapshot: Snapshot, setup: Setup, now: Timestamp) -> Self {
        let config = Arc::new(Config { role_uids: snapshot.role_uids, ..Config::from_iter(snapshot.objects) });
        let runs = snapshot.runs.into_iter().map(|run| ((run.attempt.job, run.attempt.task), run)).collect();
        let dependants = snapshot.jobs.iter().filter(|job| !job.predecessors.is_empty() || !job.blocked.is_empty());
        let dependants: Vec<JobId> = dependants.map(|job| job.id).collect();
        let mut cluster = Self {
            scheduler: Scheduler::new(config.clone(), setup.zone.clone(), now),
            setup,
            started: now,
            listening_since: now,
            now,
            config,
            sequences: snapshot.sequences,
            saved_sequences: snapshot.sequences,
            credentials: snapshot.credentials,
            jobs: Jobs::restore(snapshot.jobs, &runs),
            runs,
            reservations: Default::default(),
            successors: Default::default(),
            watchers: Default::default(),
            listings: Default::default(),
            newcomers: Default::default(),
            has_new_host_names: true,
            queue_faults: Default::default(),
            submit_records: Default::default(),
            tokens: snapshot.tokens.into_iter().map(|token| (token.hash.clone(), token)).collect(),
            inquiries: Default::default(),
            figures: Default::default(),
            timers: Default::default(),
            batch: Default::default(),
        };
        for (name, record) in snapshot.hosts {
            for (queue, switches) in &record.queues {
                if switches.error.is_some() {
                    cluster.resume_queue_error(QueueInstance { queue: queue.clone(), host: name.clone() });
                }
            }
            cluster.scheduler.update_host(&name, |host| host.record = record);
            cluster.await_host(&name);
        }
        cluster.publish_host_names();
        cluster.scheduler.restore_share_usage(snapshot.share_usage);
        snapshot.submit_records.into_iter().for_each(|submit_record| cluster.submit_records.add(submit_record));
        snapshot.reservations.into_iter().for_each(|reservation| cluster.enter_reservation(Arc::new(reservation)));
        cluster.restore_runs();
        dependants.into_iter().for_each(|id| cluster.link(id));
        cluster.timers.set(Timer::ExpireUsers, now + USER_SWEEP);
        cluster.administer_from_own_host();
        cluster
    }

    fn restore_runs(&mut self) {
        let patience = self.now + self.config.global.max_unheard.value;
        let mut held = Vec::with_capacity(self.runs.len());
        self.runs.retain(|&key, run| {
            let Some(owner) = self.jobs.get(key.0).map(|job| job.owner.clone()) else { return false };
            let Run { resources, exit, .. } = Arc::make_mut(run);
            *resources = self.jobs.intern(resources.clone());
            if exit.is_some() {
                self.timers.set(Timer::LostSteps(key), patience);
            }
            held.push(Claim::new(owner, resources.clone()));
            true
        });
        self.scheduler.restore_all(held.into_iter().zip(self.runs.values().map(Arc::as_ref)));
    }
}
