//! `gridmill why`: why a job waits or died, and why a host has room.

mod host;
mod job;

use std::io::Write;

use client::Client;

/// The command line of `gridmill why`.
#[derive(clap::Args)]
pub struct Arguments {
    /// The job's id or name; ID.FIRST-LAST for some tasks of an array
    #[arg(required_unless_present = "host", conflicts_with = "host")]
    job: Option<String>,
    /// Say why this host's free slots are free
    #[arg(long)]
    host: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments, out: &mut dyn Write) -> anyhow::Result<()> {
    let mut client = Client::connect()?.with_exact_text(arguments.json);
    match arguments.host {
        Some(host) => host::explain(out, &mut client, &host, arguments.json),
        None => job::explain(out, &mut client, &arguments.job.unwrap_or_default(), arguments.json),
    }
}
