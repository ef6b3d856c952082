//! Why a job waits and why a slot is free. It costs nothing until it is asked, and uses the matching code itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::config::{AllocationRule, Consumable, Relation};
use model::job::{Demand, Shape, SlotRange};
use model::reason::*;
use model::{Amount, JobId, Name, Setting, Span, Timestamp, Value};

use crate::class::ClassId;
use crate::matching::{Matcher, Outlook};
use crate::place::{Search, unit};
use crate::priority::{Rank, Scale};
use crate::site::{InstanceId, PeId};
use crate::wish::Wish;
use crate::{Claim, Offer, Scheduler, UNBOUNDED};

/// How many examples a reason gives.
const EXAMPLES: usize = 4;
/// In counting the jobs that are ahead, only one in this many is ranked.
const STRIDE: usize = 256;

impl Scheduler {
    /// Nothing if the claim fits an idle cluster; otherwise why it does not.
    pub fn never_fits(&mut self, claim: &Claim) -> Option<Fit> {
        let id = self.class(claim);
        if !self.classes[id].known_possible {
            let (mut matcher, classes) = self.split(Outlook::Idle);
            let (wish, memory) = classes[id].memory(matcher.site, matcher.availability);
            let found = Search::new(
                wish,
                &memory.reach,
                memory.reach.either.ones().map(InstanceId).collect::<Vec<_>>().into_iter(),
            )
            .run(&mut matcher);
            classes[id].known_possible = found.is_some();
        }
        (!self.classes[id].known_possible).then(|| self.verify(claim, true))
    }

    /// How a job that is not in the queue would fit an idle cluster, or this one behind all that waits.
    pub fn verify(&mut self, claim: &Claim, idle: bool) -> Fit {
        if !idle {
            return self.explain(JobId(u64::MAX), claim, self.now).fit;
        }
        let id = self.class(claim);
        let wish = self.classes[id].wish.clone();
        let fit = self.fit_of(&wish, Outlook::Idle);
        Fit { possible: fit.allocation.is_some(), remedy: self.remedy(&wish, &fit, Outlook::Idle), ..fit }
    }

    /// Everything but the blockers, which are the cluster's to know.
    pub fn explain(&mut self, job: JobId, claim: &Claim, submitted: Timestamp) -> Waiting {
        let id = self.class(claim);
        let scale = self.scale();
        let place = self.classes[id].jobs_before(job);
        let rank = self.rank(&scale, &self.classes[id], job, submitted, place);
        let mut waiting = self.ahead_of(&scale, rank);

        let mut promises = self.new_promises();
        let line = self.line(&scale).into_sorted_vec();
        line.iter().rev().take_while(|(head, _)| *head > rank).for_each(|&(_, class)| promises.passed_over(class));
        self.keep_promises(&mut promises, Some(job));

        let wish = self.classes[id].wish.clone();
        let idle = self.fit_of(&wish, Outlook::Idle);
        let possible = idle.allocation.is_some();
        let mut fit = if possible { self.fit_of(&wish, Outlook::Now) } else { idle };
        match self.obstacle(id).filter(|_| possible) {
            Some(obstacle) => (fit.allocation, fit.obstacle) = (None, Some(obstacle)),
            None => fit.remedy = self.remedy(&wish, &fit, Outlook::Now),
        }
        if let Some(Obstacle::ReservationNotOpen { start, .. }) = fit.obstacle {
            waiting.forecast = Some(start);
        } else if possible && fit.allocation.is_none() && self.obstacle(id).is_none() {
            let start = self.earliest(id).map(|(start, _)| start);
            let is_offered = self.classes.of_job(job).is_some();
            waiting.reserved = start.is_some() && is_offered && promises.would_serve(&wish.claim.demand);
            waiting.forecast = start.filter(|&start| start - self.now < Span(UNBOUNDED.0 / 2));
        }
        self.new_promises();
        Waiting { fit: Fit { possible, ..fit }, ..waiting }
    }

