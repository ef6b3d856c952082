//! Takes a commit's messages to the runtime together. Sent one by one, each would wake the runtime's thread, and two
//! for one peer would be two writes.

use std::sync::Arc;

use model::api::Response;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use wire::link::{Downstream, Outbox};

use super::route::{Link, Route};

/// Something for a connection.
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
            Self::Close(links) => {
                for link in links {
                    link.outbox.close();
                }
            }
        }
    }
}

/// The handle of the task that puts messages into their outboxes.
pub struct MessageSender {
    runtime: Handle,
    commits: UnboundedSender<Vec<Message>>,
    task: JoinHandle<()>,
}

impl MessageSender {
    pub fn new(runtime: Handle) -> Self {
        let (commits, mut waiting) = unbounded_channel::<Vec<Message>>();
        let task = runtime.spawn(async move {
            while let Some(messages) = waiting.recv().await {
                for message in messages {
                    message.deliver();
                }
            }
        });
        Self { runtime, commits, task }
    }

    pub fn send(&self, messages: Vec<Message>) {
        if !messages.is_empty() {
            let _ = self.commits.send(messages);
        }
    }

    /// Returns once all is in its outbox, so that the connections can be closed behind it.
    pub fn finish(self) {
        drop(self.commits);
        let _ = self.runtime.block_on(self.task);
    }
}
