//! The job's end: calling the user, then carrying bytes between them and the job's pipes or terminal.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use model::accounting::ExitStatus;
use model::job::Rendezvous;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use rustix::termios::{self, SpecialCodeIndex, Winsize};
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use serde::{Deserialize, Serialize};
use wire::frame;
use wire::identity::provider;

use crate::link::{CHUNK_BYTES, Link, Message, SERVER_NAME};
use crate::nonblocking::{Chunk, at_once, read_chunk, readable, wait, writable};

/// How long the user has to answer.
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
/// How many of the user's addresses are tried.
const MAX_ADDRESSES: usize = 32;
/// How long a job whose user has gone may take to end by itself.
const HANG_UP_GRACE: Duration = Duration::from_secs(5);
/// A terminal has no lasting end of file, so its end-of-file key is pressed this often.
const END_OF_FILE_REPEAT: Duration = Duration::from_secs(1);
/// More unread input than this means that the user's end ignores `Message::Taken`.
const MAX_BACKLOG_BYTES: usize = 64 * CHUNK_BYTES;

/// The relay's ends of the job's streams.
pub enum JobSide {
    Pipes {
        input: OwnedFd,
        output: OwnedFd,
        errors: OwnedFd,
    },
    /// The master side of its pseudo-terminal.
    Terminal(OwnedFd),
}

/// What the job's parent tells the relay. The relay ends only after the parent has closed its socket.
#[derive(Debug, Serialize, Deserialize)]
pub enum ParentMessage {
    /// The job's first process, which leads its process group.
    Started(i32),
    Ended(ExitStatus),
}

impl ParentMessage {
    pub fn send(&self, mut relay: &UnixStream) -> io::Result<()> {
        relay.write_all(&frame::to_vec(self).map_err(io::Error::other)?)
    }
}

/// Carries a job's streams to and from its user, on the job's host.
pub struct Relay {
    link: Link,
    terminal: Option<OwnedFd>,
    input: Option<OwnedFd>,
    /// Standard output and standard error, until each ends.
    outputs: [Option<OwnedFd>; 2],
    backlog: Vec<u8>,
    /// Set once the user's input has ended: when the job is next to be told.
    end_of_input: Option<Instant>,
    /// Set while the job runs.
    group: Option<Pid>,
    status: Option<ExitStatus>,
}

