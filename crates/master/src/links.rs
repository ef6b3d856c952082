//! Connections into events: clients on the master's own host, and the links of other hosts.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use model::Name;
use model::api::Caller;
use model::config::Config;
use model::job::Owner;
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use wire::agent::ClientEvent;
use wire::frame;
use wire::link::{self, Upstream};

use crate::owner::Event;
use crate::route::{Link, Route};

/// A request, and a little for its envelope.
const MAX_UPSTREAM_BYTES: usize = frame::MAX_REQUEST_BYTES + 4096;

pub async fn serve_clients(listener: UnixListener, host: Name, events: Sender<Event>) {
    wire::agent::serve(listener, move |event| {
        let _ = events.send(match event {
            ClientEvent::Request { client, owner, request, outbox } => {
                Event::Request { key: (0, client), route: Route::Local(outbox), caller: caller(&owner, &host), request }
            }
            ClientEvent::Gone(client) => Event::ClientGone((0, client)),
        });
    })
    .await;
}

fn caller(owner: &Owner, host: &Name) -> Arc<Caller> {
    Arc::new(Caller { owner: owner.clone(), host: host.clone() })
}

pub async fn serve_hosts(
    listener: TcpListener,
    tls: TlsAcceptor,
    events: Sender<Event>,
    config: watch::Receiver<Arc<Config>>,
) {
    for id in 1.. {
        match listener.accept().await {
            Ok((stream, address)) => {
                let (tls, events, config) = (tls.clone(), events.clone(), config.clone());
                tokio::spawn(async move {
                    if let Err(error) = converse(id, stream, &tls, &events, &config).await {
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
    stream: TcpStream,
    tls: &TlsAcceptor,
    events: &Sender<Event>,
    config: &watch::Receiver<Arc<Config>>,
) -> io::Result<()> {
    let (host, stream) = link::accept(stream, tls).await?;
    tracing::info!("{host} has connected");
    let ((mut reader, mut writer), (outbox, outgoing)) = (tokio::io::split(stream), link::outbox());
    let link = Arc::new(Link { id, host: host.clone(), outbox });
    let reading = async {
        // An agent reports nothing, and may be silent for as long as its users are.
        let mut is_execd = false;
        loop {
            let patience = if is_execd { patience(&config.borrow(), &host) } else { Duration::MAX };
            let message = tokio::time::timeout(
                patience,
                frame::receive(&mut reader, MAX_UPSTREAM_BYTES, wire::decoders::upstream),
            )
            .await;
            let _ = events.send(
                match message.map_err(|_| io::Error::other("it was silent for longer than max_unheard"))?? {
                    Upstream::Report(report) => {
                        is_execd = true;
                        Event::Report { link: link.clone(), report }
                    }
                    Upstream::Request { client, owner, request } => {
                        let route = Route::Remote { link: link.outbox.clone(), client };
                        Event::Request { key: (id, client), route, caller: caller(&owner, &host), request }
                    }
                    Upstream::ClientGone(client) => Event::ClientGone((id, client)),
                },
            );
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
    let _ = events.send(Event::LinkLost(link));
    Ok(())
}

/// A host is never given up for keeping to its own `load_report_time`.
fn patience(config: &Config, host: &str) -> Duration {
    let own = config.host_configs.get(host).and_then(|own| own.load_report_time.as_ref());
    let reports = own.unwrap_or(&config.global.load_report_time).value.duration().max(Duration::from_secs(1));
    config.global.max_unheard.value.duration().max(reports.saturating_mul(2)).min(Duration::from_secs(86_400))
}
