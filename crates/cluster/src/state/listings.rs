//! The listings that clients wait for, or are part of the way through.

use std::collections::{BTreeMap, VecDeque};

use model::api::StatusQuery;
use scheduler::Listing;

use crate::boundary::ClientId;

/// First pages and later ones wait apart, so that a long listing and those who poll cannot starve each other.
#[derive(Clone, Copy)]
pub enum Page {
    First,
    Later,
}

#[derive(Default)]
pub struct Listings {
    /// By [`Page`].
    asked: [VecDeque<(ClientId, Box<StatusQuery>)>; 2],
    /// How far each client that lists in pages has come.
    begun: BTreeMap<ClientId, Listing>,
    was_deferred: bool,
}

impl Listings {
    pub fn ask(&mut self, client: ClientId, query: Box<StatusQuery>) {
        let page = if self.begun.contains_key(&client) { Page::Later } else { Page::First };
        self.asked[page as usize].push_back((client, query));
    }

    pub fn any_waits(&self) -> bool {
        self.asked.iter().any(|queue| !queue.is_empty())
    }

    /// Whether this batch leaves questions unanswered. One whose changes they would delay does, unless the last one did.
    pub fn defer(&mut self, would_delay_changes: bool) -> bool {
        self.was_deferred = would_delay_changes && !self.was_deferred;
        self.was_deferred
    }

    pub fn next(&mut self, page: Page) -> Option<(ClientId, Box<StatusQuery>)> {
        self.asked[page as usize].pop_front()
    }

    pub fn take_begun(&mut self, client: ClientId) -> Option<Listing> {
        self.begun.remove(&client)
    }

    pub fn keep_begun(&mut self, client: ClientId, listing: Listing) {
        self.begun.insert(client, listing);
    }

    pub fn forget(&mut self, client: ClientId) {
        self.begun.remove(&client);
        for queue in &mut self.asked {
            queue.retain(|(asker, _)| *asker != client);
        }
    }
}
