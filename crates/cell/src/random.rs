//! Ids that nobody can guess.

use std::io;

use model::Name;

/// Sixteen random hexadecimal digits.
pub fn random_id() -> io::Result<Name> {
    Ok(format!("{:016x}", random_number()?).into())
}

pub fn random_number() -> io::Result<u64> {
    let bytes = ring::rand::generate::<[u8; 8]>(&ring::rand::SystemRandom::new())
        .map_err(|_| io::Error::other("no random numbers"))?;
    Ok(u64::from_le_bytes(bytes.expose()))
}
