//! The execd: keeps a host's link to the master, hands steps to shepherds, reports load, and is its users' agent.
//!
//! It holds nothing that a restart loses. Shepherds connect to it again, and what ended meanwhile is in their spool.

mod daemon;
pub mod flock;
mod load;
mod sensors;
mod shepherds;
mod uplink;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use model::exec::HostFacts;
use shepherd::cgroup::Hierarchy;
use shepherd::protocol::Setup;
use shepherd::spool::Spool;
use wire::Cell;
use wire::identity::Authority;
use wire::manifest::{self, Manifest};

pub fn lock_path(cell: &Cell, host: &str) -> PathBuf {
    cell.host(host).join("execd.lock")
}

/// Runs until it is told to stop. Its jobs go on without it.
pub fn run(cell: &Cell) -> anyhow::Result<()> {
    let (manifest, host) = (Manifest::read(cell)?, wire::cell::host_name()?);
    let authority = Authority::load(cell).context("an execd must be run by root or by the cell's owner")?;
    let tls = Arc::new(authority.host_tls(&host)?).into();
    let spool = Spool::of(cell, &host);
    manifest::make_directory(spool.directory(), 0o755)?;
    let _lock = manifest::lock(&lock_path(cell, &host), "execd")?;

    let (hierarchy, _held) = Hierarchy::establish(&manifest.id, &host);
    let facts = HostFacts { incarnation: incarnation(&spool)?, containment: hierarchy.containment(), ..load::facts() };
    tracing::info!(
        "execd {} of {} on {host}, with containment {:?}",
        wire::VERSION,
        cell.root().display(),
        facts.containment
    );
    let descriptor_limit = wire::agent::raise_descriptor_limit()?;
    let setup = Setup { cell: cell.root().into(), host, hierarchy: hierarchy.clone(), descriptor_limit };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(daemon::run(cell, setup, facts, tls));
    runtime.shutdown_background();
    if result.as_ref().is_ok_and(|is_idle| *is_idle) {
        hierarchy.dissolve();
    }
    result.map(drop)
}

/// The host remembers what it ran for as long as it has neither restarted nor lost its spool.
fn incarnation(spool: &Spool) -> anyhow::Result<model::Name> {
    let path = spool.directory().join("id");
    if !path.exists() {
        manifest::replace(&path, manifest::random_id()?.as_bytes(), 0o644)?;
    }
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").context("cannot read the boot id")?;
    Ok(format!("{}/{}", boot.trim(), std::fs::read_to_string(&path)?).into())
}
