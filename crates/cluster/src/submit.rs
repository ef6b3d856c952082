//! Submitting a job. A submission that is sent again under the same token makes no second job.

use std::collections::VecDeque;

use model::api::{Caller, Refusal, Submission, Submitted};
use model::change::{Change, SubmitRecord};
use model::config::EnforceUser;
use model::job::{Job, JobSpec, Owner};
use model::reason::Fit;
use model::{JobId, TaskSet};
use scheduler::{Claim, Offer, Placement};

use crate::admit::{check_payload, pick_tasks};
use crate::jobs::claim;
use crate::{ClientId, Cluster, invalid};

#[derive(Default)]
pub(crate) struct SubmitRecords {
    /// By uid and token. Only looked up, so its order decides nothing.
    jobs: foldhash::HashMap<(u32, u64), JobId>,
    oldest_first: VecDeque<SubmitRecord>,
}

impl SubmitRecords {
    pub fn add(&mut self, submit_record: SubmitRecord) {
        while let Some(old) = self.oldest_first.front().filter(|old| submit_record.displaces(old.time, self.jobs.len()))
        {
            self.jobs.remove(&(old.uid, old.token));
            self.oldest_first.pop_front();
        }
        self.jobs.insert((submit_record.uid, submit_record.token), submit_record.job);
        self.oldest_first.push_back(submit_record);
    }

    pub fn shift(&mut self, by: model::Span) {
        self.oldest_first.iter_mut().for_each(|submit_record| submit_record.time = submit_record.time + by);
    }
}

impl Cluster {
    pub(crate) fn submit(
        &mut self,
        client: ClientId,
        caller: &Caller,
        submission: Submission,
    ) -> Result<Submitted, Refusal> {
        let Submission {
            mut spec,
            mut payload,
            holds,
            only_tasks,
            successors,
            namesakes,
            retry_of,
            must_fit,
            watch,
            token,
        } = submission;
        let uid = caller.owner.uid;
        if let Some(&job) = token.and_then(|token| self.submit_records.jobs.get(&(uid, token))) {
            return Ok(Submitted { job, never_runs: None, warnings: Vec::new() });
        }
        self.require_submit_host(caller)?;
        self.check_submitter(&caller.owner)?;
        self.check_hold_rights(caller, holds)?;
        check_payload(&payload)?;
        self.add_user_automatically(&caller.owner)?;
        self.note_first_queue(&spec, &mut payload);
        let mut warnings = self.request_warnings(&spec.resources);
        warnings.extend(self.config.resolve_host_paths(&mut payload));
        self.admit(caller, &caller.owner, &mut spec, None)?;
        spec.resources = self.jobs.intern(spec.resources);

        let id = JobId(self.sequences.last_job.0 + 1);
        let all = TaskSet::from(spec.tasks());
        let mut job = Job {
            id,
            owner: self.jobs.intern_owner(&caller.owner),
            submitted: self.now,
            submit_host: caller.host.clone(),
            waiting: match only_tasks {
                Some(only) => only.ranges().try_fold(TaskSet::default(), |sum, range| {
                    pick_tasks(&all, range).map(|picked| sum.union(&picked))
                })?,
                None => all.clone(),
            },
            spec,
            retry_of: retry_of.map(Box::new),
            ..Job::default()
        };
        if job.waiting.is_empty() {
            return invalid("none of the tasks to be run is in the array");
        }
        job.skip(&all.without(&job.waiting));
        if holds.any() {
            job.holds.of_kinds(holds).for_each(|held| *held = job.waiting.clone());
        }
        job.predecessors = self.resolve_dependencies(&job, &namesakes)?.into();
        self.check_room_in_intakes(&mut job)?;
        let successors = self.resolve_successors(caller, &job, &successors)?;
        let never_runs = self.scheduler.never_fits(&claim(&job)).map(Box::new);
        if let Some(fit) = never_runs.clone().filter(|_| must_fit) {
            return Err(Refusal::NoSuitableQueue(fit));
        }
        let placements = if job.spec.resources.immediate { self.place_at_once(&job)? } else { Vec::new() };

        self.sequences.last_job = id;
        self.jobs.add(job);
        self.store_payload(id, payload);
        self.chronicle_submission(id);
        self.precede(id, successors);
        // Before it is linked, since a dependency may end it at once.
        if watch {
            self.watchers.add(client, id);
        }
        self.link(id);
        if let Some(submit_record) = token.map(|token| SubmitRecord { token, uid, job: id, time: self.now }) {
            self.submit_records.add(submit_record);
            self.change(Change::SubmitRecord(submit_record));
        }
        placements.into_iter().for_each(|placement| self.start(placement));
        Ok(Submitted { job: id, never_runs, warnings })
    }

