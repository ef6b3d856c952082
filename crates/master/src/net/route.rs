//! The ways back to clients and hosts.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use cluster::ClientId;
use model::Name;
use model::api::Response;
use wire::link::{Downstream, Greeting, Outbox};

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

/// The way back to one client.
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

/// The clients and links of one term.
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
        let client = self.ids.remove(&key)?;
        self.clients.remove(&client);
        Some(client)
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
    pub fn accepts_report(&mut self, link: &Arc<Link>, is_hello: bool) -> bool {
        match self.hosts.get(&link.greeting.host) {
            Some(current) if current.id == link.id => return true,
            current if is_hello && current.is_none_or(|current| current.id < link.id) => {
                if let Some(old) = self.hosts.insert(link.greeting.host.clone(), link.clone()) {
                    old.outbox.close();
                }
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
        for link in self.links() {
            link.outbox.close();
        }
        for route in self.clients.values() {
            if let Route::Local(outbox) = route {
                outbox.close();
            }
        }
    }

    pub fn to_client(&self, client: ClientId) -> Option<Route> {
        self.clients.get(&client).cloned()
    }

    /// The link of the host's execd.
    pub fn to_host(&self, host: &str) -> Option<&Arc<Link>> {
        self.hosts.get(host)
    }
}
