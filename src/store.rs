//! `gridmill store`: where the store is, and moving it.

use std::io::Write;

use anyhow::{Context, bail, ensure};
use cell::{Cell, Manifest};
use frontend::command::warn;
use model::credential::Credential;
use store::{Location, Relocation, Store};

use crate::cell::local::wait_until;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say where the store is, and which master leads
    Show,
    /// Move the cell to another store; masters that run pause meanwhile, and then follow
    Move {
        /// sqlite:PATH or postgres://USER@HOST/DATABASE
        #[arg(value_name = "URL")]
        to: String,
    },
}

pub fn run(cell: &Cell, command: Command, out: &mut dyn Write) -> anyhow::Result<()> {
    let manifest = Manifest::read(cell)?;
    let from = master::store_location(cell)?;
    let to: Location = match command {
        Command::Show => return show(&from, out),
        Command::Move { to } => to.parse()?,
    };
    let host = cell::host_name()?;
    if !(from.is_shared() && to.is_shared()) && host != manifest.master && !manifest.listen.is_loopback() {
        bail!("a SQLite store is on the first master's host; run this on {}", manifest.master);
    }
    let was_led = is_led(cell);
    let switch = || master::set_store_location(cell, &to).map_err(|error| store::Error::Location(error.to_string()));
    let relocation =
        Store::relocate(&from, &to, switch).with_context(|| format!("cannot move the store from {from} to {to}"))?;
    writeln!(out, "The store is now {to}.")?;
    match relocation {
        Relocation::Copied => writeln!(out, "{from} is closed, and may be removed.")?,
        Relocation::SameStore => writeln!(out, "It is the same database as before, so nothing was copied. Keep it.")?,
    }
    let credentials = Store::open(&to)?.credentials()?;
    if credentials.values().any(Credential::is_of_standby) {
        warn(
            "standbys have joined, and only this directory has the new URL; copy private/store.url to the other masters",
        );
    }
    await_leader(cell, &to, was_led)
}

fn show(location: &Location, out: &mut dyn Write) -> anyhow::Result<()> {
    let leader_record =
        Store::open(location).and_then(|store| store.leader_record()).with_context(|| location.to_string())?;
    let leader = leader_record.holder.split_once('/').map_or(&*leader_record.holder, |(_cell, master)| master);
    let leader = if leader.is_empty() { "none" } else { leader };
    Ok(writeln!(
        out,
        "store   {location}\nformat  {}\nepoch   {}\nleader  {leader}",
        leader_record.format, leader_record.epoch
    )?)
}

/// Whether a master answers.
pub fn is_led(cell: &Cell) -> bool {
    client::Client::connect_to(cell.clone()).and_then(|mut client| client.ping()).is_ok()
}

/// So that the next command meets the new state.
pub fn await_leader(cell: &Cell, location: &Location, was_led: bool) -> anyhow::Result<()> {
    let has_leader = || Ok(!Store::open(location)?.leader_record()?.holder.is_empty() && is_led(cell));
    ensure!(!was_led || wait_until(has_leader)?, "no master has taken the store over; their logs say why");
    Ok(())
}
