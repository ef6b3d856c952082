//! The tables of classes and groups, and which class each ready job is in.

use std::collections::BTreeSet;
use std::ops::Index;
use std::sync::Arc;

use foldhash::HashMap;
use model::JobId;

use super::candidates::Footprints;
use super::class::Class;
use super::group::{Group, GroupKey};
use super::group_search::GroupSearch;
use super::priority::Priorities;
use super::sizes::{SizedResources, Sizes};
use crate::hosts::open::OpenInstances;
use crate::ids::{ClassId, GroupId};
use crate::place::eligibility::Eligibilities;
use crate::place::matcher::Matcher;
use crate::pools::table::ResourcePools;
use crate::request::CompiledRequest;
use crate::site::tables::Site;
use crate::task::{ClassKey, ReadyTasks, TaskKey};

/// Classes with no job are kept, since the next job is often like the last, until there are this many more of them.
const SPARE_CLASSES: usize = 256;
const OUTLIVES: &str = "a class and its group outlive their jobs and their running tasks";

/// Values that keep their positions while others come and go.
#[derive(Debug)]
struct Table<T> {
    all: Vec<Option<T>>,
    vacant: Vec<usize>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { all: Vec::new(), vacant: Vec::new() }
    }
}

impl<T> Table<T> {
    fn add(&mut self, value: T) -> usize {
        let position = self.vacant.pop().unwrap_or(self.all.len());
        if position == self.all.len() {
            self.all.push(None);
        }
        self.all[position] = Some(value);
        position
    }

    fn get(&self, position: usize) -> &T {
        self.all[position].as_ref().expect(OUTLIVES)
    }

    fn get_mut(&mut self, position: usize) -> &mut T {
        self.all[position].as_mut().expect(OUTLIVES)
    }

