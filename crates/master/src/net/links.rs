//! The links of hosts, into events.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use model::config::Config;
use tokio::io::AsyncRead;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_rustls::TlsAcceptor;
use wire::link::{self, Upstream};
use wire::unauthenticated::{Unauthenticated, UnauthenticatedSlot};
use wire::{frame, last_release};

use super::event_queue::EventQueue;
use super::route::Link;
use crate::event::Event;
use crate::shared::Master;

/// A request, and a little for its envelope.
const MAX_UPSTREAM_BYTES: usize = frame::MAX_REQUEST_BYTES + 4096;
/// How much of one link's messages may wait for the cluster, and what each counts for beyond its length.
const BACKLOG_BYTES: usize = 2 * MAX_UPSTREAM_BYTES;
const MESSAGE_BYTES: usize = 4096;

pub async fn serve_hosts(listener: TcpListener, tls: TlsAcceptor, master: Arc<Master>, queue: EventQueue) {
    let unauthenticated = Unauthenticated::default();
    for id in 1.. {
        match unauthenticated.accept(&listener).await {
            Ok((stream, address, slot)) => {
                let tls = tls.clone();
                let master = master.clone();
                let queue = queue.clone();
                tokio::spawn(async move {
                    if let Err(error) = serve_link(id, stream, slot, &tls, &master, &queue).await {
                        tracing::warn!("refused the connection from {address}: {error}");
                    }
                });
            }
            Err(error) => {
                tracing::warn!("cannot accept a host: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn serve_link(
    id: u64,
    stream: TcpStream,
    slot: UnauthenticatedSlot,
    tls: &TlsAcceptor,
    master: &Master,
    queue: &EventQueue,
) -> io::Result<()> {
    // Boxed, so that the handshake's state does not stay in every link's task.
    let (greeting, key, stream) = tokio::select! {
        accepted = Box::pin(link::accept(stream, tls)) => accepted?,
        // It is not logged, or a flood of connections would fill the disk.
        () = slot.evicted() => return Ok(()),
    };
    drop(slot);
    let host = greeting.host.clone();
    match greeting.version.as_str() {
        "" => tracing::info!("{host} has connected, with a daemon of the last release"),
        version => tracing::info!("{host} has connected, with version {version}"),
    }
    let (mut reader, mut writer) = tokio::io::split(stream);
    let (outbox, mut outgoing) = link::outbox();
    if last_release::is_peer(&greeting) {
        outgoing.rewrite = last_release::substitute;
    }
    let link = Arc::new(Link { id, greeting, key, outbox });
    queue.send(Event::Linked(link.clone()));
    let reading = async {
        // An agent reports nothing, and may be silent for as long as its users are.
        let mut is_execd = false;
        let backlog = Arc::new(Semaphore::new(BACKLOG_BYTES));
        loop {
            let timeout = if is_execd { silence_timeout(&master.config.borrow(), &host) } else { Duration::MAX };
            let message = timeout_while_running(timeout, receive(&mut reader, &backlog)).await;
            let (message, room) =
                message.ok_or_else(|| io::Error::other("it was silent for longer than max_unheard"))??;
            is_execd |= matches!(message, Upstream::Report(_));
            queue.send(Event::Received(link.clone(), message, room));
        }
    };
    let ended: io::Result<()> = tokio::select! {
        ended = reading => ended,
        ended = outgoing.write_to(&mut writer, |_| {}) => ended,
    };
    match ended {
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => tracing::warn!("{host} is lost: {error}"),
        _ => tracing::info!("{host} has disconnected"),
    }
    queue.send(Event::LinkLost(link));
    Ok(())
}

/// Like a time-out, but a pause of this process counts for a quarter of `limit` at most, however long it was.
async fn timeout_while_running<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    const PARTS: u32 = 4;
    let mut future = std::pin::pin!(future);
    for _ in 0..PARTS {
        if let Ok(output) = tokio::time::timeout(limit / PARTS, &mut future).await {
            return Some(output);
        }
    }
    None
}

/// Reads on only while the link's backlog has room. A message holds its share until the cluster has dealt with it.
async fn receive(
    reader: &mut (impl AsyncRead + Unpin),
    backlog: &Arc<Semaphore>,
) -> io::Result<(Upstream, OwnedSemaphorePermit)> {
    let length = frame::receive_length(reader, MAX_UPSTREAM_BYTES).await?;
    let room = backlog.clone().acquire_many_owned((length + MESSAGE_BYTES) as u32).await.map_err(io::Error::other)?;
    Ok((frame::receive_body(reader, length, wire::decoders::upstream).await?, room))
}

/// A host is never given up for keeping to its own `load_report_time`.
fn silence_timeout(config: &Config, host: &str) -> Duration {
    let reports = config.for_host(host).load_report_time.value.duration().max(Duration::from_secs(1));
    config.global.max_unheard.value.duration().max(reports.saturating_mul(2)).min(Duration::from_secs(86_400))
}
