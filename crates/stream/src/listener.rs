//! The user's end, until the job's host has called and proved itself.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use cell::{Cell, Manifest};
use model::job::Rendezvous;
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::{getsockopt, sockopt};
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection};
use wire::identity::provider;

use crate::link::{Link, Message, SERVER_NAME};
use crate::nonblocking::{readable, wait};
use crate::session::Session;

/// How many callers may be proving themselves at once. One more takes the place of the oldest.
const MAX_CALLERS: usize = 32;

/// A port, a certificate and a token, all for one job.
pub struct Listener {
    socket: TcpListener,
    config: Arc<ServerConfig>,
    rendezvous: Rendezvous,
    callers: Vec<Link>,
}

impl Listener {
    /// A one-machine cell is not opened to the network.
    pub fn for_cell(cell: &Cell) -> io::Result<Self> {
        let is_one_machine = Manifest::read(cell).is_ok_and(|manifest| manifest.listen.is_loopback());
        if is_one_machine { Self::on_loopback() } else { Self::on_all_addresses() }
    }

    fn on_all_addresses() -> io::Result<Self> {
        let dual_stack = TcpListener::bind((Ipv6Addr::UNSPECIFIED, 0)).ok();
        let dual_stack = dual_stack.filter(|socket| getsockopt(socket, sockopt::Ipv6V6Only) == Ok(false));
        let addresses = own_addresses(dual_stack.is_some())?;
        Self::on(dual_stack.map_or_else(|| TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0)), Ok)?, &addresses)
    }

    pub(crate) fn on_loopback() -> io::Result<Self> {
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

    /// Waits for the caller that knows the token. Returns nothing as soon as one of `interrupts` is readable.
    pub fn accept(&mut self, interrupts: &[BorrowedFd]) -> io::Result<Option<Session>> {
        // Digests are compared, so that the time it takes says nothing about the token.
        let expected = digest(&SHA256, &self.rendezvous.token);
        loop {
            let sources = interrupts.iter().copied().chain([self.socket.as_fd()]).map(readable);
            let ready = wait(sources.chain(self.callers.iter().map(Link::interest)).map(Some), None)?;
            if ready[..interrupts.len()].contains(&true) {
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
