//! The local agent: takes requests on a Unix socket, and lets the kernel say whose they are.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use model::api::{Refusal, Request, Response};
use model::config::UserLimits;
use model::job::Owner;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Uid;
use tokio::io::{AsyncRead, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Notify, watch};

use crate::link::{Outbox, outbox};
use crate::users::{RequestPermit, UserConnection, Users};
use crate::{frame, local};

/// How long a client may take over a request that it has begun.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

/// What a daemon hears of the clients on its socket, each of which has a number.
pub enum ClientEvent {
    /// A client sends its next request only after this one has been answered.
    Request {
        client: u64,
        owner: Arc<Owner>,
        request: Request,
        outbox: Outbox<Response>,
    },
    Gone(u64),
}

/// A daemon that is not root's can run only its own user's jobs, so only they may reach it.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    let listener = local::listen(path, if Uid::effective().is_root() { 0o666 } else { 0o600 })
        .map_err(|error| cell::files::at(path, error))?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

/// Each waiting client holds a descriptor. Returns the soft limit as it was.
pub fn raise_descriptor_limit() -> io::Result<u64> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?;
    Ok(soft)
}

/// How many files this process may have open.
pub(crate) fn descriptor_limit() -> u64 {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft)
}

pub async fn serve(
    listener: UnixListener,
    limits: watch::Receiver<UserLimits>,
    sink: impl Fn(ClientEvent) + Clone + Send + Sync + 'static,
) {
    let mut users = Users::of_socket(limits);
    for client in 1.. {
        match listener.accept().await.and_then(|(stream, _)| Ok((local::peer(&stream)?, stream))) {
            Ok((peer, stream)) => match users.enter(peer.uid()) {
                Ok(user_connection) => {
                    drop(tokio::spawn(serve_connection(client, stream, user_connection, peer.gid(), sink.clone())))
                }
                Err(refusal) => refuse(stream, refusal),
            },
            Err(error) => {
                tracing::warn!("cannot accept a client: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// Takes no task and keeps no descriptor. A new socket has room for so little.
fn refuse(stream: UnixStream, refusal: Refusal) {
    if let (Ok(mut stream), Ok(frame)) = (stream.into_std(), frame::to_vec(&Response::Refusal(refusal))) {
        let _ = io::Write::write_all(&mut stream, &frame);
    }
}

async fn serve_connection(
    client: u64,
    mut stream: UnixStream,
    user_connection: UserConnection,
    gid: u32,
    sink: impl Fn(ClientEvent),
) {
    let (reader, mut writer) = stream.split();
    let (outbox, outgoing) = outbox();
    let answered = Notify::new();
    // The permit of the request that is under way.
    let held = Mutex::new(None);
    let held_permit = || held.lock().unwrap_or_else(PoisonError::into_inner);
    let reading = async {
        // Small, since thousands of waiters each have one. A long body is read past it.
        let mut reader = BufReader::with_capacity(256, reader);
        let refusal = loop {
            match next_request(&mut reader, &user_connection, gid).await {
                Ok((owner, request, permit)) => {
                    *held_permit() = Some(permit);
                    sink(ClientEvent::Request { client, owner, request, outbox: outbox.clone() });
                }
                Err(Some(refusal)) => break refusal,
                Err(None) => return,
            }
            answered.notified().await;
        };
        outbox.send(Response::Refusal(refusal));
        outbox.close();
        std::future::pending().await
    };
    let writing = outgoing.write_to(&mut writer, |response| {
        if matches!(response, Response::Notice(_)) {
            return None;
        }
        answered.notify_one();
        held_permit().take()
    });
    tokio::select! {
        () = reading => {}
        _ = writing => {}
    }
    sink(ClientEvent::Gone(client));
}

/// The error is nothing if the client has gone.
async fn next_request(
    reader: &mut (impl AsyncRead + Unpin),
    user_connection: &UserConnection,
    gid: u32,
) -> Result<(Arc<Owner>, Request, RequestPermit), Option<Refusal>> {
    let refusal =
        |error: io::Error| (error.kind() == io::ErrorKind::InvalidData).then(|| Refusal::Invalid(error.to_string()));
    let length = frame::receive_length(reader, frame::MAX_REQUEST_BYTES).await.map_err(refusal)?;
    let owner = user_connection.owner(gid).await?;
    let permit = user_connection.permit(length).await?;
    let body = frame::receive_body(reader, length, crate::decoders::request);
    let request = tokio::time::timeout(REQUEST_TIMEOUT, body).await.map_err(|_| None)?.map_err(refusal)?;
    Ok((owner, request, permit))
}
