//! The tables of jobs.

use std::io::{self, Write};

use model::job::StandardResource;

use super::row::Row;
use crate::arguments::Arguments;
use crate::attributes::printed_value;
use crate::jobs::{Entry, State, exec_host};
use crate::request::resources;
use crate::server::Site;
use crate::units::show_time;

const MISSING: &str = " -- ";
const NAME_WIDTH: usize = 16;
const HOSTS_WIDTH: usize = 77;

fn cpu_time(entry: &Entry) -> Option<String> {
    entry.usage().map(|usage| show_time(usage.cpu_us / 1_000_000))
}

pub fn plain(out: &mut dyn Write, site: &Site, rows: &[Row]) -> io::Result<()> {
    writeln!(out, "Job ID                    Name             User            Time Use S Queue")?;
    writeln!(out, "------------------------- ---------------- --------------- -------- - -----")?;
    for Row { entry, .. } in rows {
        let mut name = entry.name();
        if let Some(excess @ 1..) = name.chars().count().checked_sub(NAME_WIDTH) {
            name = "...".chars().chain(name.chars().skip(excess + 3)).collect();
        }
        let id = entry.id.at(&site.server);
        let user = &entry.job().owner.user;
        let time = cpu_time(entry).unwrap_or("0".into());
        writeln!(
            out,
            "{id:<26.29} {name:<16} {:<15.15} {time:>8.8} {} {:<15.15}",
            &**user,
            entry.state.letter(),
            &*entry.queue
        )?;
    }
    Ok(())
}

pub fn wide(out: &mut dyn Write, site: &Site, rows: &[Row], line: &Arguments) -> io::Result<()> {
    let comment_of_server = crate::qmgr::server_attribute(&site.config, "comment").unwrap_or_default();
    writeln!(out, "\n{}: {comment_of_server}\n{:82}Req'd       Req'd       Elap", site.server, "")?;
    writeln!(
        out,
        "Job ID                  Username    Queue    Jobname          SessID  NDS   TSK   Memory      Time    S   Time"
    )?;
    writeln!(
        out,
        "----------------------- ----------- -------- ---------------- ------ ----- ------ --------- --------- - ---------"
    )?;
    for row @ Row { entry, .. } in rows {
        let resources = entry.resources();
        let listed = resources::list(entry.resources());
        let asked = |name: &str| listed.iter().find(|(known, _)| known == name).map(|(_, value)| value.clone());
        let memory = match resources.amount(StandardResource::Memory) {
            Some(bytes) if line.has('G') => Some(format!("{}gb", bytes.div_ceil(1 << 30))),
            Some(bytes) if line.has('M') => Some(format!("{}mw", bytes.div_ceil(8 << 20))),
            _ => asked("mem"),
        };
        let elapsed =
            if entry.state != State::Complete { entry.elapsed(site.now).map(|time| time.to_string()) } else { None };
        let (limit, used) = asked("cput").map_or((asked("walltime"), elapsed), |limit| (Some(limit), cpu_time(entry)));
        let hosts = entry.allocation().map(|it| it.hosts().len() as u64).or(resources.amount(StandardResource::Hosts));
        let [hosts, memory, limit, used] =
            [hosts.map(|it| it.to_string()), memory, limit, used].map(|it| it.unwrap_or(MISSING.into()));
        let id = entry.id.at(&site.server);
        let user = &*entry.job().owner.user;
        let queue = &*entry.queue;
        let name = entry.name();
        write!(
            out,
            "{id:<23.22} {user:<11.11} {queue:<8.8} {name:<16.16} {MISSING:>6} {hosts:>5.5} {:>6} ",
            entry.slots()
        )?;
        write!(out, "{memory:>9.9} {limit:>9.9} {} {used:>9.9}", entry.state.letter())?;
        if line.has('n') {
            write_hosts(out, &entry.allocation().map_or(MISSING.into(), exec_host), !line.has('1'))?;
        }
        if line.has('s') {
            let comment = printed_value(row.comment().as_deref().unwrap_or(MISSING));
            write!(out, "{}   {comment}", if line.has('1') { "" } else { "\n" })?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn write_hosts(out: &mut dyn Write, hosts: &str, wrap: bool) -> io::Result<()> {
    let mut column = HOSTS_WIDTH;
    for (at, host) in hosts.split('+').enumerate() {
        if at == 0 || wrap && column + host.len() >= HOSTS_WIDTH {
            write!(out, "{}   ", if wrap { "\n" } else { "" })?;
            column = 3;
        }
        write!(out, "{}{host}", if at == 0 { "" } else { "+" })?;
        column += host.len() + 1;
    }
    Ok(())
}
