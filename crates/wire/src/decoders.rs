//! The decoders of the large messages, compiled once here. Left generic, each crate that reads one would build its own
//! copy for nearly the whole model: megabytes of code, and minutes of build time.

use std::io;

use codec::{Bounds, MAX_NESTING, decode_within};
use model::api::{Request, Response};

use crate::frame::{MAX_REQUEST_BYTES, decode, unreadable};
use crate::link::{Downstream, Upstream};

/// What a request of so many bytes may take once it is decoded.
const fn memory_for(bytes: usize) -> usize {
    (8 << 20) + 16 * bytes
}

/// Whatever passes here still passes [`upstream`] in its envelope, where a failure would end a whole host's link.
#[inline(never)]
pub fn request(body: &[u8]) -> io::Result<Request> {
    decode_within(body, Bounds { nesting: MAX_NESTING - 8, memory: memory_for(body.len()) }).map_err(unreadable)
}

#[inline(never)]
pub fn response(body: &[u8]) -> io::Result<Response> {
    decode(body)
}

/// With control codes and newlines spelled out in every text that it holds.
#[inline(never)]
pub fn printable_response(body: &[u8]) -> io::Result<Response> {
    codec::decode_rewritten(body, model::text::one_line_of_bytes).map_err(unreadable)
}

#[inline(never)]
pub fn upstream(body: &[u8]) -> io::Result<Upstream> {
    decode_within(body, Bounds { nesting: MAX_NESTING, memory: 2 * memory_for(MAX_REQUEST_BYTES) }).map_err(unreadable)
}

#[inline(never)]
pub fn downstream(body: &[u8]) -> io::Result<Downstream> {
    decode(body)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    #[test]
    fn a_short_request_that_would_take_much_memory_is_refused() {
        type Map<T> = BTreeMap<&'static str, T>;
        let rules = Map::from([("rules", vec![Map::<()>::new(); 1_000_000])]);
        let edits = vec![Map::from([("Put", Map::from([("QuotaSets", vec![rules])]))])];
        let body = codec::encode(&Map::from([("ChangeConfig", Map::from([("edits", edits)]))])).unwrap();
        assert!(super::request(&body).unwrap_err().to_string().ends_with("its limit of 23 MiB"));
    }

    #[test]
    fn the_tersest_real_requests_fit() {
        use model::api::{JobAction, JobKey, JobRef, Request, Selection};
        use model::config::{Edit, ExecHost, Object};

        let objects = |host: model::Name| {
            [Object::AdminHost(host.clone()), Object::ExecHost(ExecHost { hostname: host, ..ExecHost::default() })]
        };
        let edits = (0..40_000).flat_map(|number| objects(format!("n{number}").into())).map(Edit::Add).collect();
        let jobs = (0..300_000).map(|id| JobRef { key: JobKey::Id(model::JobId(id)), tasks: None }).collect();
        let (selection, action) = (Selection { jobs, ..Selection::default() }, JobAction::Suspend);
        for request in [
            Request::ChangeConfig { based_on: None, uids: Vec::new(), edits },
            Request::ControlJobs { selection, action },
        ] {
            super::request(&codec::encode(&request).unwrap()).unwrap();
        }
    }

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
