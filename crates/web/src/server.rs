//! Sockets. The number of connections is bounded, and so is the time that one may take to say what it wants.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::{Router, middleware};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use model::api::WebState;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinSet, spawn_blocking};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use wire::Cell;
use wire::manifest::{at, replace};

use crate::problem::Problem;
use crate::settings::{Identity, Settings};
use crate::site::Site;
use crate::{Master, Web, api, guard, metrics, pages};

const CONNECTIONS: usize = 1024;
const GREETING_TIME: Duration = Duration::from_secs(30);
const BODY_BYTES: usize = 4 << 20;
const RETRY_PAUSE: Duration = Duration::from_secs(5);
/// An accept fails for want of descriptors, and would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub async fn run(web: &Arc<Web>, master: &Arc<dyn Master>, cell: &Cell, settings: &Settings) {
    let (listener, tls) = loop {
        let (cell, own) = (cell.clone(), settings.clone());
        let opened = spawn_blocking(move || open(&cell, &own)).await.unwrap_or_else(|error| Err(error.into()));
        match opened.and_then(|(socket, tls)| Ok((socket.local_addr()?, TcpListener::from_std(socket)?, tls))) {
            Ok((address, listener, tls)) => {
                web.set_state(WebState::Serving { url: settings.url(address) });
                break (listener, tls);
            }
            Err(error) => web.set_state(WebState::Failed(error.to_string())),
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    };
    // A master that nobody visits builds no OpenAPI document.
    let router = LazyLock::new(|| routes(Site::new(web.clone(), master.clone(), cell.clone(), settings.clone())));
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < CONNECTIONS => match accepted {
                Ok((stream, _)) => {
                    connections.spawn(converse(stream, tls.clone(), Router::clone(&router)));
                }
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            },
        }
    }
}

fn open(cell: &Cell, settings: &Settings) -> io::Result<(std::net::TcpListener, Option<TlsAcceptor>)> {
    let (address, tls) = (settings.address, settings.tls.as_ref().map(acceptor).transpose()?);
    let memory = cell.host(&settings.host).join("web.port");
    let last_port = std::fs::read_to_string(&memory).ok().and_then(|text| text.trim().parse::<u16>().ok());
    let again = last_port.filter(|_| address.port() == 0).map(|port| SocketAddr::new(address.ip(), port));
    let listener = std::net::TcpListener::bind(&[again.unwrap_or(address), address][..])
        .map_err(|error| io::Error::other(format!("cannot listen on {address}: {error}")))?;
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port();
    if address.port() == 0 && last_port != Some(port) {
        replace(&memory, format!("{port}\n").as_bytes(), 0o644).unwrap_or_else(|error| tracing::warn!("{error}"));
    }
    Ok((listener, tls))
}

fn acceptor(Identity { certificate, key }: &Identity) -> io::Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.map_err(|error| at(certificate, io::Error::other(error)))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| at(key, io::Error::other(error)))?;
    let config = ServerConfig::builder_with_provider(wire::identity::provider_for_all().into())
        .with_safe_default_protocol_versions()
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

async fn converse(stream: TcpStream, tls: Option<TlsAcceptor>, router: Router) -> io::Result<()> {
    stream.set_nodelay(true)?;
    match tls {
        Some(tls) => speak_http(tokio::time::timeout(GREETING_TIME, tls.accept(stream)).await??, router).await,
        None => speak_http(stream, router).await,
    }
}

async fn speak_http(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) -> io::Result<()> {
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(GREETING_TIME).max_buf_size(64 << 10);
    http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await.map_err(io::Error::other)
}
