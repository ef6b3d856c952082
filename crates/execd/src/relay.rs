//! Passing users' requests up the link, and the answers back.

use std::collections::HashMap;

use model::Name;
use model::api::{Refusal, Response};
use wire::agent::ClientEvent;
use wire::link::{Outbox, Upstream};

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

    pub fn pass_down(&self, client: u64, response: Response) {
        if let Some(client) = self.clients.get(&client) {
            client.send(response);
        }
    }
}
