//! Passing users' requests up the link, and the answers back.

use std::collections::HashMap;

use model::Name;
use model::api::{Refusal, Response};
use model::exec::Order;

use crate::agent::ClientEvent;
use crate::link::{Downstream, Outbox, Upstream};
use crate::uplink::LinkEvent;

pub struct Relay {
    host: Name,
    /// Or why there is none.
    link: Result<Outbox<Upstream>, String>,
    clients: HashMap<u64, Outbox<Response>>,
}

impl Relay {
    pub fn new(host: Name) -> Self {
        Self { host, link: Err("it has only just started".into()), clients: HashMap::new() }
    }

    pub fn link(&self) -> Option<&Outbox<Upstream>> {
        self.link.as_ref().ok()
    }

    /// Returns what is for an execd.
    pub fn follow(&mut self, event: LinkEvent) -> Option<Order> {
        match event {
            LinkEvent::Linked(link) => self.set_link(Ok(link)),
            LinkEvent::Unlinked(problem) => self.set_link(Err(problem)),
            LinkEvent::Message(Downstream::Response { client, response }) => self.pass_down(client, response),
            LinkEvent::Message(Downstream::Order(order)) => return Some(order),
            LinkEvent::Message(_) => {}
        }
        None
    }

    /// Clients of the old link are cut off, so that they ask again or watch anew.
    pub fn set_link(&mut self, link: Result<Outbox<Upstream>, String>) {
        self.link = link;
        self.clients.drain().for_each(|(_, client)| client.close());
    }

    pub fn pass_up(&mut self, event: ClientEvent) {
        match (event, &self.link) {
            (ClientEvent::Request { client, owner, request, outbox }, Ok(link)) => {
                self.clients.insert(client, outbox);
                link.send(Upstream::Request { client, owner, request });
            }
            (ClientEvent::Request { outbox, .. }, Err(problem)) => {
                outbox
                    .send(Response::Refusal(Refusal::Unavailable(format!("{} cannot reach it: {problem}", self.host))));
            }
            (ClientEvent::Gone(client), link) => {
                if let (Some(_), Ok(link)) = (self.clients.remove(&client), link) {
                    link.send(Upstream::ClientGone(client));
                }
            }
        }
    }

    fn pass_down(&self, client: u64, response: Response) {
        if let Some(client) = self.clients.get(&client) {
            client.send(response);
        }
    }
}
