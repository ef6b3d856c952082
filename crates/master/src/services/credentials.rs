//! A copy of the hosts' credentials outside the store, so that a revocation outlives the store's loss.
//!
//! It is written by a thread of its own, since the cell's directory may hang.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use cell::Cell;
use model::Name;
use model::change::Change;
use model::credential::Credential;

/// How long the end of a term waits for the last write.
const FINAL_WRITE_TIMEOUT: Duration = Duration::from_secs(2);

/// Keeps the copy up to date for one term.
pub struct CredentialsCopy(Sender<(Name, Option<Credential>)>);

/// Tells when the copy is complete.
pub struct PendingWrites(Receiver<()>);

fn path(cell: &Cell) -> PathBuf {
    cell.private().join("credentials.json")
}

/// Nothing if there is no copy that can be read.
pub fn copied_credentials(cell: &Cell) -> Option<BTreeMap<Name, Credential>> {
    serde_json::from_slice(&std::fs::read(path(cell)).ok()?).ok()
}

pub fn write_copy(cell: &Cell, all: &BTreeMap<Name, Credential>) -> std::io::Result<()> {
    let written = cell::files::replace(&path(cell), &serde_json::to_vec(all)?, 0o600);
    if written.is_err() {
        // An old copy would be believed.
        let _ = std::fs::remove_file(path(cell));
    }
    written
}

impl CredentialsCopy {
    pub fn start(cell: &Cell, mut all: BTreeMap<Name, Credential>) -> std::io::Result<(Self, PendingWrites)> {
        let cell = cell.clone();
        let (sender, changes) = mpsc::channel();
        let (has_ended, ended) = mpsc::channel();
        std::thread::Builder::new().name("credentials".into()).spawn(move || {
            loop {
                if let Err(error) = write_copy(&cell, &all) {
                    tracing::warn!("cannot copy the hosts' credentials: {error}");
                }
                let Ok(first) = changes.recv() else { return has_ended.send(()) };
                for (host, credential) in [first].into_iter().chain(changes.try_iter()) {
                    match credential {
                        Some(credential) => all.insert(host, credential),
                        None => all.remove(&host),
                    };
                }
            }
        })?;
        Ok((Self(sender), PendingWrites(ended)))
    }

    /// For each change that has been committed.
    pub fn follow(&self, change: &Change) {
        if let Change::Credential(host, credential) = change {
            let _ = self.0.send((host.clone(), *credential));
        }
    }
}

impl PendingWrites {
    /// Once the [`CredentialsCopy`] has been dropped.
    pub fn wait(self) {
        let _ = self.0.recv_timeout(FINAL_WRITE_TIMEOUT);
    }
}
