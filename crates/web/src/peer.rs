//! Which user holds the other end of a TCP connection on loopback.

use std::net::{IpAddr, SocketAddr};

/// The kernel's table is read in pieces, and a row can be missed while others come and go.
const READINGS: usize = 3;

/// Nothing if no process holds that end any longer.
pub fn uid(client: SocketAddr, server: SocketAddr) -> Option<u32> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].repeat(READINGS);
    tables.into_iter().find_map(|path| uid_in(&std::fs::read_to_string(path).ok()?, client, server))
}

fn uid_in(table: &str, client: SocketAddr, server: SocketAddr) -> Option<u32> {
    for row in table.lines() {
        let fields: Vec<&str> = row.split_whitespace().collect();
        let [_, local, remote, _, _, _, _, uid, _, inode, ..] = fields[..] else { continue };
        // A socket that has been closed has no inode, and may be listed as root's.
        if inode != "0" && address(local) == Some(client) && address(remote) == Some(server) {
            return uid.parse().ok();
        }
    }
    None
}

/// `0100007F:0050`. The address is in words of 32 bits, each in this machine's byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..words.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let ip = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(octets) => IpAddr::from(octets),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(&bytes[..]).ok()?).to_canonical(),
    };
    Some(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::unix::fs::MetadataExt;

    #[test]
    fn a_socket_has_its_user_until_it_is_closed() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let stream = TcpStream::connect(server).unwrap();
        let (_accepted, client) = listener.accept().unwrap();
        assert_eq!(super::uid(client, server), Some(std::fs::metadata("/proc/self").unwrap().uid()));
        drop(stream);
        assert_eq!(super::uid(client, server), None);
    }
}
