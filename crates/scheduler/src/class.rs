//! Equal claims form a class, which is matched once for all its jobs and remembers where it did not fit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use model::JobId;
use model::config::Config;

use crate::availability::Availability;
use crate::counter::{Counters, Debit};
use crate::priority::{Parties, Standing};
use crate::reach::Reach;
use crate::room::{FootprintId, Footprints, Hopes};
use crate::site::Site;
use crate::wish::Wish;
use crate::{Claim, Offer, Scheduler};

crate::index!(ClassId);

/// Classes with no job are kept, since the next job is often like the last, until there are this many more of them.
const SPARE_CLASSES: usize = 256;

#[derive(Debug)]
pub(crate) struct Class {
    pub wish: Wish,
    pub standing: Standing,
    footprint: Option<FootprintId>,
    /// In the order of submission.
    pub jobs: BTreeMap<JobId, Offer>,
    pub running: usize,
    /// Worked out when the class is first matched.
    pub memory: Option<Memory>,
    /// It is known to fit an idle cluster.
    pub known_possible: bool,
}

#[derive(Debug)]
pub(crate) struct Memory {
    pub reach: Reach,
    /// The instances that are not known to lack room.
    pub hopeful: Hopes,
    pub sleep: Sleep,
}

/// What a class that failed to start is waiting for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sleep {
    Awake,
    UntilOpening,
    UntilFree(Debit),
}

impl Class {
    /// Counted from the nearer end, since it is mostly the newest and the oldest jobs that people ask about.
    pub fn jobs_before(&self, job: JobId) -> u32 {
        let mut earlier = self.jobs.range(..job);
        let fewer = self.jobs.range(job..).zip(earlier.by_ref()).count();
        (if earlier.next().is_none() { fewer } else { self.jobs.len() - fewer }) as u32
    }

    pub fn memory(&mut self, site: &Site, availability: &Availability) -> (&Wish, &mut Memory) {
        let memory = self.memory.get_or_insert_with(|| {
            let (reach, mut hopeful) = (self.wish.reach(site), Hopes::new(availability));
            hopeful.instances.intersect_with(&reach.either);
            Memory { hopeful, reach, sleep: Sleep::Awake }
        });
        (&self.wish, memory)
    }
}

impl Memory {
    /// Takes in what has changed since the class was last tried. Returns whether it is worth trying again.
    pub fn wake(&mut self, availability: &Availability, counters: &Counters) -> bool {
        if let Sleep::UntilFree((counter, amount)) = self.sleep {
            if counters.all[counter].free_now() < amount {
                return false;
            }
            self.sleep = Sleep::Awake;
        }
        if self.hopeful.catch_up(availability, |id| self.reach.either.contains(id.0)) {
            self.sleep = Sleep::Awake;
        }
        self.sleep == Sleep::Awake
    }
}

#[derive(Debug, Default)]
pub(crate) struct Classes {
    all: Vec<Option<Class>>,
    vacant: Vec<ClassId>,
    by_claim: HashMap<Claim, ClassId>,
    /// The same, by where each claim's parts lie. Callers share those, so this spares nearly all hashing of demands.
    by_address: HashMap<[usize; 2], ClassId>,
    of_job: HashMap<JobId, ClassId>,
    /// Those that have jobs.
    pub waiting: BTreeSet<ClassId>,
    footprints: Footprints,
    sweep_at: usize,
}

/// Nothing for a claim that is more than its shared parts.
fn address(claim: &Claim) -> Option<[usize; 2]> {
    if !claim.avoided_hosts.is_empty() {
        return None;
    }
    Some([Arc::as_ptr(&claim.owner).addr(), Arc::as_ptr(&claim.resources).addr()])
}

impl std::ops::Index<ClassId> for Classes {
    type Output = Class;

    fn index(&self, id: ClassId) -> &Class {
        self.all[id].as_ref().expect("a class outlives its jobs and holdings")
    }
}

impl std::ops::IndexMut<ClassId> for Classes {
    fn index_mut(&mut self, id: ClassId) -> &mut Class {
        self.all[id].as_mut().expect("a class outlives its jobs and holdings")
    }
}

impl Classes {
    pub fn of_job(&self, job: JobId) -> Option<ClassId> {
        self.of_job.get(&job).copied()
    }

