//! Reading, writing and waiting on descriptors that may not be ready.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// Nothing where the call would have had to wait.
pub fn at_once<T, E: Into<io::Error>>(result: Result<T, E>) -> io::Result<Option<T>> {
    match result.map_err(Into::into) {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
        result => result.map(Some),
    }
}

/// What one read has brought.
pub enum Chunk<'a> {
    Bytes(&'a [u8]),
    NotYet,
    End,
}

/// An error counts as the end, since that is how a terminal reads once no process has it open.
pub fn read_chunk(source: impl AsFd, buffer: &mut [u8]) -> Chunk<'_> {
    match at_once(nix::unistd::read(source, buffer)) {
        Ok(None) => Chunk::NotYet,
        Ok(Some(0)) | Err(_) => Chunk::End,
        Ok(Some(length)) => Chunk::Bytes(&buffer[..length]),
    }
}

/// The stream may have been handed down in non-blocking mode.
pub fn write_all(sink: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match at_once(nix::unistd::write(sink, bytes))? {
            Some(written) => bytes = &bytes[written..],
            None => _ = wait([Some(writable(sink))], None)?,
        }
    }
    Ok(())
}

pub fn writable(sink: BorrowedFd<'_>) -> PollFd<'_> {
    PollFd::new(sink, PollFlags::POLLOUT)
}

pub fn readable(source: BorrowedFd<'_>) -> PollFd<'_> {
    PollFd::new(source, PollFlags::POLLIN)
}

/// Waits until something is ready, and says which are. What is not given is never ready.
pub fn wait<'a>(
    interests: impl IntoIterator<Item = Option<PollFd<'a>>>,
    timeout: Option<Duration>,
) -> io::Result<Vec<bool>> {
    let mut polled = Vec::new();
    let mut places = Vec::new();
    for interest in interests {
        places.push(if interest.is_some() { Some(polled.len()) } else { None });
        polled.extend(interest);
    }
    let timeout = timeout.map_or(PollTimeout::NONE, |timeout| timeout.try_into().unwrap_or(PollTimeout::MAX));
    match poll(&mut polled, timeout) {
        Ok(_) | Err(Errno::EINTR) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(places.into_iter().map(|place| place.is_some_and(|at| polled[at].any().unwrap_or(true))).collect())
}
