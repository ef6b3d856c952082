//! `showres`: what running jobs hold, what is kept for waiting ones, and what administrators have reserved.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use client::reasons::count;
use model::job::{Allocation, Measure};
use model::reservation::Reservation;
use model::{Span, Timestamp};

use super::floor::Floor;
use super::notation::{date, duration};
use super::{error, reservation_id};
use crate::arguments::Syntax;
use crate::server::Server;

const SYNTAX: Syntax = Syntax::plain("n", "showres [-n] [reservation]");

pub struct Booking<'a> {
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

impl Booking<'_> {
    pub fn kind(&self) -> &'static str {
        if self.reservation.is_some() { "User" } else { "Job" }
    }

    /// Its start and end from now, and its length.
    pub fn times(&self, now: Timestamp) -> [String; 3] {
        [self.start - now, self.start + self.length - now, self.length].map(duration)
    }
}

pub fn bookings<'a>(floor: &'a Floor, reservations: &'a [Arc<Reservation>]) -> Vec<Booking<'a>> {
    let jobs = floor.jobs();
    let of_jobs = jobs.active.iter().chain(&jobs.idle).filter_map(|entry| {
        let hosts = entry.allocation().map(|it| it.hosts().len() as u64).or(entry.demand().measure(Measure::Hosts));
        Some(Booking {
            start: entry.started().or_else(|| floor.reserved_from(entry))?,
            id: entry.id.to_string(),
            reservation: None,
            state: entry.maui_state(None),
            length: entry.limit().unwrap_or(Span::FOREVER),
            hosts: hosts.unwrap_or(0),
            slots: entry.slots(),
            allocation: entry.allocation(),
        })
    });
    let others = reservations.iter().map(|reservation| Booking {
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
    let (floor, reservations) = (Floor::survey(&mut server, false)?, server.client.reservations()?);
    let (mut bookings, now) = (bookings(&floor, &reservations), floor.site.now);
    if let Some(name) = line.names().first() {
        bookings.retain(|booking| {
            booking.id == *name || booking.id.strip_prefix(name).is_some_and(|rest| rest.starts_with('.'))
        });
        if bookings.is_empty() {
            return Ok(error(format_args!("cannot locate reservation '{name}'")));
        }
    }
    if !line.has('n') {
        writeln!(
            out,
            "Reservations\n\nReservationID       Type S       Start         End    Duration    N/P    StartTime\n"
        )?;
        for booking @ Booking { id, hosts, slots, .. } in &bookings {
            let ([start, end, length], state) =
                (booking.times(now), if booking.reservation.is_some() { "-" } else { booking.state });
            write!(out, "{id:<18} {:>5} {state:.1} {start:>11} {end:>11} {length:>11} ", booking.kind())?;
            writeln!(out, "{hosts:>4}/{slots:<4} {}", date(booking.start))?;
        }
        return Ok(writeln!(out, "\n{} located", count(bookings.len() as u64, "reservation")).map(|()| 0)?);
    }
    let mut by_host: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for (booking, part) in bookings
        .iter()
        .flat_map(|booking| booking.allocation.into_iter().flat_map(|it| &it.parts).map(move |part| (booking, part)))
    {
        by_host.entry(&part.instance.host).or_default().push((booking, part.slots));
    }
    writeln!(out, "reservations on {}\n", date(now))?;
    writeln!(
        out,
        "            NodeName       Type      ReservationID   JobState Task       Start    Duration            StartTime\n"
    )?;
    for (&host, held) in &by_host {
        for (at, (booking @ Booking { id, state, .. }, slots)) in held.iter().enumerate() {
            let ([start, _, length], host) = (booking.times(now), if at == 0 { host } else { "" });
            writeln!(
                out,
                "{host:>20}  {:>9} {id:>18} {state:>10} {slots:>4} {start:>11} {length:>11}  {}",
                booking.kind(),
                date(booking.start)
            )?;
        }
    }
    Ok(writeln!(out, "{} nodes reserved", by_host.len()).map(|()| 0)?)
}
