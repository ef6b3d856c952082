//! Maui's commands. Their reasons, start times and gaps are the scheduler's own.

pub mod canceljob;
pub mod checkjob;
pub mod checknode;
pub mod diagnose;
mod notation;
pub mod places;
pub mod releaseres;
pub mod runjob;
pub mod setres;
pub mod showbf;
pub mod showq;
pub mod showres;
pub mod showstart;
mod snapshot;
mod terms;
mod verdict;

use std::sync::Arc;

use client::Client;
use frontend::command::complain_in_lines;
use model::TaskRange;
use model::api::{DetailQuery, JobDetail};
use model::reservation::Reservation;

use crate::fault::{Code, Fault};
use crate::ids::Id;
use crate::jobs::Entry;
use crate::server::{Server, Site};

/// Prints an error as Maui does, and returns the exit status.
fn error(text: impl std::fmt::Display) -> u8 {
    complain_in_lines(format_args!("ERROR:  {text}"));
    1
}

fn no_such(kind: &str, name: &str) -> u8 {
    error(format_args!("cannot locate {kind} '{name}'"))
}

/// A job with its reasons. If there is none, that has been said.
fn locate(server: &mut Server, name: &str) -> Result<Option<(Id, JobDetail)>, Fault> {
    let query = DetailQuery { reasons: true, ..DetailQuery::default() };
    match server.read_id(name).ok().map(|id| server.job(id, query).map(|detail| (id, detail))).transpose() {
        Ok(Some((id, detail))) if detail.view.job.ended.is_none() => return Ok(Some((id, detail))),
        Err(fault) if !fault.is(Code::UNKNOWN_JOB) => return Err(fault),
        _ => no_such("job", name),
    };
    Ok(None)
}

/// Nothing for a member that the array does not have, or that has succeeded.
fn entry_of<'a>(site: &Site, id: Id, detail: &'a JobDetail) -> Option<Entry<'a>> {
    match id.member() {
        Some(task) => site.members(&detail.view, &[], Some(TaskRange::single(task))).pop(),
        None => Some(site.entry(&detail.view, &[])),
    }
}

/// `setres` puts a number after the name. One that `qrsub` made gets its id there.
fn reservation_id(reservation: &Reservation) -> String {
    let name = reservation.spec.name.as_deref().unwrap_or("AR");
    if reservation.spec.fence.is_some() { name.into() } else { format!("{name}.{}", reservation.id) }
}

/// By its id, else by its name.
pub fn reservation_named(client: &mut Client, name: &str) -> Result<Option<Arc<Reservation>>, Fault> {
    let all = client.reservations()?;
    let by_name = || all.iter().find(|it| reservation_id(it).rsplit_once('.').is_some_and(|(own, _)| own == name));
    Ok(all.iter().find(|it| reservation_id(it) == name).or_else(by_name).cloned())
}