    pub(crate) fn verify(&mut self, caller: &Caller, mut spec: JobSpec, idle: bool) -> Result<Fit, Refusal> {
        self.admit(caller, &caller.owner, &mut spec, None)?;
        self.offer_changed_jobs();
        let claim = Claim::new(self.jobs.intern_owner(&caller.owner), spec.resources);
        Ok(self.scheduler.verify(&claim, idle))
    }

    fn check_submitter(&self, owner: &Owner) -> Result<(), Refusal> {
        let (global, user) = (&self.config.global, &owner.user);
        let denied = |why: String| Err(Refusal::Denied(format!("job rejected: {why}")));
        if owner.uid < global.min_uid {
            return denied(format!("the uid {} of {user} is below min_uid {}", owner.uid, global.min_uid));
        } else if owner.gid < global.min_gid {
            return denied(format!("the gid {} of {user} is below min_gid {}", owner.gid, global.min_gid));
        } else if !self.config.lists_admit(&global.user_lists, &global.xuser_lists, user, &owner.group) {
            return denied(format!("the user_lists and xuser_lists of the global configuration do not admit {user}"));
        } else if global.enforce_user == EnforceUser::Yes && !self.config.users.contains_key(user) {
            return denied(format!("enforce_user is true, and {user} has not been added with qconf -auser"));
        }
        let limits = [
            ("max_u_jobs", global.max_u_jobs, self.jobs.count_of(user)),
            ("max_jobs", global.max_jobs, self.jobs.len()),
        ];
        match limits.into_iter().find(|&(_, limit, count)| limit > 0 && count >= limit as usize) {
            Some((setting, limit, _)) => Err(Refusal::TooManyJobs { setting: setting.into(), limit: limit.into() }),
            None => Ok(()),
        }
    }

    /// Places all of a job's tasks behind those that already wait, or none of them.
    fn place_at_once(&mut self, job: &Job) -> Result<Vec<Placement>, Refusal> {
        if job.ready() != job.waiting
            || job.spec.start_after.is_some_and(|time| time > self.now)
            || !job.predecessors.is_empty()
        {
            return invalid("a job that is held, or waits for a time or another job, cannot start at once (-now y)");
        }
        self.schedule(usize::MAX);
        let allowance = self.task_limit(job).map_or(u32::MAX, |(_, limit)| limit);
        self.scheduler.offer(job.id, &claim(job), Offer { submitted: self.now, tasks: job.waiting.clone(), allowance });
        let (own, others): (Vec<_>, Vec<_>) =
            self.scheduler.pass(usize::MAX).into_iter().partition(|placement| placement.job == job.id);
        others.into_iter().for_each(|placement| self.start(placement));
        self.scheduler.withdraw(job.id);
        if own.len() as u64 == job.waiting.len() {
            return Ok(own);
        }
        let fit = self.scheduler.verify(&claim(job), false);
        own.iter().for_each(|placement| self.scheduler.release((job.id, placement.task), None));
        Err(Refusal::NoSuitableQueue(Box::new(fit)))
    }
}
