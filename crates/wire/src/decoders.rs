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

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    #[test]
    fn what_only_the_master_may_ask_cannot_come_over_a_socket() {
        let read = |name: &str, inner: &str| {
            let body = codec::encode(&BTreeMap::from([("Access", BTreeMap::from([(name, inner)]))])).unwrap();
            codec::decode::<model::api::Request>(&body).unwrap_err().to_string()
        };
        assert!(read("Present", "hash").contains("unknown variant") && read("Trade", "").contains("unknown variant"));
        let output = codec::encode(&BTreeMap::from([("Output", "")])).unwrap();
        assert!(codec::decode::<model::api::Request>(&output).unwrap_err().to_string().contains("unknown variant"));
    }
}
