//! The payloads of the tasks that are about to be launched.

use std::collections::HashMap;
use std::sync::Arc;

use model::JobId;
use model::job::Payload;
use store::Store;

use crate::services::lookup::size_in_bytes;

/// About how much of the latest is kept at hand: a job often starts at once, and an array's tasks all need the same.
const CACHE_BYTES: usize = 1 << 20;

/// The latest payloads, in front of the store.
#[derive(Default)]
pub struct PayloadCache {
    recent: HashMap<JobId, Arc<Payload>>,
    bytes: usize,
}

impl PayloadCache {
    pub fn keep(&mut self, job: JobId, payload: Arc<Payload>) {
        self.make_room();
        self.insert(job, payload);
    }

    fn make_room(&mut self) {
        if self.bytes > CACHE_BYTES {
            self.recent.clear();
            self.bytes = 0;
        }
    }

    fn insert(&mut self, job: JobId, payload: Arc<Payload>) {
        self.bytes += size_in_bytes(&payload);
        self.recent.insert(job, payload);
    }

    /// One that must be read is read together with those of the jobs that come `next`.
    pub fn get(&mut self, store: &Store, job: JobId, next: &[JobId]) -> store::Result<Arc<Payload>> {
        if !self.recent.contains_key(&job) {
            self.make_room();
            let others = next.iter().take(4 * Store::PAYLOADS_AT_ONCE).filter(|job| !self.recent.contains_key(job));
            let wanted: Vec<JobId> = [job].into_iter().chain(others.copied()).take(Store::PAYLOADS_AT_ONCE).collect();
            for (id, payload) in store.payloads(&wanted)? {
                match payload {
                    Ok(payload) => self.insert(id, Arc::new(payload)),
                    Err(error) if id == job => return Err(error),
                    Err(_) => {}
                }
            }
        }
        let missing = || store::Error::Damaged(format!("the script and variables of job {job} are missing"));
        self.recent.get(&job).cloned().ok_or_else(missing)
    }
}
