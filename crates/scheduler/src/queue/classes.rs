//! The table of classes, and which of them each ready job is in.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use model::JobId;

use super::candidates::Footprints;
use super::class::Class;
use super::priority::Priorities;
use crate::hosts::open::OpenInstances;
use crate::ids::ClassId;
use crate::pools::table::ResourcePools;
use crate::request::CompiledRequest;
use crate::site::tables::Site;
use crate::task::{ClassKey, ReadyTasks, TaskKey};

/// Classes with no job are kept, since the next job is often like the last, until there are this many more of them.
const SPARE_CLASSES: usize = 256;
const OUTLIVES: &str = "a class outlives its jobs and its running tasks";

#[derive(Debug, Default)]
pub(crate) struct Classes {
    all: Vec<Option<Class>>,
    vacant: Vec<ClassId>,
    by_key: HashMap<ClassKey, ClassId>,
    of_job: HashMap<JobId, ClassId>,
    /// Those that have jobs.
    waiting: BTreeSet<ClassId>,
    footprints: Footprints,
    sweep_at: usize,
}

impl Index<ClassId> for Classes {
    type Output = Class;

    fn index(&self, id: ClassId) -> &Class {
        self.all[id].as_ref().expect(OUTLIVES)
    }
}

impl IndexMut<ClassId> for Classes {
    fn index_mut(&mut self, id: ClassId) -> &mut Class {
        self.all[id].as_mut().expect(OUTLIVES)
    }
}

impl Classes {
    pub fn find(&self, key: &ClassKey) -> Option<ClassId> {
        self.by_key.get(key).copied()
    }

    pub fn of_job(&self, job: JobId) -> Option<ClassId> {
        self.of_job.get(&job).copied()
    }

    pub fn waiting(&self) -> impl Iterator<Item = (ClassId, &Class)> {
        self.waiting.iter().map(|&id| (id, &self[id]))
    }

    pub fn in_use(&self) -> impl Iterator<Item = &Class> + Clone {
        self.all.iter().flatten().filter(|class| class.is_in_use())
    }

    pub fn all_requests(&self) -> impl Iterator<Item = &CompiledRequest> {
        self.all.iter().flatten().map(|class| &class.request)
    }

    /// It may drop classes that are not in use.
    pub fn add(&mut self, key: &ClassKey, site: &Site, priorities: &mut Priorities) -> ClassId {
        if self.by_key.len() >= self.sweep_at {
            self.sweep();
        }
        let request = CompiledRequest::new(key, site);
        let class = Class {
            factors: priorities.factors(&request, site),
            footprint: self.footprints.of(&request),
            request,
            jobs: BTreeMap::new(),
            running: 0,
            cache: None,
            is_known_possible: false,
        };
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.all.push(None);
            ClassId(self.all.len() - 1)
        });
        self.all[id] = Some(class);
        self.by_key.insert(key.clone(), id);
        id
    }

    /// For a new site. All that the classes had found out is forgotten.
    pub fn compile(&mut self, site: &Site, priorities: &mut Priorities) {
        for class in self.all.iter_mut().flatten() {
            class.request = CompiledRequest::new(&class.request.key, site);
            class.factors = priorities.factors(&class.request, site);
            class.cache = None;
            class.is_known_possible = false;
        }
        self.sweep();
    }

    pub fn add_job(&mut self, id: ClassId, job: JobId, ready: ReadyTasks) {
        self[id].jobs.insert(job, ready);
        self.of_job.insert(job, id);
        self.waiting.insert(id);
    }

    /// Returns whether it was there.
    pub fn remove_job(&mut self, job: JobId) -> bool {
        let Some(id) = self.of_job.remove(&job) else { return false };
        self[id].jobs.remove(&job);
        if self[id].jobs.is_empty() {
            self.waiting.remove(&id);
        }
        true
    }

    /// Takes the first task of a class's first job.
    pub fn pop_task(&mut self, id: ClassId) -> Option<TaskKey> {
        let mut first = self[id].jobs.first_entry()?;
        let job = *first.key();
        let ready = first.get_mut();
        let task = ready.tasks.first()?;
        ready.tasks.remove(task);
        ready.allowance -= 1;
        if ready.allowance == 0 || ready.tasks.is_empty() {
            self.remove_job(job);
        }
        Some((job, task))
    }

    /// Whether any class with jobs is worth trying. While none is, nothing needs ranking.
    pub fn wake_any(&mut self, open: &OpenInstances, pools: &ResourcePools) -> bool {
        for &id in &self.waiting {
            let cache = self.all[id].as_mut().expect(OUTLIVES).cache.as_mut();
            if cache.is_none_or(|cache| cache.wake(open, pools)) {
                return true;
            }
        }
        false
    }

    /// A class, and the open instances that no class of its footprint has found full.
    pub fn with_not_full(&mut self, id: ClassId, open: &OpenInstances) -> (&mut Class, Option<&mut FixedBitSet>) {
        let class = self.all[id].as_mut().expect(OUTLIVES);
        let not_full = class.footprint.map(|footprint| self.footprints.not_full(footprint, open));
        (class, not_full)
    }

    /// Drops the classes that are not in use, and their footprints.
    fn sweep(&mut self) {
        for (position, entry) in self.all.iter_mut().enumerate() {
            if let Some(class) = entry.take_if(|class| !class.is_in_use()) {
                self.by_key.remove(&class.request.key);
                self.vacant.push(ClassId(position));
            }
        }
        self.footprints = Footprints::default();
        for class in self.all.iter_mut().flatten() {
            class.footprint = self.footprints.of(&class.request);
        }
        self.sweep_at = self.by_key.len() * 5 / 4 + SPARE_CLASSES;
    }
}
