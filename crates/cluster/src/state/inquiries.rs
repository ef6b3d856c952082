//! The questions of clients that hosts have been asked and have not answered.

use std::collections::BTreeMap;

use model::{Name, Timestamp};

use crate::boundary::ClientId;

#[derive(Default)]
pub struct Inquiries {
    /// By ticket: who waits, and for which host.
    open: BTreeMap<u64, (ClientId, Name)>,
    last_ticket: u64,
}

impl Inquiries {
    /// Returns the ticket. Tickets follow the clock, so an answer to an earlier master's question matches none.
    pub fn open(&mut self, client: ClientId, host: Name, now: Timestamp) -> u64 {
        self.last_ticket = (self.last_ticket + 1).max(now.0.unsigned_abs().saturating_mul(1000));
        self.open.insert(self.last_ticket, (client, host));
        self.last_ticket
    }

    pub fn was_put_to(&self, ticket: u64, host: &Name) -> bool {
        self.open.get(&ticket).is_some_and(|(_, asked)| asked == host)
    }

    pub fn close(&mut self, ticket: u64) -> Option<(ClientId, Name)> {
        self.open.remove(&ticket)
    }
}
