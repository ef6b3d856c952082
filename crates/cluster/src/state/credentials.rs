//! Which certificate of each host counts. TLS has shown whose certificate a link has; here is whether it still does.

use std::collections::BTreeMap;

use model::change::Change;
use model::credential::{Credential, Role, SHARED};
use model::{Name, Timestamp};

use crate::boundary::Batch;

/// A host with no entry makes its certificates from the cell's shared directory.
pub struct Credentials(BTreeMap<Name, Credential>);

impl Credentials {
    pub fn new(stored: BTreeMap<Name, Credential>) -> Self {
        Self(stored)
    }

    pub fn get(&self, host: &str) -> Option<Credential> {
        self.0.get(host).copied()
    }

    pub fn hosts(&self) -> impl Iterator<Item = &Name> {
        self.0.keys()
    }

    pub fn list(&self) -> Vec<(Name, Credential)> {
        self.0.clone().into_iter().collect()
    }

    pub fn check(&self, host: &str, serial: u64) -> Result<(), String> {
        match self.get(host) {
            None if serial == SHARED => Ok(()),
            Some(Credential::Joined { unconfirmed: true, .. }) => {
                Err(format!("{host} is known only from a backup; \"gridmill host readmit {host}\" lets it in again"))
            }
            Some(Credential::Joined { serial: current, .. }) if serial == current => Ok(()),
            Some(Credential::Invited { previous, .. }) if previous == Some(serial) => Ok(()),
            Some(Credential::Revoked) => Err(format!("{host} has been revoked")),
            _ => Err(format!("{host} has a certificate that is no longer its current one; it must join again")),
        }
    }

    /// The credential that a host gets for its invitation. Nothing if it has it already: a host that did not hear the
    /// answer may ask again, for the same new serial.
    pub fn redeem(&self, host: &str, invitation: u64, new: u64, now: Timestamp) -> Result<Option<Credential>, String> {
        match self.get(host) {
            Some(Credential::Invited { serial, until, .. }) if serial == invitation && until < now => {
                Err(format!("the invitation of {host} has expired"))
            }
            Some(Credential::Invited { serial, role, .. }) if serial == invitation && new != SHARED => {
                Ok(Some(Credential::Joined { serial: new, role, unconfirmed: false }))
            }
            Some(Credential::Joined { serial, .. }) if serial == new => Ok(None),
            _ => Err(format!("the invitation of {host} has been used or withdrawn")),
        }
    }

    /// A host that is invited again goes on with the certificate that it has, until the invitation is used.
    pub fn invite(&mut self, host: &Name, serial: u64, role: Role, until: Timestamp, batch: &mut Batch) {
        let previous = match self.get(host) {
            None => Some(SHARED),
            Some(Credential::Joined { serial, .. }) => Some(serial),
            Some(Credential::Invited { previous, .. }) => previous,
            Some(Credential::Revoked) => None,
        };
        self.set(host, Some(Credential::Invited { serial, role, until, previous }), batch);
    }

    pub fn set(&mut self, host: &Name, credential: Option<Credential>, batch: &mut Batch) {
        match credential {
            Some(credential) => self.0.insert(host.clone(), credential),
            None => self.0.remove(host),
        };
        batch.store(Change::Credential(host.clone(), credential));
    }
}
