//! The user's end: waiting for the job's host to call, then standing in for the job on the user's own streams.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use model::accounting::ExitStatus;
use model::job::Rendezvous;
use nix::net::if_::InterfaceFlags;
use nix::poll::{PollFd, PollFlags};
use nix::sys::signal::Signal;
use nix::sys::signalfd::SignalFd;
use nix::sys::socket::{getsockopt, sockopt};
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};
use rustix::termios::{self, OptionalActions, Termios};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection};
use wire::identity::provider;

use crate::link::{CHUNK_BYTES, Link, Message, SERVER_NAME, at_once, readable, wait};

/// How many callers may be proving themselves at once. One more takes the place of the oldest.
const MAX_CALLERS: usize = 32;
/// How much input may be on its way to the job.
const INPUT_WINDOW_BYTES: usize = 16 * CHUNK_BYTES;

pub struct Listener {
    socket: TcpListener,
    config: Arc<ServerConfig>,
    rendezvous: Rendezvous,
    callers: Vec<Link>,
}

impl Listener {
    /// Listens on all of this host's addresses.
    pub fn open() -> io::Result<Self> {
        let both = TcpListener::bind((Ipv6Addr::UNSPECIFIED, 0)).ok();
        let both = both.filter(|socket| getsockopt(socket, sockopt::Ipv6V6Only) == Ok(false));
        let addresses = own_addresses(both.is_some())?;
        Self::on(both.map_or_else(|| TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0)), Ok)?, &addresses)
    }

    /// For a cluster of one machine.
    pub fn on_loopback() -> io::Result<Self> {
        Self::on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, &[Ipv4Addr::LOCALHOST.into()])
    }

    fn on(socket: TcpListener, addresses: &[IpAddr]) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let identity = rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()]).map_err(io::Error::other)?;
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .and_then(|config| {
                config.with_no_client_auth().with_single_cert(vec![identity.cert.der().clone()], key.into())
            })
            .map_err(io::Error::other)?;
        let mut token = vec![0; 32];
        SystemRandom::new().fill(&mut token).map_err(|_| io::Error::other("the kernel gives no random bytes"))?;
        let port = socket.local_addr()?.port();
        let rendezvous = Rendezvous {
            addresses: addresses.iter().map(|&address| SocketAddr::new(address, port)).collect(),
            certificate: identity.cert.der().to_vec().into(),
            token: token.into(),
        };
        Ok(Self { socket, config: Arc::new(config), rendezvous, callers: Vec::new() })
    }

    pub fn rendezvous(&self) -> &Rendezvous {
        &self.rendezvous
    }

    /// Waits for the caller that knows the token. Returns nothing as soon as one of `distractions` is readable.
    pub fn accept(&mut self, distractions: &[BorrowedFd]) -> io::Result<Option<Session>> {
        // Digests are compared, so that the time it takes says nothing about the token.
        let expected = digest(&SHA256, &self.rendezvous.token);
        loop {
            let sources = distractions.iter().copied().chain([self.socket.as_fd()]).map(readable);
            let ready = wait(sources.chain(self.callers.iter().map(Link::interest)).map(Some), None)?;
            if ready[..distractions.len()].contains(&true) {
                return Ok(None);
            }
            for mut caller in std::mem::take(&mut self.callers) {
                match caller.pump().and_then(|()| caller.receive()) {
                    Ok(None) => self.callers.push(caller),
                    Ok(Some(Message::Hello { token })) if digest(&SHA256, &token).as_ref() == expected.as_ref() => {
                        return Ok(Some(Session { link: caller }));
                    }
                    _ => {}
                }
            }
            if let Ok((socket, _)) = self.socket.accept() {
                self.callers.drain(..(self.callers.len() + 1).saturating_sub(MAX_CALLERS));
                let tls = ServerConnection::new(self.config.clone()).map_err(io::Error::other)?;
                self.callers.extend(Link::new(socket, tls));
            }
        }
    }
}

