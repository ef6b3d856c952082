//! Listings and details. They share the jobs themselves, so the owner's thread copies only pointers.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use model::api::*;
use model::job::{Condition, Job, Owner, Predecessor, ResourceSpec, Run};
use model::pattern::is_literal;
use model::reason::{BackfillWindow, HoldReason, IdleSlots, Waiting};
use model::{JobId, Name, NameValue};
use scheduler::{Listing, QueueSet};

use crate::jobs::claim;
use crate::select::any_matches;
use crate::{ClientId, Cluster, invalid};

/// How many tasks in error, and how many predecessors, the reasons of one job spell out.
const SPELLED_OUT: usize = 100;
const PAGE_JOBS: usize = 2048;

/// Finding a job's place in the line costs a walk along it. Once one request has had many, equal jobs share a fit.
#[derive(Default)]
struct Fits {
    by_claim: std::collections::HashMap<scheduler::Claim, model::reason::Fit>,
    worked_out: usize,
}

#[derive(Default)]
pub(crate) struct Listings {
    /// First pages and later ones wait apart, so that a long listing and those who poll cannot starve each other.
    asked: [VecDeque<(ClientId, Box<StatusQuery>)>; 2],
    /// How far each client that lists in pages has come.
    begun: BTreeMap<ClientId, Listing>,
    is_put_off: bool,
}

impl Listings {
    pub fn ask(&mut self, client: ClientId, query: Box<StatusQuery>) {
        self.asked[usize::from(self.begun.contains_key(&client))].push_back((client, query));
    }

    pub fn any_waits(&self) -> bool {
        self.asked.iter().any(|line| !line.is_empty())
    }

    pub fn forget(&mut self, client: ClientId) {
        self.begun.remove(&client);
        self.asked.iter_mut().for_each(|line| line.retain(|(asker, _)| *asker != client));
    }
}

impl Cluster {
    /// About a page of each line in a batch, so that no number of pollers can hold up submissions and launches.
    pub(crate) fn answer_listings(&mut self) {
        // Nor does a batch that has something to store wait for them, unless the last one made them wait too.
        let has_changes = !self.batch.changes.is_empty();
        self.listings.is_put_off = has_changes && self.listings.any_waits() && !self.listings.is_put_off;
        if self.listings.is_put_off {
            return;
        }
        for line in 0..self.listings.asked.len() {
            let mut rows = 0;
            while rows < PAGE_JOBS / 2
                && let Some((client, query)) = self.listings.asked[line].pop_front()
            {
                let status = self.status(client, *query);
                rows +=
                    status.as_ref().map_or(0, |it| it.jobs.len() + it.queues.len() + it.hosts.len()) + PAGE_JOBS / 32;
                self.respond(client, status.map(Reply::Status));
            }
        }
    }

    fn status(&mut self, client: ClientId, mut query: StatusQuery) -> Result<Status, Refusal> {
        let is_first_page = query.above.is_none_or(|above| above == JobId(0));
        let earlier = self.listings.begun.remove(&client).filter(|_| !is_first_page);
        (query.queues, query.hosts) = (query.queues && is_first_page, query.hosts && is_first_page);
        self.check_filter(&mut query)?;
        let is_filtered = query.filter != QueueFilter::default();
        let group_of = |user: &str| self.jobs.group_of(user).cloned().unwrap_or_default();
        let queues = (query.queues || is_filtered).then(|| self.scheduler.select_queues(&query.filter, group_of));
        let resources = query.resources.as_deref();
        let (jobs, next) = self.page_of_jobs(&query);
        let mut listing = (!jobs.is_empty()).then(|| earlier.unwrap_or_else(|| self.begin_listing().without_gaps()));
        let within = queues.as_ref().filter(|_| is_filtered);
        let jobs = listing.as_mut().map_or(Vec::new(), |listing| self.list_jobs(jobs, listing, query.ranking, within));
        self.listings.begun.extend(listing.filter(|_| next.is_some()).map(|listing| (client, listing)));
        Ok(Status {
            now: self.now,
            jobs,
            next,
            queues: queues
                .filter(|_| query.queues)
                .map_or(Vec::new(), |queues| self.scheduler.queue_views(&queues, resources)),
            hosts: if query.hosts { self.scheduler.host_views(&query.filter, resources) } else { Vec::new() },
        })
    }

