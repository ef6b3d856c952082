//! Priority, as sge_priority(5) has it: a weighted sum of POSIX priority, urgency and tickets.
//!
//! Tickets belong to users, projects and departments. A party's next slot gets its tickets divided by the slots that
//! it would then hold, which shares slots out in proportion without ranking every job.

use foldhash::HashMap;
use model::api::Ranking;
use model::config::{Config, Consumable, Policy, UrgencySlots};
use model::{JobId, Name, Timestamp, Value};

use crate::class::{Class, ClassId};
use crate::share::{AccountId, Accounts};
use crate::site::Site;
use crate::wish::{Request, Wish};
use crate::{Claim, Scheduler};

crate::index!(PartyId);

const USER: usize = 0;
const PROJECT: usize = 1;
const DEPARTMENT: usize = 2;

#[derive(Debug)]
struct Party {
    kind: usize,
    name: Name,
    functional_shares: f64,
    override_tickets: f64,
    slots: u32,
    tasks: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Parties {
    all: Vec<Party>,
    ids: HashMap<(usize, Name), PartyId>,
    pub accounts: Accounts,
}

/// What a class's priority is made from.
#[derive(Clone, Debug)]
pub(crate) struct Standing {
    parties: [Option<PartyId>; 3],
    pub account: AccountId,
    resource_urgency: f64,
    slots: u32,
}

/// The extremes and totals against which the terms of a priority are normalised.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scale {
    /// Of the users, projects, departments and jobs that are present.
    functional_shares: [f64; 4],
    urgency: (f64, f64),
    most_tickets: f64,
    all_tickets: f64,
    short_first: bool,
}

/// A job's place in the line. The greater goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    priority: i64,
    /// Set by the short-first policy.
    promptness: i64,
    age: std::cmp::Reverse<JobId>,
}

/// Priorities that differ by less than this are equal.
const PRECISION: f64 = 1e-12;

impl Party {
    fn configure(&mut self, config: &Config) {
        let shares = match self.kind {
            USER => config.users.get(&self.name).map(|user| (user.fshare, user.oticket)),
            PROJECT => config.projects.get(&self.name).map(|project| (project.fshare, project.oticket)),
            _ => config.usersets.get(&self.name).map(|set| (set.fshare, set.oticket)),
        };
        let (functional, overriding) = shares.unwrap_or_default();
        (self.functional_shares, self.override_tickets) = (functional.into(), overriding.into());
    }
}

impl Parties {
    pub fn configure(&mut self, config: &Config) {
        self.all.iter_mut().for_each(|party| party.configure(config));
        self.accounts.invalidate();
    }

    pub fn standing(&mut self, wish: &Wish, site: &Site, config: &Config) -> Standing {
        let (owner, project) = (&wish.claim.owner, &wish.claim.resources.project);
        let names = [Some(owner.user.clone()), project.clone(), Some(config.department(&owner.user, &owner.group))];
        let slots = urgency_slots(wish, site);
        let by_request: f64 = wish.hard.iter().map(|request| request_urgency(request, slots, site)).sum();
        Standing {
            parties: [USER, PROJECT, DEPARTMENT].map(|kind| Some(self.party(kind, names[kind].clone()?, config))),
            account: self.accounts.id(&owner.user, project.as_ref()),
            resource_urgency: by_request + site.complexes[site.slots].urgency * f64::from(slots),
            slots,
        }
    }

    fn party(&mut self, kind: usize, name: Name, config: &Config) -> PartyId {
        *self.ids.entry((kind, name.clone())).or_insert_with(|| {
            let mut party = Party { kind, name, functional_shares: 0.0, override_tickets: 0.0, slots: 0, tasks: 0 };
            party.configure(config);
            self.all.push(party);
            PartyId(self.all.len() - 1)
        })
    }

    pub fn count(&mut self, standing: &Standing, slots: u32, add: bool) {
        let change =
            |tally: &mut u32, by| *tally = if add { tally.saturating_add(by) } else { tally.saturating_sub(by) };
        for &id in standing.parties.iter().flatten() {
            change(&mut self.all[id].slots, slots);
            change(&mut self.all[id].tasks, 1);
        }
        change(&mut self.accounts.all[standing.account].slots, slots);
    }

    pub fn forget_running(&mut self) {
        self.all.iter_mut().for_each(|party| (party.slots, party.tasks) = (0, 0));
        self.accounts.all.iter_mut().for_each(|account| account.slots = 0);
    }

    /// Of the class's owner.
    pub fn running_tasks(&self, standing: &Standing) -> u32 {
        standing.parties[USER].map_or(0, |user| self.all[user].tasks)
    }
}

