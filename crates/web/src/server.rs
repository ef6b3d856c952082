//! Sockets. The number of connections is bounded, and so is the time that one may take to say what it wants.

use std::io;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::{Router, middleware};
use cell::Cell;
use cell::files::at;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use model::api::WebState;
use model::config::{UserLimits, WebListener};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use wire::unauthenticated::{Unauthenticated, UnauthenticatedSlot};

use crate::connection::Connection;
use crate::problem::Problem;
use crate::settings::{Identity, Settings};
use crate::site::BODY_BYTES;
use crate::site::Site;
use crate::{Master, Web, api, guard, metrics, pages, port};

const GREETING_TIME: Duration = Duration::from_secs(30);

const RETRY_PAUSE: Duration = Duration::from_secs(5);
/// An accept fails for want of descriptors, and would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub async fn run(
    web: &Arc<Web>,
    master: &Arc<dyn Master>,
    cell: &Cell,
    settings: &Settings,
    limits: &watch::Receiver<UserLimits>,
) {
    let (address, listener, tls) = loop {
        let cell = cell.clone();
        let own = settings.clone();
        let opened = spawn_blocking(move || open(&cell, &own)).await.unwrap_or_else(|error| Err(error.into()));
        match opened.and_then(|(socket, tls)| Ok((socket.local_addr()?, TcpListener::from_std(socket)?, tls))) {
            Ok(opened) => break opened,
            Err(error) => web.set_state(WebState::Failed(error.to_string())),
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    };
    let is_exposed = port::can_be_taken_over(settings, address.port());
    // A port that the site chose may have a proxy before it, whose processes are not the users'.
    let is_guarded = is_exposed && settings.address.port() == 0;
    if is_exposed && !is_guarded {
        web.set_warning(Some(WebListener::takeover_warning(address)));
    }
    web.set_state(WebState::Serving { url: settings.url(address) });
    // A master that nobody visits builds no OpenAPI document.
    let router = LazyLock::new(|| {
        routes(Site::new(web.clone(), master.clone(), cell.clone(), settings.clone(), limits.clone()))
    });
    let unauthenticated = Unauthenticated::default();
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = unauthenticated.accept(&listener) => match accepted {
                Ok((stream, _, slot)) => {
                    connections.spawn(converse(stream, slot, is_guarded, tls.clone(), Router::clone(&router)));
                }
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            },
        }
    }
}

fn open(cell: &Cell, settings: &Settings) -> io::Result<(std::net::TcpListener, Option<TlsAcceptor>)> {
    let tls = settings.tls.as_ref().map(acceptor).transpose()?;
    let listener = port::listen(cell, settings)?;
    listener.set_nonblocking(true)?;
    Ok((listener, tls))
}

fn acceptor(Identity { certificate, key }: &Identity) -> io::Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.map_err(|error| at(certificate, io::Error::other(error)))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| at(key, io::Error::other(error)))?;
    let config = ServerConfig::builder_with_provider(wire::identity::provider_for_all().into())
        .with_protocol_versions(&[&tokio_rustls::rustls::version::TLS13])
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret));
    Ok(Arc::new(config.map_err(|error| at(certificate, io::Error::other(error)))?).into())
}

fn routes(site: Arc<Site>) -> Router {
    Router::new()
        .merge(api::routes())
        .merge(metrics::routes())
        .merge(pages::routes())
        .fallback(async || Problem::not_found("there is nothing at this address"))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this address takes another method")
        })
        .layer(DefaultBodyLimit::max(BODY_BYTES))
        .layer(middleware::from_fn_with_state(site.clone(), guard::guard))
        .with_state(site)
}

async fn converse(
    stream: TcpStream,
    slot: UnauthenticatedSlot,
    is_guarded: bool,
    tls: Option<TlsAcceptor>,
    router: Router,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let guarded_ends = if is_guarded { Some((stream.peer_addr()?, stream.local_addr()?)) } else { None };
    let evicted = slot.evicted();
    let connection = Arc::new(Connection::new(slot, guarded_ends));
    let serving = async {
        match tls {
            Some(tls) => {
                let stream = tokio::time::timeout(GREETING_TIME, tls.accept(stream)).await??;
                speak_http(stream, connection, router).await
            }
            None => speak_http(stream, connection, router).await,
        }
    };
    tokio::select! {
        ended = serving => ended,
        () = evicted => Ok(()),
    }
}

async fn speak_http(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    connection: Arc<Connection>,
    router: Router,
) -> io::Result<()> {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<Incoming>| {
        request.extensions_mut().insert(connection.clone());
        router.call(request)
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(GREETING_TIME).max_buf_size(64 << 10);
    http.serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other)
}