    fn check_filter(&mut self, query: &mut StatusQuery) -> Result<(), Refusal> {
        if let Some(host) =
            query.filter.hosts.iter().find(|host| is_literal(host) && !self.scheduler.matches_any_host(host))
        {
            return Err(Refusal::unknown("host", host, self.config.exec_hosts.keys().map(Name::as_str)));
        }
        for NameValue { name, value } in &mut query.filter.requests {
            if value.is_empty() {
                *value = "1".into();
            }
            self.require_complex(name)?
                .kind
                .parse(value)
                .or_else(|error| invalid(format!("resource \"{name}\": {error}")))?;
        }
        Ok(())
    }

    /// By id, with what the next page is above.
    fn page_of_jobs(&self, query: &StatusQuery) -> (Vec<Arc<Job>>, Option<JobId>) {
        let (above, most) = query.above.map_or((JobId(0), usize::MAX), |above| (above, PAGE_JOBS));
        let mut jobs: Vec<Arc<Job>> =
            self.jobs.of_users_above(&query.users, above, most).into_iter().cloned().collect();
        let next = jobs.last().map(|job| job.id).filter(|_| jobs.len() == most);
        if query.finished {
            jobs.extend(self.jobs.finished.iter().filter(|job| any_matches(&query.users, &job.owner.user)).cloned());
            let kept = self.jobs.kept.iter().filter(|job| query.kept && any_matches(&query.users, &job.owner.user));
            jobs.extend(kept.cloned());
            jobs.sort_by_key(|job| job.id);
            jobs.dedup_by_key(|job| job.id);
        }
        jobs.retain(|job| above < job.id && next.is_none_or(|next| job.id <= next));
        (jobs, next)
    }

    fn begin_listing(&mut self) -> Listing {
        self.offer_changed_jobs();
        self.scheduler.listing()
    }

    fn list_jobs(
        &mut self,
        jobs: Vec<Arc<Job>>,
        listing: &mut Listing,
        ranking: bool,
        queues: Option<&QueueSet>,
    ) -> Vec<JobView> {
        self.offer_changed_jobs();
        let (mut views, mut admitted) = (Vec::with_capacity(jobs.len()), BTreeMap::new());
        for job in jobs {
            let mut view = self.view(job, listing, ranking);
            if let Some(queues) = queues {
                view.runs.retain(|run| self.scheduler.runs_within(&run.allocation, queues));
                let class = (view.job.owner.clone(), view.job.spec.resources.clone());
                let is_admitted = || self.scheduler.is_admitted_within(&claim(&view.job), queues);
                if !view.job.waiting.is_empty() && !*admitted.entry(class).or_insert_with(is_admitted) {
                    Arc::make_mut(&mut view.job).waiting = Default::default();
                }
                if view.runs.is_empty() && view.job.waiting.is_empty() && view.job.ended.is_none() {
                    continue;
                }
            }
            views.push(view);
        }
        views
    }

    pub(crate) fn view(&self, job: Arc<Job>, listing: &mut Listing, ranking: bool) -> JobView {
        let has_none_running = job.spec.array.is_none() && !job.waiting.is_empty();
        let shown = |run: &Arc<Run>| match run.ended_steps.is_empty() {
            true => run.clone(),
            false => Arc::new(Run { ended_steps: Default::default(), ..Run::clone(run) }),
        };
        JobView {
            runs: if has_none_running { Vec::new() } else { self.runs_of(job.id).map(shown).collect() },
            priority: self.scheduler.listed_priority(listing, job.id, job.submitted).unwrap_or(0.0),
            ranking: ranking
                .then(|| Box::new(self.scheduler.listed_ranking(listing, job.id, &claim(&job), job.submitted))),
            job,
        }
    }

