//! The ways back to clients and hosts.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use cluster::{ClientId, Effect};
use model::Name;
use model::api::Response;
use wire::link::{Downstream, Greeting, Outbox};

use crate::commit::{Delivery, Errand};
use crate::courier::Message;

/// One host's connection. A host that connects again has another.
#[derive(Debug)]
pub struct Link {
    pub id: u64,
    pub greeting: Greeting,
    /// The public key in its certificate.
    pub key: Vec<u8>,
    pub outbox: Outbox<Downstream>,
}

/// A client, by the link that it calls through (0 for the master's own socket) and its agent's number for it.
pub type ClientKey = (u64, u64);

#[derive(Clone, Debug)]
pub enum Route {
    Local(Outbox<Response>),
    Web(tokio::sync::mpsc::UnboundedSender<Response>),
    Remote { link: Outbox<Downstream>, client: u64 },
}

impl Route {
    pub fn respond(&self, response: Response) {
        match self {
            Self::Local(outbox) => outbox.send(response),
            Self::Web(sender) => drop(sender.send(response)),
            Self::Remote { link, client } => link.send(Downstream::Response { client: *client, response }),
        }
    }
}

#[derive(Default)]
pub struct Routes {
    ids: BTreeMap<ClientKey, ClientId>,
    clients: HashMap<ClientId, Route>,
    last_client: u64,
    admitted: HashMap<u64, Arc<Link>>,
    /// The link on which each host last said hello. An order made before that never reaches a later link.
    hosts: HashMap<Name, Arc<Link>>,
}

impl Routes {
    pub fn enter(&mut self, key: ClientKey, route: &Route) -> ClientId {
        *self.ids.entry(key).or_insert_with(|| {
            self.last_client += 1;
            self.clients.insert(ClientId(self.last_client), route.clone());
            ClientId(self.last_client)
        })
    }

    pub fn client(&self, key: ClientKey) -> Option<(ClientId, &Route)> {
        let id = *self.ids.get(&key)?;
        Some((id, self.clients.get(&id)?))
    }

    pub fn leave(&mut self, key: ClientKey) -> Option<ClientId> {
        self.ids.remove(&key).inspect(|client| drop(self.clients.remove(client)))
    }

    pub fn clients_of(&self, link: &Link) -> Vec<ClientKey> {
        self.ids.range((link.id, 0)..=(link.id, u64::MAX)).map(|(&key, _)| key).collect()
    }

    pub fn admit(&mut self, link: Arc<Link>) {
        self.admitted.insert(link.id, link);
    }

    pub fn is_admitted(&self, link: &Link) -> bool {
        self.admitted.contains_key(&link.id)
    }

    pub fn links(&self) -> impl Iterator<Item = &Arc<Link>> {
        self.admitted.values()
    }

    /// Whether a report counts. A hello makes a newer link the host's; a link that is not the host's is closed.
    pub fn speaks_for_host(&mut self, link: &Arc<Link>, is_hello: bool) -> bool {
        match self.hosts.get(&link.greeting.host) {
            Some(current) if current.id == link.id => return true,
            current if is_hello && current.is_none_or(|current| current.id < link.id) => {
                self.hosts.insert(link.greeting.host.clone(), link.clone()).inspect(|old| old.outbox.close());
                return true;
            }
            _ => link.outbox.close(),
        }
        false
    }

    /// Returns whether it was the link of the host's execd.
    pub fn lose(&mut self, link: &Link) -> bool {
        self.admitted.remove(&link.id);
        let host = &link.greeting.host;
        self.hosts.get(host).is_some_and(|current| current.id == link.id) && self.hosts.remove(host).is_some()
    }

    pub fn close_all(&self) {
        self.links().for_each(|link| link.outbox.close());
        self.clients.values().for_each(|route| {
            if let Route::Local(outbox) = route {
                outbox.close();
            }
        });
    }

    /// Nothing if the client or the host has gone.
    pub fn address(&self, effect: Effect) -> Option<Delivery> {
        let client = |id| self.clients.get(&id).cloned();
        let host = |name: Name| self.hosts.get(&name).map(|link| link.outbox.clone());
        Some(match effect {
            Effect::Respond(id, response) => Message::Respond(client(id)?, response).into(),
            Effect::Order(name, order) => Message::Send(host(name)?, Downstream::Order(order)).into(),
            Effect::Start(name, launch) => Delivery::Start(host(name)?, launch),
            Effect::Disconnect(name) => {
                Message::Close(self.links().filter(|link| link.greeting.host == name).cloned().collect()).into()
            }
            Effect::Complete { client: id, details, query, reader } => {
                Delivery::Errand(Errand::Complete { route: client(id)?, details, query, reader })
            }
            Effect::History(id, query) => Delivery::Errand(Errand::History(client(id)?, query)),
            Effect::Recall(job) => Delivery::Errand(Errand::Recall(job)),
            Effect::Mail(mail) => Delivery::Errand(Errand::Mail(mail)),
            Effect::StopMaster => Delivery::Errand(Errand::Stop),
        })
    }
}
