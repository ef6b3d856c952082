//! A frame is a protocol number, a length, and a message in MessagePack with named fields.

use std::io::{self, Read};

use model::api::{Refusal, Request};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt};

/// Rises only with a change that an older peer would misread. For new fields and variants, see [`crate::last_release`].
pub const PROTOCOL: u8 = 1;
/// The most that one request may hold, script and environment included.
pub const MAX_REQUEST_BYTES: usize = 32 << 20;
/// The most that a trusted peer may send at once.
pub const MAX_FRAME_BYTES: usize = u32::MAX as usize;

const HEADER_BYTES: usize = 5;

fn invalid(problem: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}

/// Appends one frame to `buffer`.
pub fn encode<T: Serialize>(message: &T, buffer: &mut Vec<u8>) -> io::Result<()> {
    let start = buffer.len();
    buffer.extend([PROTOCOL, 0, 0, 0, 0]);
    let length = codec::encode_into(message, buffer).map_err(|error| error.to_string()).and_then(|()| {
        u32::try_from(buffer.len() - start - HEADER_BYTES).map_err(|_| "the message is over 4 GiB".into())
    });
    let length = length.inspect_err(|_| buffer.truncate(start)).map_err(invalid)?;
    buffer[start + 1..start + HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

pub fn to_vec<T: Serialize>(message: &T) -> io::Result<Vec<u8>> {
    let mut buffer = Vec::with_capacity(512);
    encode(message, &mut buffer)?;
    Ok(buffer)
}

pub fn of_request(request: &Request) -> Result<Vec<u8>, Refusal> {
    let bytes = to_vec(request).map_err(|error| Refusal::Invalid(error.to_string()))?;
    if bytes.len() > MAX_REQUEST_BYTES {
        let size = bytes.len() >> 20;
        let limit = MAX_REQUEST_BYTES >> 20;
        return Err(Refusal::Invalid(format!("the request holds {size} MiB, and the limit is {limit} MiB")));
    }
    Ok(bytes)
}

pub fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    codec::decode(body).map_err(unreadable)
}

pub(crate) fn unreadable(error: codec::Error) -> io::Error {
    invalid(format!("unreadable message: {error}"))
}

fn body_length([protocol, length @ ..]: [u8; HEADER_BYTES], limit: usize) -> io::Result<usize> {
    let length = u32::from_le_bytes(length) as usize;
    if protocol != PROTOCOL {
        Err(invalid(format!("the peer speaks protocol {protocol}, and this Gridmill speaks protocol {PROTOCOL}")))
    } else if length > limit {
        Err(invalid(format!("a message of {length} bytes is over the limit of {} MiB", limit >> 20)))
    } else {
        Ok(length)
    }
}

/// Memory grows with what has really arrived, not with what a header announces.
fn body_buffer(length: usize) -> Vec<u8> {
    Vec::with_capacity(length.min(64 << 10))
}

fn whole(body: &[u8], length: usize) -> io::Result<&[u8]> {
    if body.len() < length { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(body) }
}

/// [`decode`], or one of [`crate::decoders`].
pub type Decoder<T> = fn(&[u8]) -> io::Result<T>;

/// The end of the stream is [`io::ErrorKind::UnexpectedEof`].
pub fn read<T: DeserializeOwned>(stream: &mut impl Read, limit: usize) -> io::Result<T> {
    read_with(stream, limit, decode)
}

pub fn read_with<T>(stream: &mut impl Read, limit: usize, decoder: Decoder<T>) -> io::Result<T> {
    let mut header = [0; HEADER_BYTES];
    stream.read_exact(&mut header)?;
    let length = body_length(header, limit)?;
    let mut body = body_buffer(length);
    stream.take(length as u64).read_to_end(&mut body)?;
    decoder(whole(&body, length)?)
}

/// Like [`read_with`]. Dropping the future loses the stream's place.
pub async fn receive<T>(stream: &mut (impl AsyncRead + Unpin), limit: usize, decoder: Decoder<T>) -> io::Result<T> {
    let length = receive_length(stream, limit).await?;
    receive_body(stream, length, decoder).await
}

pub async fn receive_length(stream: &mut (impl AsyncRead + Unpin), limit: usize) -> io::Result<usize> {
    let mut header = [0; HEADER_BYTES];
    stream.read_exact(&mut header).await?;
    body_length(header, limit)
}

pub async fn receive_body<T>(
    stream: &mut (impl AsyncRead + Unpin),
    length: usize,
    decoder: Decoder<T>,
) -> io::Result<T> {
    let mut body = body_buffer(length);
    stream.take(length as u64).read_to_end(&mut body).await?;
    decoder(whole(&body, length)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problem(bytes: &[u8], limit: usize) -> String {
        read::<String>(&mut &*bytes, limit).unwrap_err().to_string()
    }

    #[test]
    fn a_frame_reads_back_and_a_bad_one_says_why() {
        let mut frame = to_vec(&"hello").unwrap();
        assert_eq!(read::<String>(&mut &*frame, 100).unwrap(), "hello");
        assert!(problem(&frame, 3).contains("over the limit"));
        assert!(problem(&frame[..7], 100).contains("end of file"));
        frame[0] = 9;
        assert_eq!(problem(&frame, 100), "the peer speaks protocol 9, and this Gridmill speaks protocol 1");
    }
}
