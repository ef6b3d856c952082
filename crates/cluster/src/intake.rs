//! Taking a job into the queue that it names: routing, defaults, bounds and access lists.
//!
//! A job that names no single queue passes only the cluster's own intake here. The scheduler then keeps it out of
//! each queue that would not have taken it.

use model::Name;
use model::api::{Caller, Refusal};
use model::config::{Barrier, Intake, WHOLE_CLUSTER};
use model::job::{Demand, Job, JobSpec, Owner};

use crate::{Cluster, invalid};

fn refusal(intake: &Intake, barrier: Barrier) -> Refusal {
    Refusal::Intake { intake: intake.intake_name.clone(), barrier }
}

/// Who brings a job in.
struct Entrant<'a> {
    owner: &'a Owner,
    host: &'a Name,
    /// The routing queues that it has been through. None is tried twice.
    passed: Vec<&'a Name>,
}

impl Cluster {
    pub(crate) fn take_in(
        &self,
        caller: &Caller,
        owner: &Owner,
        spec: &mut JobSpec,
        before: Option<&JobSpec>,
    ) -> Result<(), Refusal> {
        if self.config.intakes.is_empty() {
            return Ok(());
        }
        let cluster = self.config.intakes.get(WHOLE_CLUSTER);
        let defaults = cluster.filter(|_| spec.dialect.customs().default_queue);
        let mut entrant = Entrant { owner, host: &caller.host, passed: Vec::new() };
        let demand = spec.demand_mut();
        for request in &mut demand.hard {
            self.config.use_full_name(&mut request.name);
        }
        if demand.hard_queues.is_empty() {
            demand.hard_queues.extend(defaults.and_then(|cluster| cluster.destinations.first().cloned()));
        }
        match demand.queue().and_then(|queue| self.config.intakes.get(queue)) {
            Some(intake) if before.is_some_and(|before| before.demand.queue() == demand.queue()) => {
                intake.bounds(demand).map_err(|barrier| refusal(intake, barrier))?
            }
            Some(intake) => *demand = self.enter(intake, demand, defaults, &mut entrant)?,
            None => {}
        }
        defaults.into_iter().for_each(|cluster| cluster.fill_in(demand));
        let Some(cluster) = cluster else { return Ok(()) };
        // A queue's own bound stands in for the cluster's.
        let own = demand.queue().and_then(|queue| self.config.intakes.get(queue));
        match cluster.admits(owner, demand, false) {
            Err(Barrier::Above { measure, .. })
                if own.is_some_and(|own| own.most.iter().any(|it| it.name == measure.name())) =>
            {
                Ok(())
            }
            admitted => admitted.map_err(|barrier| refusal(cluster, barrier)),
        }
    }

    /// The demand as the queue in which it ends up leaves it.
    fn enter<'a>(
        &'a self,
        intake: &'a Intake,
        demand: &Demand,
        cluster: Option<&Intake>,
        entrant: &mut Entrant<'a>,
    ) -> Result<Demand, Refusal> {
        let mut demand = demand.clone();
        intake.fill_in(&mut demand);
        cluster.into_iter().filter(|_| !intake.routes).for_each(|cluster| cluster.fill_in(&mut demand));
        intake
            .admits(entrant.owner, &demand, !entrant.passed.is_empty())
            .map_err(|barrier| refusal(intake, barrier))?;
        if !intake.submit_hosts.is_empty() && !intake.submit_hosts.contains(entrant.host) {
            return Err(refusal(intake, Barrier::SubmitHost(entrant.host.clone())));
        }
        self.check_room(intake, entrant.owner, 1)?;
        if !intake.routes {
            return Ok(demand);
        }
        entrant.passed.push(&intake.intake_name);
        let mut last_refusal = refusal(intake, Barrier::NoRoute);
        for destination in &intake.destinations {
            demand.hard_queues = vec![destination.clone()];
            match self.config.intakes.get(destination) {
                _ if entrant.passed.contains(&destination) => {}
                Some(next) => match self.enter(next, &demand, cluster, entrant) {
                    Ok(taken) => return Ok(taken),
                    Err(refused) => last_refusal = refused,
                },
                None if self.config.queues.contains_key(destination) => return Ok(demand),
                None => {}
            }
        }
        Err(last_refusal)
    }

    /// For a new job, once all its tasks are known.
    pub(crate) fn check_room_in_intakes(&self, job: &Job) -> Result<(), Refusal> {
        let intakes = job.spec.demand.queue().into_iter().chain([WHOLE_CLUSTER]);
        let mut intakes = intakes.filter_map(|name| self.config.intakes.get(name));
        intakes.try_for_each(|intake| self.check_room(intake, &job.owner, job.waiting.len()))
    }

    fn check_room(&self, intake: &Intake, owner: &Owner, more: u64) -> Result<(), Refusal> {
        let name = &intake.intake_name;
        for (limit, per_user) in [(intake.max_user_tasks, true), (intake.max_tasks, false)] {
            let Some(limit) = limit else { continue };
            let jobs = self.jobs.of_users(&[if per_user { owner.user.clone() } else { "*".into() }]);
            let inside = jobs.into_iter().filter(|job| name == WHOLE_CLUSTER || job.spec.demand.queue() == Some(name));
            if inside.map(|job| job.waiting.len() + u64::from(self.jobs.running(job.id))).sum::<u64>() + more
                > limit.into()
            {
                return Err(refusal(intake, Barrier::Full { limit, per_user }));
            }
        }
        Ok(())
    }

    pub(crate) fn limit_array(&self, spec: &mut JobSpec) -> Result<(), Refusal> {
        let cluster = self.config.intakes.get(WHOLE_CLUSTER).filter(|_| spec.array.is_some());
        match (cluster.and_then(|cluster| cluster.max_array_running), spec.max_running) {
            (Some(limit), Some(asked)) if asked > limit => {
                return invalid(format!(
                    "at most {limit} tasks of an array may run at once, and the job asks for {asked}"
                ));
            }
            (limit, asked) => spec.max_running = asked.or(limit),
        }
        Ok(())
    }
}
