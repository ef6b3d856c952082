//! The bytes of one stored record: a marker, a CRC-32, and MessagePack.
//!
//! A changed byte in a field's name would otherwise decode, with the field at its default. Release 0.1.0 wrote the
//! MessagePack alone, and such records are still read.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// The one byte that no MessagePack value begins with.
const MARKER: u8 = 0xc1;
const HEADER_BYTES: usize = 5;

/// Replaces what is in `buffer`.
pub fn encode_into(record: &impl Serialize, buffer: &mut Vec<u8>) -> Result<()> {
    buffer.clear();
    buffer.resize(HEADER_BYTES, MARKER);
    codec::encode_into(record, buffer)?;
    let checksum = crc32fast::hash(&buffer[HEADER_BYTES..]);
    buffer[1..HEADER_BYTES].copy_from_slice(&checksum.to_le_bytes());
    Ok(())
}

/// The record of some MessagePack.
pub(crate) fn with_checksum(body: &[u8]) -> Vec<u8> {
    [&[MARKER][..], &crc32fast::hash(body).to_le_bytes(), body].concat()
}

/// The MessagePack of a record, unless its checksum is wrong.
pub fn body(stored: &[u8]) -> Result<&[u8]> {
    let Some((&[first, a, b, c, d], body)) = stored.split_first_chunk::<HEADER_BYTES>() else { return Ok(stored) };
    let has_checksum = u32::from_le_bytes([a, b, c, d]) == crc32fast::hash(body);
    match first {
        MARKER if has_checksum => Ok(body),
        MARKER => Err(Error::Damaged("its checksum is wrong".into())),
        // A checksum that fits shows that the marker is what has changed.
        _ if has_checksum && !body.is_empty() => Ok(body),
        _ => Ok(stored),
    }
}

pub fn decode<T: DeserializeOwned>(stored: &[u8]) -> Result<T> {
    Ok(codec::decode(body(stored)?)?)
}

#[cfg(test)]
mod tests {
    use model::job::Job;
    use model::{JobId, Timestamp};

    use super::*;

    #[test]
    fn no_changed_bit_changes_a_job_and_a_record_without_a_checksum_is_read() {
        let job = Job::stand_in(JobId(7), "name", Timestamp(1));
        assert_eq!(decode::<Job>(&codec::encode(&job).unwrap()).unwrap(), job);
        let mut stored = Vec::new();
        encode_into(&job, &mut stored).unwrap();
        assert_eq!(decode::<Job>(&stored).unwrap(), job);
        for bit in 0..stored.len() * 8 {
            let mut changed = stored.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(decode::<Job>(&changed).ok(), if bit < 8 { Some(job.clone()) } else { None }, "bit {bit}");
        }
    }
}
