//! What jobs ask for: one copy of each request as it was typed, and the typed request that it resolves to.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use model::config::Config;
use model::job::{Job, ResourceSpec};
use model::resource::ResourceRequest;

use super::interner::Interner;

/// Where every job has a request of its own, keeping all the typed ones would double the memory that a job takes.
const MAX_RESOLVED: usize = 4096;

#[derive(Default)]
pub struct Requests {
    specs: Interner<ResourceSpec>,
    /// Those that were asked for lately.
    resolved: RefCell<HashMap<Arc<ResourceSpec>, Arc<ResourceRequest>>>,
}

impl Requests {
    pub fn for_jobs(count: usize) -> Self {
        Self { specs: Interner::expecting(count), resolved: RefCell::default() }
    }

    pub fn intern(&mut self, spec: Arc<ResourceSpec>) -> Arc<ResourceSpec> {
        self.specs.intern(spec)
    }

    pub fn intern_those_of(&mut self, job: &mut Job) {
        job.spec.resources = self.intern(job.spec.resources.clone());
        for variant in &mut job.variants {
            variant.resources = self.intern(variant.resources.clone());
        }
    }

    pub fn get(&self, config: &Config, spec: &Arc<ResourceSpec>) -> Arc<ResourceRequest> {
        let mut resolved = self.resolved.borrow_mut();
        if resolved.len() >= MAX_RESOLVED {
            resolved.clear();
        }
        resolved.entry(spec.clone()).or_insert_with(|| Arc::new(config.resolve(spec))).clone()
    }

    /// For when a complex or a parallel environment has changed. Returns those that now mean something else.
    pub fn resolve_again(&mut self, old: &Config, new: &Config) -> HashSet<Arc<ResourceSpec>> {
        self.resolved.get_mut().clear();
        self.specs.values().filter(|spec| old.resolve(spec) != new.resolve(spec)).cloned().collect()
    }
}
