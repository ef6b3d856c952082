//! `diagnose -r`: each reservation, with whom it admits.

use std::io::{self, Write};
use std::sync::Arc;

use model::reservation::Reservation;

use crate::maui::floor::Floor;
use crate::maui::showres::{Booking, bookings};

pub fn show(
    out: &mut dyn Write,
    floor: &Floor,
    reservations: &[Arc<Reservation>],
    only: Option<&str>,
) -> io::Result<()> {
    let (now, mut active) = (floor.site.now, 0);
    writeln!(out, "Diagnosing Reservations")?;
    writeln!(out, "ResID                      Type Par   StartTime     EndTime     Duration Node Task Proc")?;
    writeln!(out, "-----                      ---- ---   ---------     -------     -------- ---- ---- ----")?;
    for booking @ Booking { id, hosts, slots, .. } in
        bookings(floor, reservations).iter().filter(|it| only.is_none_or(|id| it.id == id))
    {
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
    }
    writeln!(out, "\nActive Reserved Processors: {active}")
}
