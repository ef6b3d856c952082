//! What every host's daemon does: keep a link to the master, and serve its users. A login node needs no more.

use model::Name;
use tokio::signal::unix::{SignalKind, signal};
use tokio_rustls::TlsConnector;
use wire::Cell;
use wire::link::Downstream;

use crate::daemon::{Event, Events};
use crate::relay::Relay;

/// Starts the tasks that send the events of the link, of clients, and of a signal to stop.
pub fn start(cell: &Cell, host: &Name, tls: TlsConnector, events: Events) -> std::io::Result<()> {
    tokio::spawn(crate::uplink::maintain(cell.clone(), host.clone(), tls, events.clone()));
    let (listener, for_clients) = (wire::agent::listen(&cell.agent_socket(host))?, events.clone());
    tokio::spawn(wire::agent::serve(listener, move |event| for_clients.send(Event::Client(event))));
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        events.send(Event::Stop);
    });
    Ok(())
}

pub async fn run_alone(cell: &Cell, host: Name, tls: TlsConnector) -> std::io::Result<()> {
    let (events, mut inbox) = Events::channel();
    start(cell, &host, tls, events)?;
    let mut relay = Relay::new(host.clone());
    while let Some(event) = inbox.recv().await {
        match event {
            Event::Linked(link) => relay.set_link(Ok(link)),
            Event::Unlinked(problem) => relay.set_link(Err(problem)),
            Event::Client(event) => relay.pass_up(event),
            Event::Master(Downstream::Response { client, response }) => relay.pass_down(client, response),
            Event::Stop => break,
            _ => {}
        }
    }
    std::fs::remove_file(cell.agent_socket(&host))
}