impl Relay {
    /// Returns once the user has answered, and the terminal has their window's size.
    pub fn call(rendezvous: &Rendezvous, job: JobSide) -> io::Result<Self> {
        let (terminal, input, outputs) = match job {
            JobSide::Pipes { input, output, errors } => (None, input, [Some(output), Some(errors)]),
            JobSide::Terminal(master) => (Some(master.try_clone()?), master.try_clone()?, [Some(master), None]),
        };
        for stream in outputs.iter().flatten().chain([&input]) {
            fcntl(stream, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        }
        let deadline = Instant::now() + CALL_TIMEOUT;
        let mut link = connect(rendezvous, deadline)?;
        link.send(&Message::Hello { token: rendezvous.token.clone() })?;
        let window = pump_until(&mut link, deadline, Link::receive)?;
        let input = Some(input);
        let mut relay =
            Self { link, terminal, input, outputs, backlog: vec![], end_of_input: None, group: None, status: None };
        relay.handle_message(window)?;
        Ok(relay)
    }

    /// Carries the streams until the job has ended and the user has all its output. If the user goes first, the job
    /// is hung up on.
    pub fn run(mut self, mut parent: UnixStream) -> io::Result<()> {
        // A signal has nowhere to go until the job has started.
        let parent_is_there = self.listen(&mut parent);
        let carried = self.carry(if parent_is_there { Some(&mut parent) } else { None });
        if self.group.is_some() {
            self.signal(Signal::SIGHUP);
            self.terminal = None;
            self.input = None;
            self.outputs = [None, None];
            parent.set_read_timeout(Some(HANG_UP_GRACE))?;
            if parent.read(&mut [0]).is_err() {
                self.signal(Signal::SIGKILL);
            }
        }
        carried
    }

    fn carry(&mut self, mut parent: Option<&mut UnixStream>) -> io::Result<()> {
        let mut buffer = vec![0; CHUNK_BYTES];
        while parent.is_some() || self.outputs.iter().any(Option::is_some) {
            self.link.pump()?;
            while let Some(message) = self.link.receive()? {
                self.handle_message(message)?;
            }
            self.feed()?;

            let outputs = if self.link.is_congested() { &[None, None] } else { &self.outputs };
            let input = if self.backlog.is_empty() { None } else { self.input.as_ref() };
            let interests = outputs.iter().map(|it| it.as_ref().map(|it| readable(it.as_fd()))).chain([
                parent.as_ref().map(|parent| readable(parent.as_fd())),
                input.map(|input| writable(input.as_fd())),
                Some(self.link.interest()),
            ]);
            let repeats = self.end_of_input.is_some() && self.input.is_some();
            let ready = wait(interests, if repeats { Some(END_OF_FILE_REPEAT) } else { None })?;
            let has_output = [ready[0], ready[1]];
            let has_message = ready[2];

            self.pass_output(has_output, &mut buffer)?;
            if has_message && !parent.as_mut().is_some_and(|parent| self.listen(parent)) {
                parent = None;
            }
        }
        self.finish()
    }

    fn pass_output(&mut self, ready: [bool; 2], buffer: &mut [u8]) -> io::Result<()> {
        let streams = self.outputs.iter_mut().zip([Message::Output, Message::ErrorOutput]);
        for ((stream, message), is_ready) in streams.zip(ready) {
            if !is_ready {
                continue;
            }
            match stream.as_ref().map(|stream| read_chunk(stream, buffer)) {
                None | Some(Chunk::NotYet) => {}
                Some(Chunk::End) => *stream = None,
                Some(Chunk::Bytes(bytes)) => self.link.send(&message(bytes.into()))?,
            }
        }
        Ok(())
    }

    /// Lets the user close first. Closing a socket that has unread input would reset it, and lose output on its way.
    fn finish(&mut self) -> io::Result<()> {
        self.link.send(&Message::End(self.status))?;
        while self.link.pump().is_ok() && self.drain().is_ok() {
            wait([Some(self.link.interest())], None)?;
        }
        Ok(())
    }

    fn drain(&mut self) -> io::Result<()> {
        while self.link.receive()?.is_some() {}
        Ok(())
    }

    /// Takes in one message of the parent. Returns false once there will be no more.
    fn listen(&mut self, parent: &mut UnixStream) -> bool {
        let message = frame::read(parent, 256);
        match message {
            Ok(ParentMessage::Started(pid)) => self.group = Some(Pid::from_raw(pid)),
            Ok(ParentMessage::Ended(status)) => {
                self.group = None;
                self.status = Some(status);
            }
            Err(_) => self.group = None,
        }
        message.is_ok()
    }

    fn handle_message(&mut self, message: Message) -> io::Result<()> {
        match message {
            Message::Input(bytes) if self.backlog.len() < MAX_BACKLOG_BYTES => self.backlog.extend(bytes.iter()),
            Message::EndOfInput => self.end_of_input = Some(Instant::now()),
            Message::Signal(number) => self.signal(Signal::try_from(number)?),
            Message::Window { rows, columns } => {
                let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
                if let Some(terminal) = &self.terminal {
                    termios::tcsetwinsize(terminal, size)?;
                }
            }
            _ => return Err(io::Error::other("the user's end broke the protocol")),
        }
        Ok(())
    }

    fn signal(&self, signal: Signal) {
        if let Some(group) = self.group {
            // The group is gone if the job has just ended.
            let _ = killpg(group, signal);
        }
    }

    /// Gives the job as much input as it will take. Once it has closed its input, the user is asked for no more.
    fn feed(&mut self) -> io::Result<()> {
        let Some(input) = &self.input else { return Ok(()) };
        if !self.backlog.is_empty() {
            match at_once(nix::unistd::write(input, &self.backlog)) {
                Ok(Some(written)) => {
                    self.backlog.drain(..written);
                    self.link.send(&Message::Taken(written))?;
                }
                // A terminal that has been hung up on never has room again.
                Ok(None) if self.terminal.is_none() || self.outputs[0].is_some() => {}
                Ok(None) | Err(_) => self.input = None,
            }
        }
        if self.backlog.is_empty() && self.end_of_input.is_some_and(|due| due <= Instant::now()) {
            match &self.terminal {
                None => self.input = None,
                Some(terminal) => {
                    let key = termios::tcgetattr(terminal)?.special_codes[SpecialCodeIndex::VEOF];
                    let _ = nix::unistd::write(terminal, &[key]);
                    self.end_of_input = Some(Instant::now() + END_OF_FILE_REPEAT);
                }
            }
        }
        Ok(())
    }
}

/// Tries all addresses at once, since some may lead nowhere. The first that shows the certificate wins.
fn connect(rendezvous: &Rendezvous, deadline: Instant) -> io::Result<Link> {
    let mut roots = RootCertStore::empty();
    roots.add(rendezvous.certificate.to_vec().into()).map_err(io::Error::other)?;
    let config = ClientConfig::builder_with_provider(provider()).with_protocol_versions(&[&rustls::version::TLS13]);
    let config = Arc::new(config.map_err(io::Error::other)?.with_root_certificates(roots).with_no_client_auth());
    let (sender, results) = mpsc::channel();
    for &address in rendezvous.addresses.iter().take(MAX_ADDRESSES) {
        let sender = sender.clone();
        let config = config.clone();
        std::thread::Builder::new().spawn(move || {
            let _ = sender.send(handshake(address, config, deadline).map_err(|error| format!("{address}: {error}")));
        })?;
    }
    drop(sender);
    let mut failures = Vec::new();
    for result in results {
        match result {
            Ok(link) => return Ok(link),
            Err(failure) => failures.push(failure),
        }
    }
    Err(io::Error::other(failures.join("; ")))
}

fn handshake(address: SocketAddr, config: Arc<ClientConfig>, deadline: Instant) -> io::Result<Link> {
    let name = SERVER_NAME.try_into().map_err(io::Error::other)?;
    let tls = ClientConnection::new(config, name).map_err(io::Error::other)?;
    let mut link = Link::new(TcpStream::connect_timeout(&address, CALL_TIMEOUT)?, tls)?;
    pump_until(&mut link, deadline, |link| {
        link.receive()?;
        Ok(if link.is_handshaking() { None } else { Some(()) })
    })?;
    Ok(link)
}

fn pump_until<T>(link: &mut Link, deadline: Instant, done: fn(&mut Link) -> io::Result<Option<T>>) -> io::Result<T> {
    loop {
        link.pump()?;
        if let Some(result) = done(link)? {
            return Ok(result);
        }
        let left = deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?;
        wait([Some(link.interest())], Some(left))?;
    }
}
