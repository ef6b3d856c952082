//! How a client reaches the cluster: over the agent's socket, or from inside the master.

use std::io::BufReader;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use cell::Cell;
use model::api::{Reply, Request, Response};

use crate::{Client, Error, Result};

/// What carries a request to the master, and its reply back.
pub trait Link: Sized {
    fn call(client: &mut Client<Self>, request: &Request) -> Result<Reply>;

    /// For a request that is safe to repeat, should the link break.
    fn call_repeatable(client: &mut Client<Self>, request: &Request, _patience: Duration) -> Result<Reply> {
        Self::call(client, request)
    }
}

impl Link for BufReader<UnixStream> {
    fn call(client: &mut Client, request: &Request) -> Result<Reply> {
        client.exchange(request)
    }

    fn call_repeatable(client: &mut Client, request: &Request, timeout: Duration) -> Result<Reply> {
        client.call_retrying(request, timeout)
    }
}

/// Answers requests with no socket in between.
pub struct Inside(Box<dyn FnMut(Request) -> Response>);

impl Link for Inside {
    fn call(client: &mut Client<Self>, request: &Request) -> Result<Reply> {
        match (client.stream.0)(request.clone()) {
            Response::Reply(reply) => Ok(*reply),
            Response::Refusal(refusal) => Err(refusal.into()),
            Response::Notice(_) => Err(Error::Protocol("a notice that nobody asked for".into())),
        }
    }
}

impl Client<Inside> {
    pub fn inside(cell: Cell, answer: impl FnMut(Request) -> Response + 'static) -> Self {
        Self::over(cell, Inside(Box::new(answer)))
    }
}

impl<L: Link> Client<L> {
    pub fn call(&mut self, request: &Request) -> Result<Reply> {
        L::call(self, request)
    }
}
