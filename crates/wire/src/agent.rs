//! The local agent: takes requests on a Unix socket, and lets the kernel say whose they are.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use model::api::{Refusal, Request, Response};
use model::job::Owner;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{Gid, Group, Uid, User};
use tokio::io::BufReader;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Notify;

use crate::link::{Outbox, outbox};
use crate::{frame, local};

/// How long a user's and a group's names are remembered.
const NAME_LIFETIME: Duration = Duration::from_secs(60);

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
        .map_err(|error| crate::manifest::at(path, error))?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

/// Each waiting client holds a descriptor. Returns the soft limit as it was.
pub fn raise_descriptor_limit() -> io::Result<u64> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?;
    Ok(soft)
}

pub async fn serve(listener: UnixListener, sink: impl Fn(ClientEvent) + Clone + Send + Sync + 'static) {
    let names = Arc::new(Names::default());
    for client in 1.. {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(converse(client, stream, names.clone(), sink.clone()))),
            Err(error) => {
                tracing::warn!("cannot accept a client: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn converse(
    client: u64,
    mut stream: UnixStream,
    names: Arc<Names>,
    sink: impl Fn(ClientEvent),
) -> io::Result<()> {
    let credentials = local::peer(&stream)?;
    let owner = names.owner(credentials.uid(), credentials.gid()).await;
    let (reader, mut writer) = stream.split();
    let ((outbox, outgoing), answered) = (outbox(), Notify::new());
    let reading = async {
        let mut reader = BufReader::with_capacity(2048, reader);
        let refusal = loop {
            match (frame::receive(&mut reader, frame::MAX_REQUEST_BYTES, crate::decoders::request).await, &owner) {
                (Ok(request), Ok(owner)) => {
                    sink(ClientEvent::Request { client, owner: owner.clone(), request, outbox: outbox.clone() })
                }
                (Ok(_), Err(error)) => {
                    break Refusal::Unavailable(format!("its agent cannot look up uid {}: {error}", credentials.uid()));
                }
                (Err(error), _) if error.kind() == io::ErrorKind::InvalidData => {
                    break Refusal::Invalid(error.to_string());
                }
                (Err(_), _) => return,
            }
            answered.notified().await;
        };
        outbox.send(Response::Refusal(refusal));
        outbox.close();
        std::future::pending().await
    };
    let writing = outgoing.write_to(&mut writer, |response| {
        if !matches!(response, Response::Notice(_)) {
            answered.notify_one();
        }
    });
    tokio::select! {
        () = reading => {}
        _ = writing => {}
    }
    sink(ClientEvent::Gone(client));
    Ok(())
}

#[derive(Default)]
struct Names(Mutex<HashMap<(u32, u32), LookedUp>>);

type LookedUp = (Instant, Arc<Owner>);

impl Names {
    /// A look-up that hangs holds up only the clients of that user.
    async fn owner(&self, uid: u32, gid: u32) -> io::Result<Arc<Owner>> {
        let cache = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, owner)) = cache().get(&(uid, gid)).filter(|(since, _)| since.elapsed() < NAME_LIFETIME) {
            return Ok(owner.clone());
        }
        let owner = Arc::new(tokio::task::spawn_blocking(move || look_up(uid, gid)).await??);
        cache().insert((uid, gid), (Instant::now(), owner.clone()));
        Ok(owner)
    }
}

/// An id that has no name, as in some containers, gets one from its number.
pub fn look_up(uid: u32, gid: u32) -> io::Result<Owner> {
    let user = User::from_uid(Uid::from_raw(uid))?.map_or_else(|| format!("uid{uid}"), |user| user.name);
    let group = Group::from_gid(Gid::from_raw(gid))?.map_or_else(|| format!("gid{gid}"), |group| group.name);
    Ok(Owner { user: user.into(), uid, group: group.into(), gid })
}