/// Those that other hosts might reach, or the loopback address if there are none.
fn own_addresses(with_ipv6: bool) -> io::Result<Vec<IpAddr>> {
    let usable =
        |flags: InterfaceFlags| flags.contains(InterfaceFlags::IFF_UP) && !flags.contains(InterfaceFlags::IFF_LOOPBACK);
    let addresses = nix::ifaddrs::getifaddrs()?.filter(|it| usable(it.flags)).filter_map(|interface| {
        let address = interface.address?;
        let v6 = address.as_sockaddr_in6().map(|it| it.ip()).filter(|ip| with_ipv6 && !ip.is_unicast_link_local());
        address.as_sockaddr_in().map(|it| it.ip().into()).or(v6.map(IpAddr::from))
    });
    let addresses: Vec<_> = addresses.collect();
    Ok(if addresses.is_empty() { vec![Ipv4Addr::LOCALHOST.into()] } else { addresses })
}

pub struct UserSide<'a> {
    pub input: Option<BorrowedFd<'a>>,
    pub output: BorrowedFd<'a>,
    pub errors: BorrowedFd<'a>,
    /// The job has a terminal, so the user's own passes on every key.
    pub terminal: bool,
    /// `SIGWINCH` sends the window's size; the others go to the job.
    pub signals: Option<&'a SignalFd>,
}

pub struct Session {
    link: Link,
}

impl Session {
    /// Lets the job start, and returns once all its output has been written: with its status, if its host gave one.
    pub fn attend(mut self, user: UserSide) -> io::Result<Option<ExitStatus>> {
        let _raw = user.input.filter(|_| user.terminal).and_then(RawMode::enter);
        let window = || {
            let size = user.input.into_iter().chain([user.output]).find_map(|it| termios::tcgetwinsize(it).ok());
            let (rows, columns) = size.map_or((0, 0), |size| (size.ws_row, size.ws_col));
            Message::Window { rows, columns }
        };
        self.link.send(&window())?;
        let (mut input, mut in_flight, mut buffer) = (user.input, 0, vec![0; CHUNK_BYTES]);
        if input.is_none() {
            self.link.send(&Message::EndOfInput)?;
        }
        loop {
            self.link.pump()?;
            while let Some(message) = self.link.receive()? {
                match message {
                    Message::Output(bytes) => write_all(user.output, &bytes)?,
                    Message::ErrorOutput(bytes) => write_all(user.errors, &bytes)?,
                    Message::Taken(bytes) => in_flight -= bytes.min(in_flight),
                    Message::End(status) => return Ok(status),
                    _ => return Err(io::Error::other("the job's host broke the protocol")),
                }
            }
            let source = input.filter(|_| in_flight < INPUT_WINDOW_BYTES);
            let signals = user.signals.map(|signals| readable(signals.as_fd()));
            let ready = wait([source.map(readable), signals, Some(self.link.interest())], None)?;
            match source.filter(|_| ready[0]).map(|source| at_once(nix::unistd::read(source, &mut buffer))) {
                None | Some(Ok(None)) => {}
                Some(Ok(Some(0)) | Err(_)) => {
                    input = None;
                    self.link.send(&Message::EndOfInput)?;
                }
                Some(Ok(Some(length))) => {
                    in_flight += length;
                    self.link.send(&Message::Input(buffer[..length].into()))?;
                }
            }
            if let Some(signal) = user.signals.filter(|_| ready[1]).and_then(|signals| signals.read_signal().ok()?) {
                let number = signal.ssi_signo as i32;
                self.link.send(&if number == Signal::SIGWINCH as i32 { window() } else { Message::Signal(number) })?;
            }
        }
    }
}

/// The stream may have been handed down in non-blocking mode.
fn write_all(sink: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match at_once(nix::unistd::write(sink, bytes))? {
            Some(written) => bytes = &bytes[written..],
            None => drop(wait([Some(PollFd::new(sink, PollFlags::POLLOUT))], None)?),
        }
    }
    Ok(())
}

/// Puts the terminal back as it was when dropped.
struct RawMode<'a>(BorrowedFd<'a>, Termios);

impl<'a> RawMode<'a> {
    fn enter(terminal: BorrowedFd<'a>) -> Option<Self> {
        let before = termios::tcgetattr(terminal).ok()?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(terminal, OptionalActions::Drain, &raw).ok().map(|()| Self(terminal, before))
    }
}

impl Drop for RawMode<'_> {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(self.0, OptionalActions::Drain, &self.1);
    }
}
