//! A standby's upkeep of its cell directory, while the leader has another one.
//!
//! A leader writes only its own directory. Without this, hosts and tools that read the standby's would see an old list
//! of masters, accounting files that have stopped, and credentials from before a revocation.

use std::collections::BTreeMap;
use std::time::Duration;

use cell::{Cell, Manifest};
use model::Name;
use model::credential::Credential;
use store::Store;

use super::accounting_files::Copier;
use super::credentials;
use crate::local::{LocalMaster, store_location, with_masters, write_leader, write_manifest};

const INTERVAL: Duration = Duration::from_secs(2);

/// Copies from the store into the directory.
pub struct DirectoryCopies {
    cell: Cell,
    host: Name,
    manifest: Manifest,
    store: Option<Store>,
    /// As they were last written.
    credentials: Option<BTreeMap<Name, Credential>>,
    last_problem: Option<String>,
}

impl DirectoryCopies {
    pub fn new(local: &LocalMaster) -> Self {
        Self {
            cell: local.cell.clone(),
            host: local.own.host.clone(),
            manifest: local.manifest.clone(),
            store: None,
            credentials: None,
            last_problem: None,
        }
    }

    /// Goes on until it is dropped. Each round is on a thread that may block, since the directory may hang.
    pub async fn maintain(mut self) {
        loop {
            let round = tokio::task::spawn_blocking(move || {
                self.copy_and_report();
                self
            });
            let Ok(copies) = round.await else { return };
            self = copies;
            tokio::time::sleep(INTERVAL).await;
        }
    }

    fn copy_and_report(&mut self) {
        let problem = self.connect_and_copy().err().map(|error| format!("{error:#}"));
        if let Some(new) = &problem
            && problem != self.last_problem
        {
            tracing::warn!("cannot bring the cell's directory up to date: {new}");
        }
        self.last_problem = problem;
    }

    /// After a failure, and once the store has been moved, its location is read anew.
    fn connect_and_copy(&mut self) -> anyhow::Result<()> {
        let store = match self.store.take() {
            Some(store) => store,
            None => match store_location(&self.cell)? {
                location if location.is_shared() => Store::open(&location)?,
                _ => return Ok(()),
            },
        };
        let record = store.leader_record()?;
        if record.is_closed() || record.cell != self.manifest.id || record.format != store::FORMAT {
            return Ok(());
        }
        if let Some((_, leader)) = record.holder.rsplit_once('@') {
            // Hosts without a credential all share the first master's directory.
            if leader != self.host && (store.has_credential(leader)? || store.has_credential(&self.host)?) {
                self.copy(&store, leader)?;
            } else {
                self.credentials = None;
            }
        }
        self.store = Some(store);
        Ok(())
    }

    fn copy(&mut self, store: &Store, leader: &str) -> anyhow::Result<()> {
        write_manifest(&self.cell, &with_masters(&self.manifest, store.masters()?))?;
        write_leader(&self.cell, leader)?;
        let all = store.credentials()?;
        if self.credentials.as_ref() != Some(&all) {
            self.credentials = None;
            credentials::write_copy(&self.cell, &all)?;
            self.credentials = Some(all);
        }
        let config = store.global_config()?;
        let written = store.already_accounted()?;
        let copier = Copier { cell: &self.cell, server: &self.manifest.master, store, written: &written };
        copier.catch_up_with_all(&config)
    }
}
