//! `qping`: whether the master or an execd is up. The master answers for both, as no daemon has an open port for it.

use std::ffi::OsString;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use client::Client;
use frontend::flag::Help;
use frontend::flag::Operand::Required;
use model::Timestamp;
use model::api::{QueueFilter, StatusQuery};
use model::config::short_host_name;

use crate::report::arguments;
use crate::report::show::table_time;
use crate::usage::{self, Flag, HELP};

const FLAGS: &[Flag] = &[
    Flag::switch("-f", "print the full status at each interval"),
    HELP,
    Flag::new("-i", &[Required], "seconds", "the interval between checks"),
    Flag::switch("-info", "print the full status once"),
    Flag::switch("-noalias", "use the host's name as it is, which is always so"),
];

/// Grid Engine's options for its own transport.
const ABSENT: [&str; 5] = ["-dump", "-dump_tag", "-nonewline", "-ssl", "-tcp"];

struct Health {
    now: Timestamp,
    /// The master does not know when an execd started.
    started: Option<Timestamp>,
    clients: u32,
    info: String,
}

pub const USAGE: Help = Help { synopsis: "qping [options] host port {qmaster|execd} 1", flags: || FLAGS.to_vec() };

pub fn main(words: &[OsString], out: &mut dyn Write) -> Result<u8> {
    if let Some(flag) = ABSENT.iter().find(|flag| words.iter().any(|word| word == **flag)) {
        bail!("option {flag} is not supported: daemons always talk over mutual TLS, and their traffic cannot be shown");
    }
    let (arguments, endpoint) = arguments::parse_with_loose_words(words, FLAGS)?;
    if arguments::wants_help(&arguments) {
        return usage::help(out, &USAGE);
    }
    // The cell knows its own ports, so a script whose $SGE_QMASTER_PORT is unset still works.
    let (host, port, name, id) = match &endpoint[..] {
        [host, port, name, id] => (host, port.as_str(), name, id),
        [host, name, id] => (host, "0", name, id),
        _ => bail!("name a daemon as: host port qmaster 1, or: host port execd 1"),
    };
    let given = |flag| arguments.iter().rfind(|argument| argument.flag == flag);
    let interval = given("-i").map(|argument| argument.number::<u32>()).transpose()?.flatten().unwrap_or(1).max(1);
    let once = given("-info").is_some();
    let endpoint = format!("endpoint {host}/{name}/{id} at port {port}");
    loop {
        match check(host, name) {
            Ok(health) if once || given("-f").is_some() => health.write(out)?,
            Ok(Health { now, started, .. }) => {
                let since = started.map(|started| format!(" for {} seconds", (now - started).seconds()));
                writeln!(out, "{} {endpoint} is up{}", table_time(now), since.unwrap_or_default())?;
            }
            Err(cause) => {
                usage::complain(format_args!("{endpoint}: can't find connection: {cause:#}"));
                if once {
                    return Ok(1);
                }
            }
        }
        if once {
            return Ok(0);
        }
        out.flush()?;
        std::thread::sleep(Duration::from_secs(interval.into()));
    }
}

fn check(host: &str, name: &str) -> Result<Health> {
    let mut client = Client::connect()?;
    let host = if host == "localhost" { cell::host_name()? } else { client.host_named(host)? };
    match name {
        "qmaster" => {
            let master = client.ping()?;
            let file = client.cell().common("act_qmaster");
            let active = std::fs::read_to_string(&file).with_context(|| file.display().to_string())?;
            ensure!(short_host_name(active.trim()) == host, "qmaster runs on {}", active.trim());
            let info = format!("Gridmill {}", master.version);
            Ok(Health { now: master.now, started: Some(master.started), clients: master.hosts_connected, info })
        }
        "execd" => {
            let filter = QueueFilter { hosts: vec![host.clone()], ..QueueFilter::default() };
            let status = client.status(StatusQuery { hosts: true, filter, ..StatusQuery::default() })?;
            let view = status.hosts.iter().find(|view| view.name == host && view.connected);
            let heard = view.context("its execd is not connected to the master")?.last_heard.unwrap_or(status.now);
            let info = format!("last report {} s ago", (status.now - heard).seconds());
            Ok(Health { now: status.now, started: None, clients: 1, info })
        }
        _ => bail!("the daemons are called qmaster and execd"),
    }
}

impl Health {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}:", table_time(self.now))?;
        let mut line = |label: &str, value: &dyn std::fmt::Display| writeln!(out, "{label:25} {value}");
        if let Some(started) = self.started {
            line("start time:", &format_args!("{} ({})", table_time(started), started.seconds()))?;
            line("run time [s]:", &(self.now - started).seconds())?;
        }
        line("no. of connected clients:", &self.clients)?;
        line("status:", &0)?;
        line("info:", &format_args!("{} | OK", self.info))?;
        writeln!(out)
    }
}
