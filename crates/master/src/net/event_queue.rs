//! Events that nobody waits for. Waking the cluster's thread costs more than one of them does, so they reach it together.

use std::sync::mpsc::Sender;
use std::time::Duration;

use model::exec::Report;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use wire::agent::ClientEvent;
use wire::link::Upstream;

use crate::event::Event;

const BATCHING_DELAY: Duration = Duration::from_millis(50);

/// The way from the connections to the cluster's thread.
#[derive(Clone)]
pub struct EventQueue {
    urgent: Sender<Event>,
    routine: UnboundedSender<Event>,
}

impl EventQueue {
    /// On the runtime.
    pub fn new(events: Sender<Event>) -> Self {
        let urgent = events.clone();
        let (routine, mut waiting) = unbounded_channel();
        tokio::spawn(async move {
            while let Some(first) = waiting.recv().await {
                tokio::time::sleep(BATCHING_DELAY).await;
                let _ = events.send(first);
                while let Ok(event) = waiting.try_recv() {
                    let _ = events.send(event);
                }
            }
        });
        Self { urgent, routine }
    }

    pub fn send(&self, event: Event) {
        match event {
            Event::Client(ClientEvent::Gone(_))
            | Event::Received(_, Upstream::ClientGone(_) | Upstream::Report(Report::Load(_) | Report::Usage(_)), _) => {
                drop(self.routine.send(event))
            }
            _ => drop(self.urgent.send(event)),
        }
    }
}