fn urgency_slots(wish: &Wish, site: &Site) -> u32 {
    let fewest = wish.fewest_slots();
    let Some((pe, _)) = wish.pes.first().map(|&pe| &site.pes[pe]) else { return fewest };
    let most = wish.most_slots_within(u32::MAX, 1).unwrap_or(fewest);
    let most_possible = most.min(pe.slots).max(fewest);
    match pe.urgency_slots {
        _ if most == fewest => fewest,
        UrgencySlots::Min => fewest,
        UrgencySlots::Max => most_possible,
        UrgencySlots::Average => fewest.midpoint(most_possible),
        UrgencySlots::Count(count) => count,
    }
}

fn request_urgency(request: &Request, slots: u32, site: &Site) -> f64 {
    let complex = &site.complexes[request.complex];
    let times = if matches!(complex.consumable, Consumable::PerJob | Consumable::PerHost) { 1 } else { slots };
    match request.value {
        Value::Number(amount) if !amount.is_infinite() => complex.urgency * amount.to_f64() * f64::from(times),
        _ => complex.urgency,
    }
}

fn normalised(value: f64, (least, most): (f64, f64)) -> f64 {
    if most > least { ((value - least) / (most - least)).clamp(0.0, 1.0) } else { 0.5 }
}

impl Scheduler {
    pub(crate) fn scale(&mut self) -> Scale {
        let mut scale = Scale { short_first: self.config.scheduler.policy() == Policy::ShortFirst, ..Scale::default() };
        if self.config.scheduler.weight_tickets_share > 0 {
            let present = self.classes.in_use().map(|class| class.standing.account);
            self.parties.accounts.entitle(&self.config, present, self.now);
        }
        let mut counted = fixedbitset::FixedBitSet::with_capacity(self.parties.all.len());
        for class in self.classes.in_use() {
            for &id in class.standing.parties.iter().flatten().filter(|id| !counted.put(id.0)) {
                scale.functional_shares[self.parties.all[id].kind] += self.parties.all[id].functional_shares;
            }
            scale.functional_shares[3] +=
                f64::from(class.wish.claim.resources.job_share) * (class.jobs.len() + class.running) as f64;
        }
        let mut urgency = (f64::INFINITY, f64::NEG_INFINITY);
        for class in self.classes.in_use() {
            let oldest = class.jobs.first_key_value().map_or(self.now, |(_, offer)| offer.submitted);
            let newest = class.jobs.last_key_value().map_or(self.now, |(_, offer)| offer.submitted);
            let tickets: f64 = self.tickets(&scale, class, u32::from(!class.jobs.is_empty())).iter().sum();
            urgency = (
                urgency.0.min(self.urgency(class, newest).iter().sum()),
                urgency.1.max(self.urgency(class, oldest).iter().sum()),
            );
            scale.most_tickets = scale.most_tickets.max(tickets);
            scale.all_tickets += tickets * class.running.max(1) as f64;
        }
        Scale { urgency, ..scale }
    }

    /// From resources, from waiting, and from a deadline.
    fn urgency(&self, class: &Class, submitted: Timestamp) -> [f64; 3] {
        let config = &self.config.scheduler;
        let left = class.wish.claim.resources.deadline.map(|deadline| (deadline - self.now).seconds().max(1) as f64);
        let waited = (self.now - submitted).seconds().max(0) as f64;
        [
            class.standing.resource_urgency,
            config.weight_waiting_time * waited,
            left.map_or(0.0, |left| config.weight_deadline / left),
        ]
    }

    /// Override, functional and share-tree tickets of a task that comes `more` slots after those that are running.
    fn tickets(&self, scale: &Scale, class: &Class, more: u32) -> [f64; 3] {
        let (config, resources) = (&self.config.scheduler, &class.wish.claim.resources);
        let split = |slots: u32, shared: bool| if shared { f64::from(slots.saturating_add(more).max(1)) } else { 1.0 };
        let fraction = |shares: f64, kind: usize| {
            if shares > 0.0 { shares / scale.functional_shares[kind].max(shares) } else { 0.0 }
        };
        let weights = [config.weight_user, config.weight_project, config.weight_department, config.weight_job];
        // A kind of party in which nobody has shares leaves its weight to the others.
        let in_play: f64 = weights
            .iter()
            .zip(scale.functional_shares)
            .filter(|(_, shares)| *shares > 0.0)
            .map(|(weight, _)| weight)
            .sum();

        let (mut overriding, mut functional) =
            (f64::from(resources.override_tickets), weights[3] * fraction(resources.job_share.into(), 3));
        for party in class.standing.parties.iter().flatten().map(|&id| &self.parties.all[id]) {
            overriding += party.override_tickets / split(party.slots, config.share_override_tickets);
            functional += weights[party.kind] * fraction(party.functional_shares, party.kind)
                / split(party.slots, config.share_functional_shares);
        }
        let account = &self.parties.accounts.all[class.standing.account];
        [
            overriding,
            if in_play > 0.0 { f64::from(config.weight_tickets_functional) * functional / in_play } else { 0.0 },
            f64::from(config.weight_tickets_share) * account.entitlement / split(account.slots, true),
        ]
    }

