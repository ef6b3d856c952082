//! Passing users' requests up the link, and the answers back.

use std::collections::HashMap;

use model::Name;
use model::api::{Refusal, Response};
use model::exec::Order;

use crate::agent::ClientEvent;
use crate::frame;
use crate::link::{Downstream, Outbox, Upstream};
use crate::uplink::LinkEvent;

/// Stands between a host's clients and its link to the master.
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
        for (_, client) in self.clients.drain() {
            client.close();
        }
    }

    pub fn pass_up(&mut self, event: ClientEvent) {
        match (event, &self.link) {
            // Its defaults are now written out, and the master ends the link of a host that sends too much at once.
            (ClientEvent::Request { client, owner, request, outbox }, Ok(link)) => match frame::of_request(&request) {
                Ok(_) => {
                    self.clients.insert(client, outbox);
                    link.send(Upstream::Request { client, owner, request });
                }
                Err(refusal) => outbox.send(Response::Refusal(refusal)),
            },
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

#[cfg(test)]
mod tests {
    use model::api::Request;
    use model::job::Owner;

    use super::*;
    use crate::link::outbox;

    /// What was sent, up to the closing of the outbox.
    async fn sent<T: crate::link::Message>(outgoing: crate::link::Outgoing<T>) -> Vec<u8> {
        let mut bytes = Vec::new();
        outgoing.write_to(&mut bytes, |_| {}).await.unwrap();
        bytes
    }

    #[tokio::test]
    async fn a_request_that_the_master_would_end_the_link_for_is_refused_here() {
        let ((link, upward), (outbox, answers), mut relay) = (outbox(), outbox(), Relay::new("node".into()));
        relay.set_link(Ok(link));
        let owner = Owner { user: "ann".into(), uid: 1, group: "lab".into(), gid: 1 }.into();
        let request = Request::IdleSlots { host: "x".repeat(frame::MAX_REQUEST_BYTES).into() };
        relay.pass_up(ClientEvent::Request { client: 1, owner, request, outbox });
        drop(relay);
        assert!(sent(upward).await.is_empty());
        assert!(String::from_utf8_lossy(&sent(answers).await).contains("the limit is 32 MiB"));
    }
}
