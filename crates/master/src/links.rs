//! The links of hosts, into events.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use model::config::Config;
use tokio::io::AsyncRead;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_rustls::TlsAcceptor;
use wire::frame;
use wire::link::{self, Upstream};
use wire::lobby::{Lobby, Ticket};

use crate::Master;
use crate::inlet::Inlet;
use crate::owner::Event;
use crate::route::Link;

/// A request, and a little for its envelope.
const MAX_UPSTREAM_BYTES: usize = frame::MAX_REQUEST_BYTES + 4096;
/// How much of one link's messages may wait for the cluster, and what each counts for beyond its length.
const BACKLOG_BYTES: usize = 2 * MAX_UPSTREAM_BYTES;
const MESSAGE_BYTES: usize = 4096;

pub async fn serve_hosts(listener: TcpListener, tls: TlsAcceptor, master: Arc<Master>, inlet: Inlet) {
    let lobby = Lobby::default();
    for id in 1.. {
        match lobby.accept(&listener).await {
            Ok((stream, address, ticket)) => {
                let (tls, master, inlet) = (tls.clone(), master.clone(), inlet.clone());
                tokio::spawn(async move {
                    if let Err(error) = converse(id, (stream, ticket), &tls, (&master, &inlet)).await {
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

async fn converse(
    id: u64,
    (stream, ticket): (TcpStream, Ticket),
    tls: &TlsAcceptor,
    (master, inlet): (&Master, &Inlet),
) -> io::Result<()> {
    // Boxed, so that the handshake's state does not stay in every link's task.
    let (greeting, key, stream) = tokio::select! {
        accepted = Box::pin(link::accept(stream, tls)) => accepted?,
        // It is not logged, or a flood of connections would fill the disk.
        () = ticket.evicted() => return Ok(()),
    };
    drop(ticket);
    let host = greeting.host.clone();
    tracing::info!("{host} has connected");
    let ((mut reader, mut writer), (outbox, outgoing)) = (tokio::io::split(stream), link::outbox());
    let link = Arc::new(Link { id, greeting, key, outbox });
    inlet.send(Event::Linked(link.clone()));
    let reading = async {
        // An agent reports nothing, and may be silent for as long as its users are.
        let (mut is_execd, backlog) = (false, Arc::new(Semaphore::new(BACKLOG_BYTES)));
        loop {
            let patience = if is_execd { patience(&master.config.borrow(), &host) } else { Duration::MAX };
            let message = timeout_while_running(patience, receive(&mut reader, &backlog)).await;
            let (message, room) =
                message.ok_or_else(|| io::Error::other("it was silent for longer than max_unheard"))??;
            is_execd |= matches!(message, Upstream::Report(_));
            inlet.send(Event::Heard(link.clone(), message, room));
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
    inlet.send(Event::LinkLost(link));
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
fn patience(config: &Config, host: &str) -> Duration {
    let own = config.host_configs.get(host).and_then(|own| own.load_report_time.as_ref());
    let reports = own.unwrap_or(&config.global.load_report_time).value.duration().max(Duration::from_secs(1));
    config.global.max_unheard.value.duration().max(reports.saturating_mul(2)).min(Duration::from_secs(86_400))
}
