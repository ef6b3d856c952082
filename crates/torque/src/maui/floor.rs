//! The whole cluster at one moment, sorted as Maui sorts it: jobs that are active, idle or blocked, and nodes.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use model::api::{DetailQuery, Selection, Status, StatusQuery};
use model::job::Measure;
use model::reason::{Fit, Obstacle, Origin, Shortfall, Waiting};
use model::{JobId, Span, Timestamp};

use super::notation::bracketed;
use crate::jobs::{Entry, State};
use crate::nodes::{self, Node};
use crate::server::{Server, Site};

pub struct Floor {
    pub site: Site,
    pub status: Status,
    /// Why each job waits. Jobs of one owner that ask for the same have the reasons of the first of them.
    reasons: HashMap<JobId, (JobId, std::rc::Rc<Waiting>)>,
}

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
        fit.funnel.last().map(|stage| &stage.shortfall),
        Some(Shortfall::Consumable { set_by: Origin::Quota { .. }, .. })
    );
    fit.allocation.is_none() && (by_quota || matches!(fit.obstacle, Some(Obstacle::UserJobLimit { .. })))
}

impl Floor {
    pub fn survey(server: &mut Server, ranking: bool) -> Result<Self> {
        let (site, status) = server.survey(StatusQuery { ranking, ..nodes::query() })?;
        let mut alike: BTreeMap<_, Vec<JobId>> = BTreeMap::new();
        for job in status.jobs.iter().map(|view| &view.job).filter(|job| !job.waiting.is_empty()) {
            // What holds a job back is its own.
            let is_plain =
                job.ready() == job.waiting && job.spec.start_after.is_none() && job.spec.max_running.is_none();
            alike.entry((&job.owner, &job.spec.demand, (!is_plain).then_some(job.id))).or_default().push(job.id);
        }
        let alike: HashMap<JobId, Vec<JobId>> = alike.into_values().map(|jobs| (jobs[0], jobs)).collect();
        let mut firsts: Vec<_> = status.jobs.iter().filter(|view| alike.contains_key(&view.job.id)).collect();
        firsts.sort_by(|a, b| b.priority.total_cmp(&a.priority));
        let selection = Selection {
            jobs: firsts.iter().flat_map(|view| Selection::job(view.job.id).jobs).collect(),
            users: Vec::new(),
        };
        let mut reasons = HashMap::new();
        for detail in server.client.details(DetailQuery { selection, reasons: true, ..DetailQuery::default() })?.jobs {
            let (first, Some(waiting)) = (detail.view.job.id, detail.waiting.map(std::rc::Rc::<Waiting>::from)) else {
                continue;
            };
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
        waiting.forecast.filter(|_| waiting.reserved && is_next)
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

impl Entry<'_> {
    pub fn maui_state(&self, why: Option<&Waiting>) -> &'static str {
        match self.state {
            State::Running | State::Exiting => "Running",
            State::Suspended => "Suspended",
            State::Held => "Hold",
            State::Complete => "Completed",
            State::Queued if why.is_some_and(|why| !why.fit.possible) => "Deferred",
            State::Queued | State::Waiting => "Idle",
        }
    }

    /// The time that the scheduler plans with, once it runs.
    pub fn limit(&self) -> Option<Span> {
        self.run.map(|run| run.expected).or(self.walltime())
    }

    pub fn remaining(&self, now: Timestamp) -> Option<Span> {
        self.run.map(|run| run.started + run.expected - now)
    }

    pub fn queued_for(&self, now: Timestamp) -> Span {
        self.started().unwrap_or(now) - self.job().submitted
    }

    /// (time queued + time asked for) / time asked for
    pub fn expansion_factor(&self, now: Timestamp) -> f64 {
        1.0 + self.walltime().map_or(0.0, |limit| self.queued_for(now).seconds_f64() / limit.seconds_f64().max(1.0))
    }

    /// Maui's priorities are whole numbers.
    pub fn priority(&self) -> i64 {
        (self.view.priority * PRIORITY_SCALE).round() as i64
    }

    pub fn features(&self) -> String {
        let parts = if let model::job::Shape::Hosts(parts) = &self.demand().shape { &parts[..] } else { &[] };
        bracketed(self.demand().properties.iter().chain(parts.iter().flat_map(|part| &part.properties)))
    }

    /// The bytes set aside for each of its processors.
    pub fn memory_per_slot(&self) -> u64 {
        let shared = self.demand().measure(Measure::Memory).map(|total| total / u64::from(self.slots().max(1)));
        shared.max(self.demand().measure(Measure::SlotMemory)).unwrap_or(0)
    }
}

pub const PRIORITY_SCALE: f64 = 10_000.0;

impl Node<'_> {
    pub fn maui_state(&self) -> &'static str {
        match () {
            () if self.is_down() => "Down",
            () if self.is_offline() => "Drained",
            () if self.tenants.is_empty() => "Idle",
            () if self.free() == 0 => "Busy",
            () => "Running",
        }
    }

    /// One that is offline counts while jobs still run on it.
    pub fn is_up(&self) -> bool {
        !self.is_down() && (!self.is_offline() || !self.tenants.is_empty())
    }

    /// Each queue with its free and configured processors here.
    pub fn classes(&self) -> impl Iterator<Item = (&str, u32, u32)> {
        self.queues.iter().map(|queue| {
            (
                queue.instance.queue.as_str(),
                queue.slots.saturating_sub(queue.used).min(self.np),
                queue.slots.min(self.np),
            )
        })
    }

    pub fn dedicated_memory(&self) -> u64 {
        let reserved = |tenant: &nodes::Tenant| {
            let each = model::Setting::find(&tenant.run.demand.requests(), "m_mem_free").cloned()?;
            Some(model::ValueType::Memory.parse_amount(&each).ok()?.times(tenant.slots).to_u64())
        };
        self.tenants.iter().filter_map(reserved).fold(0, u64::saturating_add)
    }
}