    fn ahead_of(&self, scale: &Scale, rank: Rank) -> Waiting {
        let (mut ahead, mut first) = (0, Vec::new());
        for class in self.classes.waiting.iter().map(|&id| &self.classes[id]) {
            let ranked = |(place, (&job, offer)): (usize, (&JobId, &Offer))| {
                (self.rank(scale, class, job, offer.submitted, place as u32), job)
            };
            let is_higher = |(other, _): &(Rank, JobId)| *other > rank;
            let mut rest = class.jobs.iter().enumerate();
            first.extend(rest.clone().map(ranked).take_while(is_higher).take(EXAMPLES));
            // Ranks fall along a class, so one job speaks for all before it.
            if class.jobs.iter().enumerate().next_back().map(ranked).is_some_and(|last| is_higher(&last)) {
                ahead += class.jobs.len() as u64;
                continue;
            }
            let mut probe = rest.clone();
            while probe.nth(STRIDE - 1).map(ranked).is_some_and(|other| is_higher(&other)) {
                (ahead, rest) = (ahead + STRIDE as u64, probe.clone());
            }
            ahead += rest.map(ranked).take_while(is_higher).count() as u64;
        }
        first.sort_unstable_by(|a, b| b.cmp(a));
        Waiting {
            ahead,
            first_ahead: first.into_iter().take(EXAMPLES).map(|(_, job)| job).collect(),
            ..Waiting::default()
        }
    }

    /// Where a wish would go, or the funnel that stops it.
    pub(crate) fn fit_of(&mut self, wish: &Wish, outlook: Outlook) -> Fit {
        let mut matcher = self.matcher(outlook);
        let site = matcher.site;
        let reach = wish.reach(site);
        let order = matcher.by_preference(wish, reach.either.ones().map(InstanceId));
        let mut search = Search::new(wish, &reach, order.iter().copied());
        let considered = site.hosts.iter().filter(|host| !host.instances.is_empty()).count() as u32;
        if let Some(draft) = search.run(&mut matcher) {
            return Fit { allocation: Some(site.allocation(&draft)), considered, possible: true, ..Fit::default() };
        }

        // The hosts are judged as the part of the shape that came up short would judge them.
        let (whole, wish) = (wish, search.short.and_then(|(part, _)| wish.parts.get(part)).unwrap_or(wish));
        let mut stages: BTreeMap<Progress, (Closeness, Stage)> = BTreeMap::new();
        for host in &site.hosts {
            let mut missed = Vec::new();
            for &id in &host.instances {
                missed.push(
                    matcher
                        .shortfall(wish, id)
                        .map(|shortfall| (progress(&shortfall), closeness(&shortfall), id, shortfall)),
                );
            }
            // A host with a queue that lacks nothing is not what stops the job.
            let furthest = missed
                .into_iter()
                .collect::<Option<Vec<_>>>()
                .and_then(|missed| missed.into_iter().max_by_key(|miss| (miss.0.clone(), miss.1)));
            let Some((progress, closeness, id, shortfall)) = furthest else { continue };
            let (best, stage) = stages
                .entry(progress)
                .or_insert_with(|| (closeness, Stage { shortfall: shortfall.clone(), closest: Vec::new(), hosts: 0 }));
            stage.hosts += 1;
            if closeness > *best {
                (*best, stage.shortfall, stage.closest) = (closeness, shortfall, Vec::new());
            }
            if closeness == *best && stage.closest.len() < EXAMPLES {
                stage.closest.push(site.instances[id].name.clone());
            }
        }

        let obstacle = match (&whole.claim.demand.shape, wish.pes.first()) {
            _ if considered == 0 => Some(Obstacle::NoQueues),
            (Shape::Serial, _) => None,
            (Shape::Hosts(parts), _) => search.short.map(|(at, found)| Obstacle::TooFewPlaces {
                wanted: parts[at].hosts,
                slots: parts[at].slots,
                found,
                distinct_hosts: true,
            }),
            (&Shape::Chunks { count, slots }, _) => search.short.map(|(_, found)| Obstacle::TooFewPlaces {
                wanted: count,
                slots,
                found,
                distinct_hosts: false,
            }),
            (Shape::Parallel { pe, .. }, None) => Some(Obstacle::NoSuchPe { pe: pe.clone() }),
            (Shape::Parallel { pe, .. }, Some(&first)) => match site.allocation_rule(Some(first)) {
                rule if wish.most_slots_within(u32::MAX, unit(rule)).is_none() => {
                    Some(Obstacle::NotAMultiple { pe: pe.clone(), per_host: unit(rule) })
                }
                _ if search.offered > 0 && !is_one_host(&matcher, wish) => {
                    Some(Obstacle::TooFewSlots { pe: pe.clone(), wanted: wish.fewest_slots(), offered: search.offered })
                }
                _ => None,
            },
        };
        let lacks_master =
            !wish.claim.demand.master_queues.is_empty() && search.offered == 0 && search.awaited.is_none();
        let obstacle = obstacle.or(lacks_master.then_some(Obstacle::NoMasterQueue));
        Fit { considered, funnel: stages.into_values().map(|(_, stage)| stage).collect(), obstacle, ..Fit::default() }
    }

