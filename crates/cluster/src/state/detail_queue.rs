//! The requests for details of jobs that are being answered a slice at a time.

use std::collections::VecDeque;

use foldhash::HashMap;
use model::api::{Caller, DetailQuery, Details, Refusal};
use model::reason::Fit;
use model::{JobId, TaskRange};
use scheduler::{ClassKey, Listing, PartialExplanation};

use crate::boundary::ClientId;

/// One request, and its answer so far.
pub struct PendingDetails {
    pub client: ClientId,
    pub caller: Caller,
    pub query: DetailQuery,
    /// The jobs that are still to be added.
    pub left: VecDeque<Result<(JobId, Option<TaskRange>), Refusal>>,
    pub details: Details,
    /// Made by the first slice.
    pub listing: Option<Listing>,
    /// The fits that have been worked out for it, and for how many jobs.
    pub fits: HashMap<ClassKey, Fit>,
    pub explained_jobs: usize,
    /// Of the first job that is left.
    pub explanation: PartialExplanation,
}

/// Users take turns, so one who asks much or often delays only themselves. No user's list is empty.
#[derive(Default)]
pub struct DetailQueue(VecDeque<VecDeque<PendingDetails>>);

impl DetailQueue {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// It goes behind its user's other requests.
    pub fn add(&mut self, pending: PendingDetails) {
        let uid = pending.caller.owner.uid;
        match self.0.iter_mut().find(|own| own[0].caller.owner.uid == uid) {
            Some(own) => own.push_back(pending),
            None => self.0.push_back([pending].into()),
        }
    }

    /// The first request of the user whose turn it is. That user then goes to the back.
    pub fn next(&mut self) -> Option<PendingDetails> {
        let mut own = self.0.pop_front()?;
        let next = own.pop_front();
        if !own.is_empty() {
            self.0.push_back(own);
        }
        next
    }

    pub fn forget(&mut self, client: ClientId) {
        for own in &mut self.0 {
            own.retain(|pending| pending.client != client);
        }
        self.0.retain(|own| !own.is_empty());
    }
}
