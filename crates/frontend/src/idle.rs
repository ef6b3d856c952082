//! Why a host's free slots are free.

use client::{Client, Link, Result};
use model::api::{QueueFilter, StatusQuery};

use crate::Wording;
use crate::json::{HostExplanation, IdleSlots};

pub fn explain_host(client: &mut Client<impl Link>, words: &dyn Wording, typed: &str) -> Result<HostExplanation> {
    let host = client.host_named(typed)?;
    let idle = client.idle_slots_of(host.clone())?;
    let filter = QueueFilter { hosts: vec![host.clone()], ..QueueFilter::default() };
    let views = client.status(StatusQuery { queues: true, filter, ..StatusQuery::default() })?.queues;
    let mut queues = Vec::new();
    for slots in &idle {
        let view = views.iter().find(|view| view.instance == slots.instance);
        queues.push(IdleSlots::new(words, slots, view.map_or(&[], |view| &view.conditions)));
    }
    Ok(HostExplanation { host, queues })
}
