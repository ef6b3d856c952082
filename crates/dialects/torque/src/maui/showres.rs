//! `showres`: what running jobs hold, what is kept for waiting ones, and what administrators have reserved.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use frontend::flag::Flag;
use frontend::reasons::count;
use model::job::{Allocation, StandardResource};
use model::reservation::Reservation;
use model::{Span, Timestamp};

use super::notation::{date, duration};
use super::snapshot::Snapshot;
use super::{no_such, reservation_id};
use crate::arguments::{Operands, Syntax};
use crate::fault::FAILURE_STATUS;
use crate::server::Server;

pub const SYNTAX: Syntax = Syntax {
    usage: "showres [-n] [reservation]",
    flags: &[Flag::switch("-n", "list them by node")],
    refused: "",
    operands: Operands::AtMostOne,
    status: FAILURE_STATUS,
};

/// One reservation, a job's or an administrator's.
pub struct ReservationRow<'a> {
    pub id: String,
    /// Nothing for a job's.
    pub reservation: Option<&'a Reservation>,
    /// Its job's, as a word.
    pub state: &'static str,
    pub start: Timestamp,
    pub length: Span,
    pub hosts: u64,
    pub slots: u32,
    /// Nothing for a waiting job, whose room is worked out anew in each pass.
    pub allocation: Option<&'a Allocation>,
}

impl ReservationRow<'_> {
    pub fn kind(&self) -> &'static str {
        if self.reservation.is_some() { "User" } else { "Job" }
    }

    /// By its id, or by the name before the number.
    pub fn is_named(&self, name: &str) -> bool {
        self.id.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// Its start and end from now, and its length.
    pub fn times(&self, now: Timestamp) -> [String; 3] {
        [self.start - now, self.start + self.length - now, self.length].map(duration)
    }
}

pub fn bookings<'a>(snapshot: &'a Snapshot, reservations: &'a [Arc<Reservation>]) -> Vec<ReservationRow<'a>> {
    let jobs = snapshot.jobs();
    let of_jobs = jobs.active.iter().chain(&jobs.idle).filter_map(|entry| {
        let hosts =
            entry.allocation().map(|it| it.hosts().len() as u64).or(entry.resources().amount(StandardResource::Hosts));
        Some(ReservationRow {
            start: entry.started().or_else(|| snapshot.reserved_from(entry))?,
            id: entry.id.to_string(),
            reservation: None,
            state: entry.maui_state(None),
            length: entry.limit().unwrap_or(Span::FOREVER),
            hosts: hosts.unwrap_or(0),
            slots: entry.slots(),
            allocation: entry.allocation(),
        })
    });
    let others = reservations.iter().map(|reservation| ReservationRow {
        id: reservation_id(reservation),
        reservation: Some(reservation),
        state: "N/A",
        start: reservation.spec.start,
        length: reservation.spec.end - reservation.spec.start,
        hosts: reservation.allocation.hosts().len() as u64,
        slots: reservation.allocation.slots(),
        allocation: Some(&reservation.allocation),
    });
    of_jobs.chain(others).collect()
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read(arguments)?;
    let mut server = Server::connect()?;
    let snapshot = Snapshot::survey(&mut server, false)?;
    let reservations = server.client.reservations()?;
    let mut bookings = bookings(&snapshot, &reservations);
    let now = snapshot.site.now;
    if let Some(name) = line.names().first() {
        bookings.retain(|booking| booking.is_named(name));
        if bookings.is_empty() {
            return Ok(no_such("reservation", name));
        }
    }
    if line.has('n') { by_node(out, &bookings, now) } else { table(out, &bookings, now) }?;
    Ok(0)
}

fn table(out: &mut dyn Write, bookings: &[ReservationRow], now: Timestamp) -> io::Result<()> {
    writeln!(out, "Reservations\n")?;
    writeln!(out, "ReservationID       Type S       Start         End    Duration    N/P    StartTime\n")?;
    for booking @ ReservationRow { id, hosts, slots, .. } in bookings {
        let [start, end, length] = booking.times(now);
        let state = if booking.reservation.is_some() { "-" } else { booking.state };
        write!(out, "{id:<18} {:>5} {state:.1} {start:>11} {end:>11} {length:>11} ", booking.kind())?;
        writeln!(out, "{hosts:>4}/{slots:<4} {}", date(booking.start))?;
    }
    writeln!(out, "\n{} located", count(bookings.len() as u64, "reservation"))
}

fn by_node(out: &mut dyn Write, bookings: &[ReservationRow], now: Timestamp) -> io::Result<()> {
    let mut by_host: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for booking in bookings {
        for part in booking.allocation.iter().flat_map(|allocation| &allocation.parts) {
            by_host.entry(&part.instance.host).or_default().push((booking, part.slots));
        }
    }
    writeln!(out, "reservations on {}\n", date(now))?;
    writeln!(
        out,
        "            NodeName       Type      ReservationID   JobState Task       Start    Duration            StartTime\n"
    )?;
    for (&host, held) in &by_host {
        for (at, (booking @ ReservationRow { id, state, .. }, slots)) in held.iter().enumerate() {
            let [start, _, length] = booking.times(now);
            let host = if at == 0 { host } else { "" };
            writeln!(
                out,
                "{host:>20}  {:>9} {id:>18} {state:>10} {slots:>4} {start:>11} {length:>11}  {}",
                booking.kind(),
                date(booking.start)
            )?;
        }
    }
    writeln!(out, "{} nodes reserved", by_host.len())
}
