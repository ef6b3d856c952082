//! Messages over TLS, on a socket that never blocks.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsFd;

use model::Bytes;
use model::accounting::ExitStatus;
use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{setsockopt, sockopt};
use serde::{Deserialize, Serialize};
use wire::frame;

use crate::nonblocking::at_once;

/// The name in every session's certificate.
pub const SERVER_NAME: &str = "session.gridmill.invalid";
/// The most bytes of a stream in one message.
pub const CHUNK_BYTES: usize = 32 << 10;
const MAX_MESSAGE_BYTES: usize = 2 * CHUNK_BYTES;
/// A peer that has vanished is given up on after about three times this.
const KEEPALIVE_SECONDS: u32 = 60;

/// What a relay and its user send each other.
#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// The relay's first.
    Hello {
        token: Bytes,
    },
    /// The user's first, and again at each change. A size of 0 means that they have no terminal.
    Window {
        rows: u16,
        columns: u16,
    },
    Input(Bytes),
    EndOfInput,
    Signal(i32),
    /// The job has taken this much input, so that as much more may be sent. Input that it does not read thus never
    /// stands in the way of a signal.
    Taken(usize),
    Output(Bytes),
    ErrorOutput(Bytes),
    /// The relay's last.
    End(Option<ExitStatus>),
}

/// One end of a connection.
pub struct Link {
    socket: TcpStream,
    tls: rustls::Connection,
    unread: Vec<u8>,
    closed: bool,
}

impl Link {
    pub fn new(socket: TcpStream, tls: impl Into<rustls::Connection>) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        setsockopt(&socket, sockopt::KeepAlive, &true)?;
        setsockopt(&socket, sockopt::TcpKeepIdle, &KEEPALIVE_SECONDS)?;
        setsockopt(&socket, sockopt::TcpKeepInterval, &(KEEPALIVE_SECONDS / 4))?;
        let mut tls = tls.into();
        // Each sender holds back by itself: see `is_congested` and `Message::Taken`.
        tls.set_buffer_limit(None);
        Ok(Self { socket, tls, unread: Vec::new(), closed: false })
    }

    pub fn send(&mut self, message: &Message) -> io::Result<()> {
        self.tls.writer().write_all(&frame::to_vec(message).map_err(io::Error::other)?)
    }

    /// Whether some of what was sent has yet to reach the socket.
    pub fn is_congested(&self) -> bool {
        self.tls.wants_write()
    }

    pub fn is_handshaking(&self) -> bool {
        self.tls.is_handshaking()
    }

    pub fn interest(&self) -> PollFd<'_> {
        let write = if self.is_congested() { PollFlags::POLLOUT } else { PollFlags::empty() };
        PollFd::new(self.socket.as_fd(), PollFlags::POLLIN | write)
    }

    /// Moves what can be moved at once, in each direction.
    pub fn pump(&mut self) -> io::Result<()> {
        match at_once(self.tls.read_tls(&mut self.socket))? {
            Some(0) => self.closed = true,
            Some(_) => {
                let state = self.tls.process_new_packets().map_err(io::Error::other)?;
                let start = self.unread.len();
                self.unread.resize(start + state.plaintext_bytes_to_read(), 0);
                self.tls.reader().read_exact(&mut self.unread[start..])?;
            }
            None => {}
        }
        while !self.closed && self.is_congested() && at_once(self.tls.write_tls(&mut self.socket))?.is_some() {}
        Ok(())
    }

    /// The next message that has arrived whole. After the last, a closed connection is an error.
    pub fn receive(&mut self) -> io::Result<Option<Message>> {
        let mut rest = &self.unread[..];
        match frame::read(&mut rest, MAX_MESSAGE_BYTES) {
            Ok(message) => {
                self.unread.drain(..self.unread.len() - rest.len());
                Ok(Some(message))
            }
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => Err(error),
            Err(_) if self.closed => Err(io::Error::new(ErrorKind::UnexpectedEof, "the connection was closed")),
            Err(_) => Ok(None),
        }
    }
}