    pub(crate) fn details(&mut self, query: &DetailQuery, caller: &Caller) -> Details {
        let mut details = Details { now: self.now, ..Details::default() };
        let (mut listing, mut fits) = (self.begin_listing(), Fits::default());
        for selected in self.select(&query.selection, &Name::new_static("*")) {
            let job = match selected.and_then(|(id, _)| self.jobs.require(id).cloned()) {
                Ok(job) => job,
                Err(refusal) => {
                    details.missing.push(refusal);
                    continue;
                }
            };
            let by_task = Predecessor::whole(job.id, Condition::TaskEnded);
            let waits_by_task = |id: &_| self.jobs.get(*id).is_some_and(|other| other.predecessors.contains(&by_task));
            let (task_successors, successors) = self.successors_of(job.id).into_iter().partition(waits_by_task);
            let waiting =
                (query.reasons && !job.waiting.is_empty()).then(|| Box::new(self.why_waiting(&job, &mut fits)));
            let private = self.may_read(caller, &job);
            details.jobs.push(JobDetail {
                silent_hosts: if query.reasons { self.silent_hosts_of(job.id) } else { Vec::new() },
                delays: if query.reasons { self.delays_of(job.id) } else { Vec::new() },
                view: self.view(job, &mut listing, true),
                successors,
                task_successors,
                private,
                payload: None,
                waiting,
            });
        }
        details
    }

    fn why_waiting(&mut self, job: &Job, fits: &mut Fits) -> Waiting {
        let errors = job
            .errors
            .iter()
            .take(SPELLED_OUT)
            .map(|(&task, message)| HoldReason::Error { task, message: message.clone() });
        let mut hold_reasons: Vec<HoldReason> = errors.collect();
        let held = job.waiting_groups().into_iter().filter(|(_, state)| state.holds.any());
        hold_reasons.extend(held.map(|(tasks, state)| HoldReason::Held {
            by_restore: !tasks.intersection(&job.holds.restore).is_empty(),
            tasks,
            kinds: state.holds,
        }));
        let holding_back =
            job.predecessors.iter().filter(|other| other.condition != Condition::TaskEnded || !job.blocked.is_empty());
        hold_reasons.extend(holding_back.take(SPELLED_OUT).map(|&Predecessor { job, condition, .. }| {
            HoldReason::Predecessor {
                job,
                name: self.jobs.get(job).map(|job| job.spec.name.clone()).unwrap_or_default(),
                condition,
                stuck_on: self.stuck_upstream(job),
            }
        }));
        let unnamed = job.spec.unnamed_predecessors;
        hold_reasons.extend((unnamed > 0).then_some(HoldReason::UnnamedPredecessors(unnamed)));
        let start_time = job.spec.start_after.filter(|&time| time > self.now);
        hold_reasons
            .extend(start_time.or_else(|| self.cooling(job).map(|(_, until)| until).min()).map(HoldReason::StartTime));
        let at_limit = self.task_limit(job).filter(|&(_, limit)| self.jobs.running(job.id) >= limit);
        hold_reasons
            .extend(at_limit.map(|(setting, limit)| HoldReason::RunningTasks { setting: setting.into(), limit }));

        let mut waiting = match fits.by_claim.get(&claim(job)).filter(|_| fits.worked_out >= SPELLED_OUT) {
            Some(fit) => Waiting { fit: fit.clone(), ..Waiting::default() },
            None => {
                let waiting = self.scheduler.explain(job.id, &claim(job), job.submitted);
                fits.worked_out += 1;
                fits.by_claim.insert(claim(job), waiting.fit.clone());
                waiting
            }
        };
        if job.ready().is_empty() || start_time.is_some() || at_limit.is_some() {
            (waiting.forecast, waiting.ahead, waiting.first_ahead) = (None, 0, Vec::new());
        }
        Waiting { hold_reasons, ..waiting }
    }

    pub(crate) fn openings(
        &mut self,
        owner: &Owner,
        mut resources: Arc<ResourceSpec>,
    ) -> Result<Vec<BackfillWindow>, Refusal> {
        self.admit_demand(Arc::make_mut(&mut resources))?;
        self.offer_changed_jobs();
        Ok(self.scheduler.openings(&scheduler::Claim::new(Arc::new(owner.clone()), resources)))
    }

    pub(crate) fn idle_slots_of(&mut self, host: &str) -> Result<Vec<IdleSlots>, Refusal> {
        self.offer_changed_jobs();
        self.scheduler
            .idle_slots_of(host)
            .ok_or_else(|| Refusal::unknown("execution host", host, self.config.exec_hosts.keys().map(Name::as_str)))
    }
}