    pub fn in_use(&self) -> impl Iterator<Item = &Class> {
        self.all.iter().flatten().filter(|class| class.running > 0 || !class.jobs.is_empty())
    }

    pub fn all_wishes(&self) -> impl Iterator<Item = &Wish> {
        self.all.iter().flatten().map(|class| &class.wish)
    }

    pub fn compile(&mut self, site: &Site, config: &Config, parties: &mut Parties) {
        for class in self.all.iter_mut().flatten() {
            class.wish = Wish::compile(&class.wish.claim, site);
            class.standing = parties.standing(&class.wish, site, config);
            (class.memory, class.known_possible) = (None, false);
        }
        self.sweep(site);
    }

    /// A class, and the open instances that none of its footprint has found plainly full.
    pub fn with_roomy(&mut self, id: ClassId, availability: &Availability) -> (&mut Class, Option<&mut FixedBitSet>) {
        let class = self.all[id].as_mut().expect("a class outlives its jobs and holdings");
        let roomy = class.footprint.map(|footprint| self.footprints.roomy(footprint, availability));
        (class, roomy)
    }

    pub fn remove_job(&mut self, job: JobId) -> bool {
        let Some(id) = self.of_job.remove(&job) else { return false };
        self[id].jobs.remove(&job);
        if self[id].jobs.is_empty() {
            self.waiting.remove(&id);
        }
        true
    }

    fn sweep(&mut self, site: &Site) {
        for (id, slot) in self.all.iter_mut().enumerate() {
            if let Some(class) = slot.take_if(|class| class.running == 0 && class.jobs.is_empty()) {
                self.by_claim.remove(&class.wish.claim);
                if let Some(address) = address(&class.wish.claim) {
                    self.by_address.remove(&address);
                }
                self.vacant.push(ClassId(id));
            }
        }
        self.footprints = Footprints::default();
        for class in self.all.iter_mut().flatten() {
            class.footprint = self.footprints.of(&class.wish, site);
        }
        self.sweep_at = self.by_claim.len() * 5 / 4 + SPARE_CLASSES;
    }
}

impl Scheduler {
    /// Replaces what the scheduler knows of a job's ready tasks.
    pub fn offer(&mut self, job: JobId, claim: &Claim, offer: Offer) {
        self.withdraw(job);
        if offer.allowance > 0 && !offer.tasks.is_empty() {
            let id = self.class(claim);
            self.classes[id].jobs.insert(job, offer);
            self.classes.of_job.insert(job, id);
            self.classes.waiting.insert(id);
            self.unsettled = true;
        }
    }

    pub fn withdraw(&mut self, job: JobId) {
        // Others may have been kept from room that was promised to it.
        self.unsettled |= self.classes.remove_job(job);
    }

    /// The id is good until the next call, unless a job or a holding is added to the class.
    pub(crate) fn class(&mut self, claim: &Claim) -> ClassId {
        self.compile();
        let by_address = address(claim).and_then(|address| self.classes.by_address.get(&address));
        if let Some(&id) = by_address.or_else(|| self.classes.by_claim.get(claim)) {
            return id;
        }
        if self.classes.by_claim.len() >= self.classes.sweep_at {
            self.classes.sweep(&self.site);
        }
        let wish = Wish::compile(claim, &self.site);
        let standing = self.parties.standing(&wish, &self.site, &self.config);
        self.availability.requested.extend(wish.requested());
        let id = self.classes.vacant.pop().unwrap_or_else(|| {
            self.classes.all.push(None);
            ClassId(self.classes.all.len() - 1)
        });
        let footprint = self.classes.footprints.of(&wish, &self.site);
        self.classes.all[id] = Some(Class {
            wish,
            standing,
            footprint,
            jobs: BTreeMap::new(),
            running: 0,
            memory: None,
            known_possible: false,
        });
        self.classes.by_claim.insert(claim.clone(), id);
        if let Some(address) = address(claim) {
            self.classes.by_address.insert(address, id);
        }
        id
    }
}

impl Wish {
    /// The complexes whose load values could decide whether it fits.
    pub(crate) fn requested(&self) -> impl Iterator<Item = usize> + '_ {
        let requests = self.hard.iter().chain(self.parts.iter().flat_map(|part| &part.hard));
        requests.map(|request| request.complex.0).chain(self.needs.iter().map(|need| need.complex.0))
    }
}
