//! The jobs that recent submissions have made, so that one that is sent again makes no second job.

use std::collections::VecDeque;

use model::change::SubmitRecord;
use model::{JobId, Span};

#[derive(Default)]
pub struct SubmitRecords {
    /// By uid and idempotency key. It is only looked up, so its order decides nothing.
    jobs: foldhash::HashMap<(u32, u64), JobId>,
    oldest_first: VecDeque<SubmitRecord>,
}

impl SubmitRecords {
    pub fn job_of(&self, uid: u32, idempotency_key: u64) -> Option<JobId> {
        self.jobs.get(&(uid, idempotency_key)).copied()
    }

    pub fn add(&mut self, record: SubmitRecord) {
        while let Some(old) = self.oldest_first.front()
            && record.displaces(old.time, self.jobs.len())
        {
            self.jobs.remove(&(old.uid, old.token));
            self.oldest_first.pop_front();
        }
        self.jobs.insert((record.uid, record.token), record.job);
        self.oldest_first.push_back(record);
    }

    pub fn oldest_first(&self) -> impl Iterator<Item = &SubmitRecord> {
        self.oldest_first.iter()
    }

    /// Follows a step of the wall clock.
    pub fn shift(&mut self, by: Span) {
        for record in &mut self.oldest_first {
            record.time = record.time + by;
        }
    }
}

impl FromIterator<SubmitRecord> for SubmitRecords {
    fn from_iter<I: IntoIterator<Item = SubmitRecord>>(oldest_first: I) -> Self {
        let mut records = Self::default();
        for record in oldest_first {
            records.add(record);
        }
        records
    }
}
