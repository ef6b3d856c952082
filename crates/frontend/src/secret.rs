//! The secrets behind tokens.

use std::io;

use model::api::TokenHash;

/// Lets a scanner tell a leaked token from other random text.
const PREFIX: &str = "gridmill_";

/// 256 random bits. That is too many to guess, so a plain hash is enough to keep of it.
pub fn generate() -> io::Result<String> {
    let bytes = ring::rand::generate::<[u8; 32]>(&ring::rand::SystemRandom::new());
    Ok(PREFIX.to_owned() + &hex::encode(bytes.map_err(|_| io::Error::other("no random numbers"))?.expose()))
}

pub fn hash(secret: &str) -> TokenHash {
    TokenHash(hex::encode(ring::digest::digest(&ring::digest::SHA256, secret.as_bytes()).as_ref()).into())
}
