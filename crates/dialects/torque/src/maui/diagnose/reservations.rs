//! `diagnose -r`: each reservation, with whom it admits.

use std::io::Write;

use anyhow::Result;
use model::api::RecordQuery;
use model::job::Allocation;
use model::reservation::Reservation;
use model::{ReservationId, Span, Timestamp};

use crate::maui::no_such;
use crate::maui::notation::percent;
use crate::maui::showres::{ReservationRow, bookings};
use crate::maui::snapshot::Snapshot;
use crate::server::Server;

fn hours(slots: u32, length: Span) -> f64 {
    f64::from(slots) * length.max(Span::ZERO).seconds_f64() / 3600.0
}

/// The processor hours of the jobs that have started in it.
fn hours_used(server: &mut Server, snapshot: &Snapshot, reservation: &Reservation) -> Result<f64> {
    let now = snapshot.site.now;
    let from = reservation.spec.start;
    if now < from {
        return Ok(0.0);
    }
    let of_job = |allocation: &Allocation, within: Option<ReservationId>, started: Timestamp, ended: Timestamp| {
        let is_inside = started >= from && (reservation.spec.fence.is_some() || within == Some(reservation.id));
        let parts = allocation
            .parts
            .iter()
            .filter(|part| is_inside && reservation.allocation.slots_on(&part.instance.host) > 0);
        hours(parts.map(|part| part.slots).sum(), ended - started)
    };
    let runs = snapshot.status.jobs.iter().flat_map(|view| &view.runs);
    let mut used =
        runs.fold(0.0, |sum, run| sum + of_job(&run.allocation, run.resources.reservation, run.started, now));
    let query = RecordQuery { started_from: Some(from), ..RecordQuery::default() };
    server.client.each_record::<client::Error>(query, |record| {
        if record.step.is_main() {
            used += of_job(&record.allocation, record.reservation.map(|(id, _)| id), record.started, record.ended);
        }
        Ok(())
    })?;
    Ok(used)
}

pub fn show(out: &mut dyn Write, server: &mut Server, snapshot: &Snapshot, only: Option<&str>) -> Result<u8> {
    let reservations = server.client.reservations()?;
    let mut bookings = bookings(snapshot, &reservations);
    bookings.retain(|booking| only.is_none_or(|name| booking.is_named(name)));
    if bookings.is_empty()
        && let Some(name) = only
    {
        return Ok(no_such("reservation", name));
    }
    let now = snapshot.site.now;
    let mut active = 0;
    writeln!(out, "Diagnosing Reservations")?;
    writeln!(out, "ResID                      Type Par   StartTime     EndTime     Duration Node Task Proc")?;
    writeln!(out, "-----                      ---- ---   ---------     -------     -------- ---- ---- ----")?;
    for booking @ ReservationRow { id, hosts, slots, .. } in &bookings {
        let fence = booking.reservation.and_then(|reservation| reservation.spec.fence.as_ref());
        let [start, end, length] = booking.times(now);
        let tasks = fence.map_or((*slots).into(), |_| *hosts);
        writeln!(
            out,
            "{id:<20} {:>10} DEF {start:>11} {end:>11}  {length:>11} {hosts:>4} {tasks:>4} {slots:>4}",
            booking.kind()
        )?;
        active += if booking.start <= now { *slots } else { 0 };
        let Some(reservation) = booking.reservation else {
            writeln!(out, "    ACL: JOB=={id}= ")?;
            continue;
        };
        let lists = fence.map_or(vec![("USER", &reservation.spec.users)], |it| {
            vec![("USER", &it.users), ("GROUP", &it.groups), ("CLASS", &it.queues)]
        });
        let admitted: String =
            lists.iter().flat_map(|(kind, names)| names.iter().map(move |name| format!("{kind}=={name}+ "))).collect();
        let name = id.rsplit_once('.').map_or(id.as_str(), |(name, _)| name);
        writeln!(out, "    ACL: RES=={name}= {admitted}\n    CL:  RES=={name} ")?;
        writeln!(out, "    Task Resources: PROCS: {}", if fence.is_some() { "[ALL]" } else { "1" })?;
        let hosts: Vec<&str> = reservation.allocation.hosts().into_iter().map(|host| host.as_str()).collect();
        writeln!(out, "    Attributes (HostList='{}')", hosts.join("|"))?;
        let used = hours_used(server, snapshot, reservation)?;
        let kept = hours(*slots, now - booking.start);
        writeln!(out, "    Active PH: {used:.2}/{kept:.2} ({:.2}%)", percent(used, kept))?;
    }
    writeln!(out, "\nActive Reserved Processors: {active}")?;
    Ok(0)
}