    /// POSIX priority, urgency and tickets, each from 0 to 1.
    fn terms(&self, scale: &Scale, class: &Class, submitted: Timestamp, more: u32) -> [f64; 3] {
        [
            normalised(class.wish.claim.resources.priority.into(), (-1024.0, 1024.0)),
            normalised(self.urgency(class, submitted).iter().sum(), scale.urgency),
            normalised(self.tickets(scale, class, more).iter().sum(), (0.0, scale.most_tickets)),
        ]
    }

    fn priority(&self, [posix, urgency, tickets]: [f64; 3]) -> f64 {
        let config = &self.config.scheduler;
        config.weight_priority * posix + config.weight_urgency * urgency + config.weight_ticket * tickets
    }

    /// The rank of a waiting job that has `place` jobs of its class before it.
    pub(crate) fn rank(&self, scale: &Scale, class: &Class, job: JobId, submitted: Timestamp, place: u32) -> Rank {
        let config = &self.config.scheduler;
        let whole =
            (config.weight_priority.abs() + config.weight_urgency.abs() + config.weight_ticket.abs()).max(PRECISION);
        let priority = self.priority(self.terms(scale, class, submitted, class.standing.slots_up_to(place)));
        Rank {
            priority: (priority / whole / PRECISION).round() as i64,
            promptness: if scale.short_first {
                self.run_times.promptness(class, self.now - submitted, config)
            } else {
                0
            },
            age: std::cmp::Reverse(job),
        }
    }

    /// Starts a listing of priorities.
    pub fn listing(&mut self) -> Listing {
        self.compile();
        let scale = self.scale();
        let held = |class: &Class| self.tickets(&scale, class, 0).iter().sum::<f64>() * class.running as f64;
        let running_tickets = self.classes.in_use().map(held).sum();
        Listing { scale, running_tickets, places: HashMap::default(), has_gaps: true }
    }

    /// The priority of a job that is ready or running. Waiting jobs must be asked for in the order of their ids.
    pub fn listed_priority(&self, listing: &mut Listing, job: JobId, submitted: Timestamp) -> Option<f64> {
        let (class, more) = self.listed(listing, job, true)?;
        Some(self.priority(self.terms(&listing.scale, class, submitted, more)))
    }

    fn listed(&self, listing: &mut Listing, job: JobId, advance: bool) -> Option<(&Class, u32)> {
        let Some(id) = self.classes.of_job(job) else {
            let (_, holding) = self.holdings.range((job, 0)..=(job, u32::MAX)).next()?;
            return Some((&self.classes[holding.class], 0));
        };
        let class = &self.classes[id];
        let (last, place) = listing.places.entry(id).or_insert((JobId(0), 0));
        if advance && *last < job {
            *place += match last {
                JobId(0) => class.jobs_before(job),
                _ if listing.has_gaps => class.jobs.range(*last..job).count() as u32,
                _ => 1,
            };
            *last = job;
        }
        Some((class, class.standing.slots_up_to(*place)))
    }

    /// The terms of the priority that [`Self::listed_priority`] has just given.
    pub fn listed_ranking(&self, listing: &mut Listing, job: JobId, claim: &Claim, submitted: Timestamp) -> Ranking {
        let site = &self.site;
        let slots = claim.resources.slot_bounds().min;
        let urgency_of = |setting| {
            let request =
                site.typed(std::slice::from_ref(setting)).pop().map(|(id, value)| Request::new(site, id, value));
            request.map_or(0.0, |request| request_urgency(&request, slots, site))
        };
        let mut ranking = Ranking {
            department: self.config.department(&claim.owner.user, &claim.owner.group),
            request_urgencies: claim.resources.hard.iter().map(urgency_of).collect(),
            ..Ranking::default()
        };
        if let Some((class, more)) = self.listed(listing, job, false) {
            let tickets = self.tickets(&listing.scale, class, more);
            [ranking.normalised_priority, ranking.normalised_urgency, ranking.normalised_tickets] =
                self.terms(&listing.scale, class, submitted, more);
            [ranking.resource_urgency, ranking.waiting_urgency, ranking.deadline_urgency] =
                self.urgency(class, submitted);
            [ranking.override_tickets, ranking.functional_tickets, ranking.share_tickets] = tickets;
            let all = if more == 0 { listing.running_tickets } else { listing.scale.all_tickets };
            ranking.share = (tickets.iter().sum::<f64>() / all.max(PRECISION)).min(1.0);
        }
        ranking
    }
}

impl Standing {
    /// The slots of the jobs before `place`, and one more.
    fn slots_up_to(&self, place: u32) -> u32 {
        place.saturating_mul(self.slots).saturating_add(1)
    }
}

/// Remembers how far into each class a listing has come.
pub struct Listing {
    scale: Scale,
    running_tickets: f64,
    places: HashMap<ClassId, (JobId, u32)>,
    has_gaps: bool,
}

impl Listing {
    /// For one that passes over none of an owner's jobs, so that there are none to count.
    pub fn without_gaps(self) -> Self {
        Self { has_gaps: false, ..self }
    }
}
