//! The whole cluster at one moment, sorted as Maui sorts it: jobs that are active, idle or blocked, and nodes.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use anyhow::Result;
use model::api::{DetailQuery, Status, StatusQuery};
use model::reason::{Fit, HostReason, InsufficientResource, JobReason, Origin, Waiting};
use model::{JobId, Timestamp};

use crate::jobs::{Entry, State};
use crate::nodes::{self, Node};
use crate::server::{Server, Site};

/// The jobs and hosts, with why the waiting jobs wait.
pub struct Snapshot {
    pub site: Site,
    pub status: Status,
    /// Why each job waits. Jobs of one owner that ask for the same have the reasons of the first of them.
    reasons: HashMap<JobId, (JobId, Rc<Waiting>)>,
}

/// The jobs in Maui's three groups.
#[derive(Default)]
pub struct Jobs<'a> {
    /// The one that ends first is first.
    pub active: Vec<Entry<'a>>,
    /// By priority.
    pub idle: Vec<Entry<'a>>,
    pub blocked: Vec<Entry<'a>>,
}

/// Whether a limit on its owner or queue stops it, rather than the want of room.
pub fn is_over_policy(fit: &Fit) -> bool {
    let by_quota = matches!(
        fit.funnel.last().map(|stage| &stage.host_reason),
        Some(HostReason::Consumable(InsufficientResource { set_by: Origin::Quota { .. }, .. }))
    );
    fit.allocation.is_none() && (by_quota || matches!(fit.job_reason, Some(JobReason::UserJobLimit { .. })))
}

impl Snapshot {
    pub fn survey(server: &mut Server, ranking: bool) -> Result<Self> {
        let (site, status) = server.survey(StatusQuery { ranking, ..nodes::query() })?;
        let mut alike: BTreeMap<_, Vec<JobId>> = BTreeMap::new();
        for job in status.jobs.iter().map(|view| &view.job).filter(|job| !job.waiting.is_empty()) {
            // What holds a job back is its own.
            let is_plain =
                job.ready() == job.waiting && job.spec.start_after.is_none() && job.spec.max_running.is_none();
            alike.entry((&job.owner, &job.spec.resources, (!is_plain).then_some(job.id))).or_default().push(job.id);
        }
        let alike: HashMap<JobId, Vec<JobId>> = alike.into_values().map(|jobs| (jobs[0], jobs)).collect();
        let mut firsts: Vec<_> = status.jobs.iter().filter(|view| alike.contains_key(&view.job.id)).collect();
        firsts.sort_by(|a, b| b.priority.total_cmp(&a.priority));
        let query = DetailQuery { reasons: true, ..DetailQuery::default() };
        let mut reasons = HashMap::new();
        for detail in server.details(firsts.iter().map(|view| view.job.id), query)? {
            let Some(waiting) = detail.waiting.map(Rc::<Waiting>::from) else { continue };
            let first = detail.view.job.id;
            reasons.extend(alike.get(&first).into_iter().flatten().map(|&job| (job, (first, waiting.clone()))));
        }
        Ok(Self { site, status, reasons })
    }

    pub fn why(&self, entry: &Entry) -> Option<&Waiting> {
        self.reasons.get(&entry.id.job).map(|(_, waiting)| &**waiting)
    }

    /// When the room that is kept for it begins.
    pub fn reserved_from(&self, entry: &Entry) -> Option<Timestamp> {
        let (first, waiting) = self.reasons.get(&entry.id.job)?;
        let is_next = *first == entry.id.job && entry.job().ready().first() == Some(entry.task());
        if waiting.reserved && is_next { waiting.forecast } else { None }
    }

    pub fn jobs(&self) -> Jobs<'_> {
        let mut jobs = Jobs::default();
        for entry in self.status.jobs.iter().flat_map(|view| self.site.members(view, &[], None)) {
            let may_start = self.why(&entry).is_none_or(|why| why.fit.possible && !is_over_policy(&why.fit));
            match entry.state {
                State::Complete => {}
                State::Running | State::Suspended | State::Exiting => jobs.active.push(entry),
                State::Queued if may_start => jobs.idle.push(entry),
                _ => jobs.blocked.push(entry),
            }
        }
        jobs.active.sort_by_key(|entry| entry.remaining(self.site.now));
        jobs.idle.sort_by(|a, b| b.view.priority.total_cmp(&a.view.priority));
        jobs
    }

    pub fn nodes(&self) -> Vec<Node<'_>> {
        self.site.nodes(&self.status)
    }
}
