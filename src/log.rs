//! `gridmill log`: all that happened to a job, in the order of time.

use std::io::Write;

use anyhow::Result;
use client::Client;
use frontend::text::one_line;
use frontend::timeline::Timeline;
use frontend::{clock, json};
use model::api::JobRef;

/// The command line of `gridmill log`.
#[derive(clap::Args)]
pub struct Arguments {
    /// The job's id, ID.FIRST-LAST for some tasks of an array, or the name of your latest job of that name
    job: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let mut client = Client::connect()?.with_exact_text(arguments.json);
    let JobRef { key, tasks } = &crate::job_ids::one(client.cell(), &arguments.job)?;
    let id = client.latest_job(key.clone())?;
    let entries = Timeline::gather(&mut client, id, *tasks, usize::MAX)?.entries;
    if arguments.json {
        let mut list = json::List::open(out, "events")?;
        for entry in entries {
            list.push(&entry.json(id))?;
        }
        return Ok(list.close()?);
    }
    for entry in &entries {
        let subject = if entry.tasks.is_empty() { id.to_string() } else { format!("{id}.{}", entry.tasks) };
        let by = entry.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
        writeln!(out, "{}  {subject:<10} {}{by}", clock::show(entry.time), one_line(&entry.message))?;
    }
    Ok(())
}