    fn remedy(&mut self, wish: &Wish, fit: &Fit, outlook: Outlook) -> Option<Remedy> {
        if fit.allocation.is_some() {
            return None;
        }
        let demand = &wish.claim.demand;
        let mut ideas: Vec<Remedy> =
            fit.funnel.iter().rev().take(EXAMPLES).flat_map(|stage| ideas(&stage.shortfall, demand)).collect();
        if wish.fewest_slots() > 1 && !wish.spreads() {
            let fewer = Wish { slots: vec![SlotRange { min: 1, max: wish.fewest_slots() - 1 }], ..wish.clone() };
            let slots = self.fit_of(&fewer, outlook).allocation.map(|allocation| Remedy::Slots(allocation.slots()));
            // Asking for less is a smaller change than not asking at all.
            let at = ideas.iter().position(|idea| !matches!(idea, Remedy::Request { .. })).unwrap_or(ideas.len());
            ideas.splice(at..at, slots);
        }
        ideas.into_iter().find(|idea| {
            let claim = Claim { owner: wish.claim.owner.clone(), demand: Arc::new(mended(demand, idea)) };
            let wish = Wish::compile(&claim, &self.site);
            self.fit_of(&wish, outlook).allocation.is_some()
        })
    }

    /// For each queue instance of a host, why its free slots are free. Nothing if the host is unknown.
    pub fn vacancies(&mut self, host: &str) -> Option<Vec<Vacancy>> {
        self.compile();
        let instances = self.site.hosts[self.site.host_id(host)?].instances.clone();
        let vacancy = |&id: &InstanceId| {
            let slots = self.counters.all[self.site.instances[id].slots].capacity.to_u64() as u32;
            let free = slots.saturating_sub(self.availability.instances[id].used);
            Vacancy { instance: self.site.instances[id].name.clone(), slots, free, passed_over: Vec::new() }
        };
        let mut vacancies: Vec<Vacancy> = instances.iter().map(vacancy).collect();
        let scale = self.scale();
        let mut promises = self.new_promises();
        for (_, class) in self.line(&scale).into_sorted_vec().into_iter().rev() {
            for (&id, vacancy) in instances.iter().zip(&mut vacancies).filter(|(_, vacancy)| vacancy.free > 0) {
                let Some(why) = self.refusal(class, id) else { continue };
                let jobs = &self.classes[class].jobs;
                match (vacancy.passed_over.iter_mut().find(|known| known.why == why), jobs.keys().next()) {
                    (Some(known), _) => known.jobs += jobs.len() as u64,
                    (None, Some(&example)) => {
                        vacancy.passed_over.push(PassedOver { jobs: jobs.len() as u64, example, why })
                    }
                    (None, None) => {}
                }
            }
            promises.passed_over(class);
            self.keep_promises(&mut promises, None);
        }
        self.new_promises();
        Some(vacancies)
    }

    fn refusal(&mut self, class: ClassId, id: InstanceId) -> Option<Refused> {
        let wish = self.classes[class].wish.clone();
        let mut matcher = self.matcher(Outlook::Now);
        let usable = !is_one_host(&matcher, &wish)
            && wish.exclusion(matcher.site, id).is_ok()
            && matcher.probe(&wish, matcher.pe_for(&wish, id), id, 1).0 > 0;
        let here = matcher.shortfall(&wish, id).map(Refused::Here);
        if here.is_some() && !usable {
            return here;
        }
        self.obstacle(class).or_else(|| self.fit_of(&wish, Outlook::Now).obstacle).map(Refused::Everywhere).or(here)
    }
}

