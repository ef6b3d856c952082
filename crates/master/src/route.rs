//! The ways back to clients and hosts.

use model::Name;
use model::api::Response;
use wire::link::{Downstream, Outbox};

/// One host's connection. A host that connects again has another.
#[derive(Clone, Debug)]
pub struct Link {
    pub id: u64,
    pub host: Name,
    pub outbox: Outbox<Downstream>,
}

/// A client, by the link that it calls through (0 for the master's own socket) and its agent's number for it.
pub type ClientKey = (u64, u64);

#[derive(Clone, Debug)]
pub enum Route {
    Local(Outbox<Response>),
    Remote { link: Outbox<Downstream>, client: u64 },
}

impl Route {
    pub fn respond(&self, response: Response) {
        match self {
            Self::Local(outbox) => outbox.send(response),
            Self::Remote { link, client } => link.send(Downstream::Response { client: *client, response }),
        }
    }

    pub fn close(&self) {
        match self {
            Self::Local(outbox) => outbox.close(),
            Self::Remote { link, .. } => link.close(),
        }
    }
}
