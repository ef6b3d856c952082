//! Events that nobody waits for. Waking the cluster's thread costs more than one of them does, so they reach it together.

use std::sync::mpsc::Sender;
use std::time::Duration;

use model::exec::Report;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use wire::agent::ClientEvent;
use wire::link::Upstream;

use crate::owner::Event;

const GATHERING: Duration = Duration::from_millis(50);

/// The way from the connections to the cluster's thread.
#[derive(Clone)]
pub struct Inlet {
    urgent: Sender<Event>,
    routine: UnboundedSender<Event>,
}

impl Inlet {
    /// On the runtime.
    pub fn new(events: Sender<Event>) -> Self {
        let ((routine, mut gathered), urgent) = (unbounded_channel(), events.clone());
        tokio::spawn(async move {
            while let Some(first) = gathered.recv().await {
                tokio::time::sleep(GATHERING).await;
                let all = [first].into_iter().chain(std::iter::from_fn(|| gathered.try_recv().ok()));
                all.for_each(|event| drop(events.send(event)));
            }
        });
        Self { urgent, routine }
    }

    pub fn send(&self, event: Event) {
        match event {
            Event::Client(ClientEvent::Gone(_))
            | Event::Heard(_, Upstream::ClientGone(_) | Upstream::Report(Report::Load(_) | Report::Usage(_)), _) => {
                drop(self.routine.send(event))
            }
            _ => drop(self.urgent.send(event)),
        }
    }
}