fn is_one_host(matcher: &Matcher, wish: &Wish) -> bool {
    !wish.spreads() && wish.pe_choices().all(|pe| matcher.site.allocation_rule(pe) == AllocationRule::OneHost)
}

impl Matcher<'_> {
    fn pe_for(&self, wish: &Wish, id: InstanceId) -> Option<PeId> {
        let offered = &self.site.instances[id].profile.settings.pe_list;
        wish.pes.iter().copied().find(|&pe| offered.contains(&self.site.pes[pe].0.pe_name))
    }

    fn probe(&mut self, wish: &Wish, pe: Option<PeId>, id: InstanceId, slots: u32) -> (u32, Option<Shortfall>) {
        let mut draft = self.draft(wish, pe, id);
        let (granted, miss) = self.take(wish, &mut draft, id, slots);
        self.lift(&draft);
        (granted, miss.map(|miss| miss.shortfall))
    }

    /// What keeps an instance from giving its part. A lack that would outlast the running jobs is named first.
    pub(crate) fn shortfall(&mut self, wish: &Wish, id: InstanceId) -> Option<Shortfall> {
        if let Err(shortfall) = wish.exclusion(self.site, id) {
            return Some(shortfall);
        }
        let pe = self.pe_for(wish, id);
        let (needed, wanted) = match self.site.allocation_rule(pe) {
            _ if wish.spreads() => (wish.least_on_a_host(), wish.least_on_a_host()),
            AllocationRule::OneHost => (wish.fewest_slots(), wish.fewest_slots()),
            AllocationRule::FillUp | AllocationRule::RoundRobin => (1, wish.fewest_slots()),
            rule => (unit(rule), unit(rule)),
        };
        let outlook = std::mem::replace(&mut self.outlook, Outlook::Idle);
        let lasting = self.probe(wish, pe, id, needed).1;
        self.outlook = outlook;
        lasting.or_else(|| self.shared_shortage(wish, pe).map(|(miss, _)| miss.shortfall)).or_else(|| {
            // Where slots may spread, the evidence is about the first one that does not fit.
            let (granted, _) = self.probe(wish, pe, id, wanted);
            self.probe(wish, pe, id, (granted + 1).clamp(needed, wanted)).1
        })
    }
}

/// How far through the checks an instance got, and on which resource it failed.
type Progress = (u8, Name, u8);
type Closeness = Amount;

fn progress(shortfall: &Shortfall) -> Progress {
    use Shortfall::*;
    let level = |origin: &Origin| match origin {
        Origin::Queue(_) => 0,
        Origin::Host(_) | Origin::Detected(_) => 1,
        Origin::Load(_) => 2,
        Origin::Global => 3,
        Origin::Pe(_) => 4,
        Origin::Quota { .. } => 5,
        Origin::Reservation(_) => 6,
    };
    let none = Name::default;
    match shortfall {
        NotRequested => (0, none(), 0),
        Intake(_) => (0, none(), 1),
        LacksProperty { property } => (1, property.clone(), 1),
        Mismatch { complex, .. } if complex == "hostname" || complex == "qname" => (1, complex.clone(), 0),
        OutsideReservation { .. } => (2, none(), 0),
        LacksPe { .. } => (3, none(), 0),
        LacksCheckpoint { .. } => (4, none(), 0),
        WrongQueueType { .. } => (5, none(), 0),
        UserBarred { by } => (6, none(), level(by)),
        ProjectBarred { by, .. } => (7, none(), level(by)),
        Forced { complex, .. } => (8, complex.clone(), 0),
        NotOffered { complex, .. } => (9, complex.clone(), 0),
        Mismatch { complex, set_by, .. } => (10, complex.clone(), level(set_by)),
        Consumable { complex, wanted, capacity, set_by, .. } if wanted > capacity => {
            (11, complex.clone(), level(set_by))
        }
        Cores(cores) => (if cores.fits_when_idle { 17 } else { 11 }, none(), 0),
        Unavailable(condition) => (12, format!("{:?}", std::mem::discriminant(condition)).into(), 0),
        LoadAlarm(alarm) => (13, alarm.complex.clone(), 0),
        CalendarCloses { .. } => (14, none(), 0),
        Exclusive { complex, .. } => (15, complex.clone(), 0),
        Consumable { complex, set_by, .. } => {
            (if complex == "slots" { 16 } else { 17 }, complex.clone(), level(set_by))
        }
        Reserved { .. } => (18, none(), 0),
    }
}

