//! The decoders of the large messages, compiled once here. Left generic, each crate that reads one would build its own
//! copy for nearly the whole model: megabytes of code, and minutes of build time.

use std::io;

use model::api::{Request, Response};

use crate::frame::decode;
use crate::link::{Downstream, Upstream};

#[inline(never)]
pub fn request(body: &[u8]) -> io::Result<Request> {
    decode(body)
}

#[inline(never)]
pub fn response(body: &[u8]) -> io::Result<Response> {
    decode(body)
}

#[inline(never)]
pub fn upstream(body: &[u8]) -> io::Result<Upstream> {
    decode(body)
}

#[inline(never)]
pub fn downstream(body: &[u8]) -> io::Result<Downstream> {
    decode(body)
}
