//! What jobs ask for: one copy of each request as it was typed, and the typed request that it resolves to.

use std::sync::Arc;

use foldhash::HashSet;
use model::config::Config;
use model::job::{Job, ResourceSpec};
use model::resource::ResourceRequest;

use super::interner::Interner;

#[derive(Default)]
pub struct Requests(Interner<ResourceSpec, Arc<ResourceRequest>>);

impl Requests {
    pub fn intern(&mut self, config: &Config, spec: Arc<ResourceSpec>) -> Arc<ResourceSpec> {
        self.0.intern(spec, |spec| Arc::new(config.resolve(spec)))
    }

    pub fn intern_those_of(&mut self, config: &Config, job: &mut Job) {
        job.spec.resources = self.intern(config, job.spec.resources.clone());
        for variant in &mut job.variants {
            variant.resources = self.intern(config, variant.resources.clone());
        }
    }

    /// One that has not been interned is resolved anew each time.
    pub fn get(&self, config: &Config, spec: &Arc<ResourceSpec>) -> Arc<ResourceRequest> {
        match self.0.derived(spec) {
            Some(request) => request.clone(),
            None => Arc::new(config.resolve(spec)),
        }
    }

    /// For when a complex or a parallel environment has changed. Returns those that now mean something else.
    pub fn resolve_again(&mut self, config: &Config) -> HashSet<Arc<ResourceSpec>> {
        let mut changed = HashSet::default();
        for (spec, request) in self.0.iter_mut() {
            let new = config.resolve(spec);
            if new != **request {
                *request = Arc::new(new);
                changed.insert(spec.clone());
            }
        }
        changed
    }
}
