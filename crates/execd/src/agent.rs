//! What every host's daemon does: keep a link to the master, and serve its users. A login node needs no more.

use cell::Cell;
use model::Name;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use wire::identity::HostIdentity;
use wire::relay::Relay;
use wire::uplink::Uplink;

use crate::event::{Event, Events};

/// Starts the tasks that send the events of the link, of clients, and of a signal to stop.
pub fn start(cell: &Cell, host: &Name, identity: HostIdentity, events: Events) -> std::io::Result<()> {
    let (limits, current_limits) = watch::channel(Default::default());
    let for_link = events.clone();
    let sink = move |event| for_link.send(Event::Link(event));
    tokio::spawn(Uplink { cell: cell.clone(), identity: watch::Sender::new(identity), limits, sink }.maintain());
    let listener = wire::agent::listen(&cell.agent_socket(host))?;
    let for_clients = events.clone();
    tokio::spawn(wire::agent::serve(listener, current_limits, move |event| for_clients.send(Event::Client(event))));
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        events.send(Event::Stop);
    });
    Ok(())
}

pub async fn run_alone(cell: &Cell, host: Name, identity: HostIdentity) -> std::io::Result<()> {
    let (events, mut inbox) = Events::channel();
    start(cell, &host, identity, events)?;
    let mut relay = Relay::new(host.clone());
    while let Some(event) = inbox.recv().await {
        match event {
            Event::Link(event) => _ = relay.follow(event),
            Event::Client(event) => relay.pass_up(event),
            Event::Stop => break,
            _ => {}
        }
    }
    std::fs::remove_file(cell.agent_socket(&host))
}