fn closeness(shortfall: &Shortfall) -> Closeness {
    match shortfall {
        Shortfall::Consumable { wanted, free, capacity, .. } => *if wanted > capacity { capacity } else { free },
        Shortfall::Cores(cores) => Amount::whole(if cores.fits_when_idle { cores.free } else { cores.capacity }),
        Shortfall::Mismatch {
            relation: Relation::AtMost | Relation::Less, offered: Value::Number(offered), ..
        } => *offered,
        Shortfall::Mismatch {
            relation: Relation::AtLeast | Relation::Greater,
            offered: Value::Number(offered),
            ..
        } => -*offered,
        _ => Amount::ZERO,
    }
}

/// Changes that might get round a shortfall, the smallest first.
fn ideas(shortfall: &Shortfall, demand: &Demand) -> Vec<Remedy> {
    let (complex, value) = match shortfall {
        Shortfall::NotRequested => return vec![Remedy::DropQueueList],
        Shortfall::Forced { complex, .. } => {
            return vec![Remedy::Request { complex: complex.clone(), value: "1".into() }];
        }
        Shortfall::Consumable { complex, .. } if complex == "slots" => return Vec::new(),
        Shortfall::Consumable { complex, kind, per, slots, free, .. } => {
            let each = free.divided_by(if *per == Consumable::PerSlot { *slots } else { 1 });
            (
                complex,
                Some(rounded_down(*kind, each)).filter(|&each| each > Amount::ZERO).map(|each| kind.show_amount(each)),
            )
        }
        Shortfall::Mismatch { complex, kind, offered, .. } => {
            (complex, offered.number().map(|offered| kind.show_amount(rounded_down(*kind, offered))))
        }
        Shortfall::NotOffered { complex, .. } | Shortfall::Exclusive { complex, .. } => (complex, None),
        _ => return Vec::new(),
    };
    let drop = Setting::find(&demand.hard, complex).map(|_| Remedy::DropRequest { complex: complex.clone() });
    value
        .map(|value| Remedy::Request { complex: complex.clone(), value: value.into() })
        .into_iter()
        .chain(drop)
        .collect()
}

/// A figure that a person would type, and that is shown exactly.
fn rounded_down(kind: model::ValueType, amount: Amount) -> Amount {
    let units = amount.to_u64();
    match kind {
        model::ValueType::Double => amount,
        model::ValueType::Memory => {
            let grain = 1u64 << (units.max(1).ilog2() / 10 * 10).saturating_sub(3);
            Amount::whole(units / grain * grain)
        }
        _ => Amount::whole(units),
    }
}

fn mended(demand: &Demand, remedy: &Remedy) -> Demand {
    let mut demand = demand.clone();
    let mut request = |complex: &str, value: Option<Name>| {
        demand.hard.retain(|setting| setting.name != complex);
        demand.hard.extend(value.map(|value| Setting::new(complex, value)));
    };
    match (remedy, &mut demand.shape) {
        (Remedy::Request { complex, value }, _) => request(complex, Some(value.clone())),
        (Remedy::DropRequest { complex }, _) => request(complex, None),
        (Remedy::Slots(count), Shape::Serial) => request("slots", Some(count.to_string().into())),
        (Remedy::Slots(count), Shape::Parallel { slots, .. }) => *slots = vec![SlotRange { min: *count, max: *count }],
        (Remedy::Slots(_), Shape::Hosts(_) | Shape::Chunks { .. }) => {}
        (Remedy::DropQueueList, _) => demand.hard_queues.clear(),
    }
    demand
}