    fn retain(&mut self, is_kept: impl Fn(&T) -> bool) {
        for (position, entry) in self.all.iter_mut().enumerate() {
            if entry.take_if(|value| !is_kept(value)).is_some() {
                self.vacant.push(position);
            }
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Classes {
    classes: Table<Class>,
    by_key: HashMap<ClassKey, ClassId>,
    of_job: HashMap<JobId, ClassId>,
    groups: Groups,
    sweep_at: usize,
}

#[derive(Debug, Default)]
struct Groups {
    table: Table<Group>,
    by_key: HashMap<GroupKey, GroupId>,
    /// Those that have jobs.
    waiting: BTreeSet<GroupId>,
    eligibilities: Eligibilities,
    footprints: Footprints,
}

impl Groups {
    /// The group that a class belongs in, and its sizes there. The group is added if it is new.
    fn find(&mut self, key: &ClassKey, site: &Site, priorities: &mut Priorities) -> (GroupId, Sizes) {
        let request = CompiledRequest::new(key, site);
        let (sized, sizes) = SizedResources::of(&request, site);
        let group_key = GroupKey { common: sized.common_key(key, site), admitted_kinds: request.admitted_kinds(site) };
        let id = *self.by_key.entry(group_key).or_insert_with_key(|group_key| {
            let eligibility = self.eligibilities.of(&request, &group_key.admitted_kinds, site);
            let factors = priorities.factors(&request, site);
            let common = CompiledRequest::new(&group_key.common, site);
            GroupId(self.table.add(Group::new(common, sized, factors, eligibility)))
        });
        self.table.get_mut(id.0).last_compiled = Some(Arc::new(request));
        (id, sizes)
    }

    fn note_whether_waiting(&mut self, id: GroupId) {
        if self.table.get(id.0).counts.jobs > 0 {
            self.waiting.insert(id);
        } else {
            self.waiting.remove(&id);
        }
    }
}

impl Index<ClassId> for Classes {
    type Output = Class;

    fn index(&self, id: ClassId) -> &Class {
        self.classes.get(id.0)
    }
}

impl Index<GroupId> for Classes {
    type Output = Group;

    fn index(&self, id: GroupId) -> &Group {
        self.groups.table.get(id.0)
    }
}

impl Classes {
    pub fn find(&self, key: &ClassKey) -> Option<ClassId> {
        self.by_key.get(key).copied()
    }

    pub fn of_job(&self, job: JobId) -> Option<ClassId> {
        self.of_job.get(&job).copied()
    }

    pub fn group_of(&self, id: ClassId) -> &Group {
        &self[self[id].group]
    }

    pub fn waiting_groups(&self) -> impl Iterator<Item = (GroupId, &Group)> {
        self.groups.waiting.iter().map(|&id| (id, &self[id]))
    }

    pub fn all_groups(&self) -> impl Iterator<Item = &Group> + Clone {
        self.groups.table.all.iter().flatten()
    }

    pub fn groups_in_use(&self) -> impl Iterator<Item = &Group> + Clone {
        self.all_groups().filter(|group| group.is_in_use())
    }

    /// A class's own request. Most classes are never matched by themselves, so it is compiled only when it is needed.
    pub fn request(&mut self, id: ClassId, site: &Site) -> Arc<CompiledRequest> {
        let class = self.classes.get(id.0);
        let last = &mut self.groups.table.get_mut(class.group.0).last_compiled;
        last.take_if(|request| !Arc::ptr_eq(&request.key.request, &class.key.request));
        last.get_or_insert_with(|| Arc::new(CompiledRequest::new(&class.key, site))).clone()
    }

    /// It may drop classes that are not in use.
    pub fn add(&mut self, key: &ClassKey, site: &Site, priorities: &mut Priorities) -> ClassId {
        if self.by_key.len() >= self.sweep_at {
            self.sweep();
        }
        let (group, sizes) = self.groups.find(key, site, priorities);
        let class =
            Class { key: key.clone(), group, sizes, jobs: Default::default(), running: 0, is_known_possible: false };
        let id = ClassId(self.classes.add(class));
        self.by_key.insert(key.clone(), id);
        id
    }

    /// For a new site. The groups are formed anew, and all that they had found out is forgotten.
    pub fn compile(&mut self, site: &Site, priorities: &mut Priorities) {
        self.sweep();
        self.groups = Groups::default();
        for (position, class) in self.classes.all.iter_mut().enumerate() {
            let Some(class) = class else { continue };
            (class.group, class.sizes) = self.groups.find(&class.key, site, priorities);
            class.is_known_possible = false;
            self.groups.table.get_mut(class.group.0).adopt(ClassId(position), class);
            self.groups.note_whether_waiting(class.group);
        }
    }

    fn edit<T>(&mut self, id: ClassId, change: impl FnOnce(&mut Class) -> T) -> T {
        let class = self.classes.get_mut(id.0);
        let result = self.groups.table.get_mut(class.group.0).edit_class(id, class, change);
        self.groups.note_whether_waiting(class.group);
        result
    }

    pub fn note_possible(&mut self, id: ClassId) {
        self.classes.get_mut(id.0).is_known_possible = true;
    }

    pub fn add_running(&mut self, id: ClassId) {
        self.edit(id, |class| class.running += 1);
    }

    pub fn remove_running(&mut self, id: ClassId) {
        self.edit(id, |class| class.running -= 1);
    }

    pub fn add_job(&mut self, id: ClassId, job: JobId, ready: ReadyTasks) {
        self.edit(id, |class| class.jobs.insert(job, Box::new(ready)));
        self.of_job.insert(job, id);
    }

    /// Returns whether it was there.
    pub fn remove_job(&mut self, job: JobId) -> bool {
        let Some(id) = self.of_job.remove(&job) else { return false };
        self.edit(id, |class| {
            class.jobs.remove(&job);
            if class.jobs.is_empty() {
                // An empty map would keep its node for as long as the class's tasks run.
                class.jobs = Default::default();
            }
        });
        true
    }

    /// Takes the first task of a class's first job.
    pub fn pop_task(&mut self, id: ClassId) -> Option<TaskKey> {
        let mut first = self.classes.get_mut(id.0).jobs.first_entry()?;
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

    /// Whether a group is worth trying.
    pub fn wake(&mut self, id: GroupId, open: &OpenInstances, pools: &ResourcePools) -> bool {
        self.groups.table.get_mut(id.0).wake(open, pools)
    }

    /// Whether any group with jobs is worth trying. While none is, nothing needs ranking.
    pub fn wake_any(&mut self, open: &OpenInstances, pools: &ResourcePools) -> bool {
        let Groups { table, waiting, .. } = &mut self.groups;
        waiting.iter().any(|id| table.get_mut(id.0).wake(open, pools))
    }

    /// Nothing if it is known that none of the group's classes fits.
    pub fn search<'a>(&'a mut self, id: GroupId, matcher: Matcher<'a>) -> Option<GroupSearch<'a>> {
        GroupSearch::begin(matcher, self.groups.table.get_mut(id.0), &mut self.groups.footprints)
    }

    /// Drops the classes and groups that are not in use.
    fn sweep(&mut self) {
        self.classes.retain(Class::is_in_use);
        self.by_key.retain(|_, id| self.classes.all[id.0].is_some());
        let groups = &mut self.groups;
        groups.table.retain(Group::is_in_use);
        groups.by_key.retain(|_, id| groups.table.all[id.0].is_some());
        groups.eligibilities.sweep();
        self.sweep_at = self.by_key.len() * 5 / 4 + SPARE_CLASSES;
    }
}
