//! Takes a commit's messages to the runtime together. Sent one by one, each would wake the runtime's thread, and two
//! for one peer would be two writes.

use std::sync::Arc;

use model::api::Response;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use wire::link::{Downstream, Outbox};

use crate::route::{Link, Route};

pub enum Message {
    Respond(Route, Response),
    Send(Outbox<Downstream>, Downstream),
    Close(Vec<Arc<Link>>),
}

impl Message {
    fn deliver(self) {
        match self {
            Self::Respond(route, response) => route.respond(response),
            Self::Send(link, message) => link.send(message),
            Self::Close(links) => links.iter().for_each(|link| link.outbox.close()),
        }
    }
}

pub struct Courier {
    runtime: Handle,
    bags: UnboundedSender<Vec<Message>>,
    rounds: JoinHandle<()>,
}

impl Courier {
    pub fn new(runtime: Handle) -> Self {
        let (bags, mut waiting) = unbounded_channel::<Vec<Message>>();
        let rounds = runtime.spawn(async move {
            while let Some(bag) = waiting.recv().await {
                bag.into_iter().for_each(Message::deliver);
            }
        });
        Self { runtime, bags, rounds }
    }

    pub fn carry(&self, bag: Vec<Message>) {
        if !bag.is_empty() {
            let _ = self.bags.send(bag);
        }
    }

    /// Returns once all is in its outbox, so that the connections can be closed behind it.
    pub fn finish(self) {
        drop(self.bags);
        let _ = self.runtime.block_on(self.rounds);
    }
}
