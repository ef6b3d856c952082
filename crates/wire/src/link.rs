//! The one long-lived link between a host and the master. It carries the host's reports and its users' requests.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use cell::Manifest;
use model::Name;
use model::api::{Request, Response};
use model::config::UserLimits;
use model::exec::{Order, Report};
use model::job::Owner;
use nix::sys::socket::{setsockopt, sockopt};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

use crate::identity::HostCertificate;
use crate::{frame, identity};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// A link whose data has gone unacknowledged for this long is given up, and made anew.
const DEAD_LINK_MS: u32 = 30_000;
/// A peer that takes nothing for this long is cut off, so that what waits for it stays bounded.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// Messages that are waiting are sent together, up to about this much.
const WRITE_BYTES: usize = 64 << 10;

/// From a host to the master.
#[derive(Debug, Serialize, Deserialize)]
pub enum Upstream {
    Report(Report),
    /// `owner` is the word of the host's kernel.
    Request {
        client: u64,
        owner: Arc<Owner>,
        request: Request,
    },
    ClientGone(u64),
    /// Asks for a later certificate for the link's key.
    Renew,
}

/// From the master to a host.
#[derive(Debug, Serialize, Deserialize)]
pub enum Downstream {
    /// The master leads, and accepts the host. It is sent again when something in it changes.
    Welcome(Arc<Welcome>),
    /// The master does not lead, for this reason. The link stays, for the day that it does.
    Waiting(String),
    Refused(String),
    Certificate(HostCertificate),
    /// In place of the first certificate, for a host that was invited as a standby.
    Standby {
        certificate: HostCertificate,
        secrets: Box<MasterSecrets>,
    },
    Order(Order),
    Response {
        client: u64,
        response: Response,
    },
}

/// What a master needs, and no other host gets.
#[derive(Serialize, Deserialize)]
pub struct MasterSecrets {
    /// As PEM.
    pub authority_key: String,
    /// With its password.
    pub store_url: String,
}

/// Shows nothing, so that no log can have them.
impl fmt::Debug for MasterSecrets {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("MasterSecrets").finish_non_exhaustive()
    }
}

/// What the leader tells each host that it accepts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Welcome {
    /// Rises with each change of leader.
    pub epoch: u64,
    /// For hosts that do not share the cell's directory.
    pub manifest: Manifest,
    pub limits: UserLimits,
}

/// The first frame on a link. The certificate must bear out the host and the serial.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub host: Name,
    /// What `hostname` prints there.
    #[serde(default)]
    pub hostname: Option<Name>,
    pub serial: u64,
    /// The public key that an invited host wants certified.
    pub joins_with: Option<Vec<u8>>,
    /// Of the daemon that calls. Empty if that is 0.1.0, which does not say.
    #[serde(default)]
    pub version: Name,
    /// See [`model::feature`].
    #[serde(default)]
    pub features: BTreeSet<Name>,
}

/// A message that can be queued for a peer.
pub trait Message: Serialize + Send + 'static {
    /// Whether encoding it would hold up a runtime's thread.
    fn is_large(&self) -> bool {
        false
    }
}

impl Message for Upstream {}

impl Message for Response {
    fn is_large(&self) -> bool {
        use model::api::Reply;
        match self {
            Self::Reply(reply) => match &**reply {
                Reply::Status(status) => status.jobs.len() + status.queues.len() + status.hosts.len() > 256,
                Reply::Detail(details) => details.jobs.len() > 16,
                _ => false,
            },
            _ => false,
        }
    }
}

impl Message for Downstream {
    fn is_large(&self) -> bool {
        matches!(self, Self::Response { response, .. } if response.is_large())
    }
}

/// The sending end of a connection. It never blocks, and what is sent after the connection has ended is dropped.
#[derive(Debug)]
pub struct Outbox<T>(mpsc::UnboundedSender<Option<T>>);

/// The messages of an [`Outbox`] that are still to be written.
pub struct Outgoing<T> {
    messages: mpsc::UnboundedReceiver<Option<T>>,
    /// Replaces or drops each message just before it is encoded.
    pub rewrite: fn(T) -> Option<T>,
}

pub fn outbox<T>() -> (Outbox<T>, Outgoing<T>) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (Outbox(sender), Outgoing { messages: receiver, rewrite: Some })
}

impl<T> Clone for Outbox<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Outbox<T> {
    pub fn send(&self, message: T) {
        let _ = self.0.send(Some(message));
    }

    /// Ends the connection, after what has been sent.
    pub fn close(&self) {
        let _ = self.0.send(None);
    }
}

impl<T: Message> Outgoing<T> {
    /// Writes messages until the outbox is closed. `seen` is shown each one first, and what it returns is kept
    /// until that one has been written.
    pub async fn write_to<Guard>(
        mut self,
        stream: &mut (impl AsyncWrite + Unpin),
        mut seen: impl FnMut(&T) -> Guard,
    ) -> io::Result<()> {
        let mut is_open = true;
        while is_open {
            let mut next = Some(self.messages.recv().await.flatten());
            let mut buffer = Vec::with_capacity(1024);
            let mut guards = Vec::new();
            while let Some(message) = next {
                let Some(message) = message else {
                    is_open = false;
                    break;
                };
                guards.push(seen(&message));
                let is_large = message.is_large();
                let rewrite = self.rewrite;
                let encode = move || match rewrite(message) {
                    Some(message) => frame::encode(&message, &mut buffer).map(|()| buffer),
                    None => Ok(buffer),
                };
                buffer = if is_large { tokio::task::spawn_blocking(encode).await?? } else { encode()? };
                next = if buffer.len() < WRITE_BYTES { self.messages.try_recv().ok() } else { None };
            }
            for piece in buffer.chunks(16 * WRITE_BYTES) {
                tokio::time::timeout(WRITE_TIMEOUT, stream.write_all(piece)).await??;
            }
            tokio::time::timeout(WRITE_TIMEOUT, stream.flush()).await??;
        }
        Ok(())
    }
}

fn tune(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    setsockopt(stream, sockopt::KeepAlive, &true)?;
    setsockopt(stream, sockopt::TcpKeepIdle, &(DEAD_LINK_MS / 1000))?;
    Ok(setsockopt(stream, sockopt::TcpUserTimeout, &DEAD_LINK_MS)?)
}

/// A host's end of a link.
pub type HostStream = client::TlsStream<TcpStream>;

pub async fn connect(
    (address, port): &(String, u16),
    tls: &TlsConnector,
    greeting: &Greeting,
) -> io::Result<HostStream> {
    let handshake = async {
        let stream = TcpStream::connect((address.as_str(), *port)).await?;
        tune(&stream)?;
        let mut stream = tls.connect(identity::master_name()?, stream).await?;
        stream.write_all(&frame::to_vec(greeting)?).await?;
        stream.flush().await?;
        Ok(stream)
    };
    tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await?
}

/// Returns the host's greeting and its public key, once its certificate has borne them out.
pub async fn accept(
    stream: TcpStream,
    tls: &TlsAcceptor,
) -> io::Result<(Greeting, Vec<u8>, server::TlsStream<TcpStream>)> {
    let handshake = async {
        tune(&stream)?;
        let mut stream = tls.accept(stream).await?;
        let greeting: Greeting = frame::receive(&mut stream, 4096, frame::decode).await?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        match certificate.and_then(|it| identity::certified_key(it, &greeting.host, greeting.serial)) {
            Some(key) => Ok((greeting, key, stream)),
            None => Err(io::Error::other(format!("its certificate is not that of {:?}", greeting.host))),
        }
    };
    tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await?
}
