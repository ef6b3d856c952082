//! The secrets behind tokens.

use std::fmt::Write;
use std::io;

use model::api::TokenHash;

/// Lets a scanner tell a leaked token from other random text.
const PREFIX: &str = "gridmill_";

/// 256 random bits. That is too many to guess, so a plain hash is enough to keep of it.
pub fn generate() -> io::Result<String> {
    let bytes = ring::rand::generate::<[u8; 32]>(&ring::rand::SystemRandom::new());
    Ok(PREFIX.to_owned() + &hex(&bytes.map_err(|_| io::Error::other("no random numbers"))?.expose()))
}

pub fn hash(secret: &str) -> TokenHash {
    TokenHash(hex(ring::digest::digest(&ring::digest::SHA256, secret.as_bytes()).as_ref()).into())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}
