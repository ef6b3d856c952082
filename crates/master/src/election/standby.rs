//! A master that does not lead. It follows the leader's changes, keeps hosts' links waiting, and passes
//! its own clients on to the leader, if any.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use model::api::{Refusal, Response};
use tokio::sync::watch;
use tokio::task::JoinSet;
use wire::agent::ClientEvent;
use wire::link::Downstream;
use wire::relay::Relay;
use wire::uplink::Uplink;

use super::follower::Follower;
use crate::event::{Election, Event};
use crate::net::route::Link;
use crate::services::directory_copies::DirectoryCopies;
use crate::shared::Master;

/// What a master that has stood by takes into its term.
pub struct Elected {
    pub election: Box<Election>,
    pub waiting_links: Vec<Arc<Link>>,
    pub follower: Option<Follower>,
}

/// Returns once the master is elected; or with nothing, if it is told to stop.
pub fn wait(master: &Arc<Master>, inbox: &Receiver<Event>, mut why: String) -> Option<Elected> {
    let mut follower = None;
    let mut relay = Relay::new(master.local.own.host.clone());
    let mut uplink = JoinSet::new();
    let mut waiting = BTreeMap::<u64, Arc<Link>>::new();
    loop {
        match inbox.recv().ok()? {
            Event::Elected(election) => {
                relay.set_link(Err(why));
                return Some(Elected { election, waiting_links: waiting.into_values().collect(), follower });
            }
            Event::NotLeading(cause) if cause != why => {
                tracing::warn!("not leading: {cause}");
                for link in waiting.values() {
                    link.outbox.send(Downstream::Waiting(cause.clone()));
                }
                why = cause;
                if follower.is_none() {
                    let started = Follower::start(master.clone());
                    follower = started.inspect_err(|error| tracing::warn!("cannot follow the leader: {error}")).ok();
                }
                if uplink.is_empty() {
                    call_leader(master, &mut uplink);
                }
            }
            Event::Linked(link) => {
                link.outbox.send(Downstream::Waiting(why.clone()));
                waiting.insert(link.id, link);
            }
            Event::LinkLost(link) => drop(waiting.remove(&link.id)),
            Event::Leader(event) => drop(relay.follow(event)),
            Event::Client(ClientEvent::Request { outbox, .. }) if relay.link().is_none() => {
                outbox.send(Response::Refusal(Refusal::Unavailable(why.clone())))
            }
            Event::Client(event) => relay.pass_up(event),
            Event::Stop => return None,
            _ => {}
        }
    }
}

fn call_leader(master: &Master, tasks: &mut JoinSet<()>) {
    let local = &master.local;
    let events = master.events.clone();
    tasks.spawn_on(DirectoryCopies::new(local).maintain(), &master.runtime);
    match master.authority.identity(&local.own.host, local.serial) {
        Ok(identity) => {
            let sink = move |event| drop(events.send(Event::Leader(event)));
            let identity = watch::Sender::new(identity);
            let uplink = Uplink { cell: local.cell.clone(), identity, limits: master.limits.clone(), sink };
            tasks.spawn_on(uplink.maintain(), &master.runtime);
        }
        Err(error) => tracing::warn!("cannot call the leader: {error}"),
    }
}
