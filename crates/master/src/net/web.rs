//! The web server's way to the cluster's thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::Sender;

use model::api::{Caller, Refusal, Request, Response};
use tokio::sync::mpsc;

use super::route::{ClientKey, Route};
use crate::event::Event;
use crate::shared::Master;

/// Stands where a host's link would in a client's key. No link's id gets this far.
const WEB_LINK: u64 = u64::MAX;
/// Across terms, so that a client of one is never taken for a client of the next.
static CLIENTS: AtomicU64 = AtomicU64::new(0);

/// The master, as the web server sees it.
pub struct WebHandle(pub Arc<Master>);

/// Says that the client has gone, also when whoever asked has given up.
struct WebClient {
    key: ClientKey,
    events: Sender<Event>,
}

impl Drop for WebClient {
    fn drop(&mut self) {
        let _ = self.events.send(Event::WebClientGone(self.key));
    }
}

impl web::Master for WebHandle {
    fn ask(&self, caller: Option<Caller>, request: Request) -> web::Pending {
        let Master { config, events, .. } = &*self.0;
        // The master asks for itself as a user with no name, and so no rights, on a host that may ask at all.
        let caller = caller.unwrap_or_else(|| Caller {
            owner: Default::default(),
            host: config.borrow().admin_hosts.get_min().cloned().unwrap_or_default(),
        });
        let key = (WEB_LINK, CLIENTS.fetch_add(1, Ordering::Relaxed));
        let client = WebClient { key, events: events.clone() };
        let (sender, mut responses) = mpsc::unbounded_channel();
        let _ = events.send(Event::WebRequest { key, route: Route::Web(sender), caller, request: request.into() });
        Box::pin(async move {
            let _client = client;
            let response = responses.recv().await;
            response.unwrap_or_else(|| Response::Refusal(Refusal::Unavailable("it no longer leads".into())))
        })
    }
}
