//! Choosing the port.
//!
//! Scripts and open pages go on sending tokens while the master is down, to whoever holds its port then. So it takes
//! one that only root can hold, where it may.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{SocketAddr, TcpListener};

use cell::Cell;
use cell::files::replace;

use crate::settings::Settings;

const FIRST_CANDIDATE: u16 = 665;
const USUAL_FIRST_UNPRIVILEGED: u16 = 1024;
/// Of services that may start after the master: Kerberos, rsync, DNS, FTP, mail and others.
const WELL_KNOWN: [u16; 11] = [749, 750, 754, 853, 873, 953, 989, 990, 992, 993, 995];

/// The lowest port that any user may listen on. Containers often make it 0.
fn first_unprivileged() -> u16 {
    let setting = std::fs::read_to_string("/proc/sys/net/ipv4/ip_unprivileged_port_start").unwrap_or_default();
    setting.trim().parse().unwrap_or(USUAL_FIRST_UNPRIVILEGED)
}

/// Whether any user of this host could stand in for the server while it is away.
pub fn can_be_taken_over(settings: &Settings, port: u16) -> bool {
    settings.tls.is_none() && port >= first_unprivileged()
}

pub fn listen(cell: &Cell, settings: &Settings) -> io::Result<TcpListener> {
    let address = settings.address;
    let failed = |error| io::Error::other(format!("cannot listen on {address}: {error}"));
    if address.port() != 0 {
        return TcpListener::bind(address).map_err(failed);
    }
    let memory = cell.host(&settings.host).join("web.port");
    let last = std::fs::read_to_string(&memory).ok().and_then(|text| text.trim().parse::<u16>().ok());
    // An impostor's page may live on in a browser, so a port that was open to one is not used again.
    let again = last.filter(|&port| !can_be_taken_over(settings, port));
    let ports = again.into_iter().chain(privileged_ports()).chain([0]);
    let addresses: Vec<SocketAddr> = ports.map(|port| SocketAddr::new(address.ip(), port)).collect();
    let listener = TcpListener::bind(&addresses[..]).map_err(failed)?;
    let port = listener.local_addr()?.port();
    if last != Some(port) {
        replace(&memory, format!("{port}\n").as_bytes(), 0o644).unwrap_or_else(|error| tracing::warn!("{error}"));
    }
    Ok(listener)
}

/// From a random one on, so that a new cell seldom takes the port of one that is down.
fn privileged_ports() -> Vec<u16> {
    let end = first_unprivileged().min(USUAL_FIRST_UNPRIVILEGED);
    let mut ports: Vec<u16> = (FIRST_CANDIDATE..end).filter(|port| !WELL_KNOWN.contains(port)).collect();
    let start = RandomState::new().hash_one(()) as usize % ports.len().max(1);
    ports.rotate_left(start);
    ports
}
